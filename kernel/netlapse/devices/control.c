// SPDX-License-Identifier: GPL-2.0
/* /dev/netlapse: the agent's line to the engine and to the machine. */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/list.h>
#include <linux/miscdevice.h>
#include <linux/mutex.h>
#include <linux/poll.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/uio.h>

#include "../devices.h"
#include "../host.h"
#include "../time/events.h"
#include "nic.h"

/* An interrupt cannot count on adjacent pages, so a message waits in pieces. */
struct piece {
	struct list_head link;
	u32 size;
	u32 following;		/* bytes of the message in later pieces */
	u8 data[];
};

#define PIECE_ROOM	(PAGE_SIZE - sizeof(struct piece))

/* The interrupt appends without a lock: it never splits a list operation. */
static LIST_HEAD(pieces);
static DEFINE_MUTEX(reading);
static DECLARE_WAIT_QUEUE_HEAD(readers);

void nl_control_receive(const void *data, u32 size)
{
	LIST_HEAD(message);

	do {
		u32 part = min_t(u32, size, PIECE_ROOM);
		struct piece *piece;

		piece = kmalloc_flex(*piece, data, part, GFP_ATOMIC | __GFP_MEMALLOC);
		if (!piece)
			nl_die("out of memory");
		piece->size = part;
		piece->following = size - part;
		memcpy(piece->data, data, part);
		list_add_tail(&piece->link, &message);
		data += part;
		size -= part;
	} while (size);

	list_splice_tail(&message, &pieces);
	wake_up_interruptible_poll(&readers, EPOLLIN | EPOLLRDNORM);
}

/* A message that cannot be delivered whole stays where it is. */
static ssize_t take_message(struct iov_iter *to)
{
	struct piece *piece = list_first_entry(&pieces, struct piece, link), *next;
	size_t size = piece->size + piece->following;
	LIST_HEAD(message);

	if (size > iov_iter_count(to))
		return -EMSGSIZE;
	list_for_each_entry(piece, &pieces, link) {
		if (copy_to_iter(piece->data, piece->size, to) != piece->size)
			return -EFAULT;
		if (!piece->following)
			break;
	}
	list_cut_position(&message, &pieces, &piece->link);
	list_for_each_entry_safe(piece, next, &message, link)
		kfree(piece);
	return size;
}

static ssize_t control_read(struct kiocb *iocb, struct iov_iter *to)
{
	for (;;) {
		scoped_guard(mutex, &reading) {
			if (!list_empty(&pieces))
				return take_message(to);
		}
		if (iocb->ki_filp->f_flags & O_NONBLOCK)
			return -EAGAIN;
		if (wait_event_interruptible(readers, !list_empty(&pieces)))
			return -ERESTARTSYS;
	}
}

static ssize_t control_write(struct kiocb *iocb, struct iov_iter *from)
{
	size_t size = iov_iter_count(from);
	void *message;
	bool copied;

	if (size > NL_MAX_PAYLOAD)
		return -EMSGSIZE;
	message = kvmalloc(size, GFP_KERNEL);
	if (!message)
		return -ENOMEM;
	/* This may sleep, which filling a record must not. */
	copied = copy_from_iter_full(message, size, from);
	if (copied)
		memcpy(nl_emit(NL_MESSAGE, 0, size), message, size);
	kvfree(message);
	return copied ? size : -EFAULT;
}

static __poll_t control_poll(struct file *file, poll_table *wait)
{
	poll_wait(file, &readers, wait);
	return EPOLLOUT | EPOLLWRNORM | (list_empty(&pieces) ? 0 : EPOLLIN | EPOLLRDNORM);
}

static long control_ioctl(struct file *file, unsigned int command, unsigned long address)
{
	union {
		struct nl_identity identity;
		struct nl_seed seed;
		struct nl_schedule schedule;
		struct nl_nic nic;
		struct nl_disk disk;
		struct nl_disk_state disk_state;
		struct nl_drift drift;
		struct nl_past past;
	} argument;

	if (command == NL_STOPPABLE) {
		current->thread.stoppable = true;
		return 0;
	}
	if (_IOC_TYPE(command) != _IOC_TYPE(NL_IDENTIFY) || _IOC_SIZE(command) > sizeof(argument))
		return -ENOTTY;
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (copy_from_user(&argument, (void __user *)address, _IOC_SIZE(command)))
		return -EFAULT;

	switch (command) {
	case NL_IDENTIFY:
		return nl_identify(&argument.identity);
	case NL_RESEED:
		nl_reseed(&argument.seed);
		return 0;
	case NL_SET_SCHEDULE:
		return nl_set_schedule(&argument.schedule);
	case NL_ADD_NIC:
		return nl_nic_add(&argument.nic);
	case NL_SET_NIC:
		return nl_nic_set(&argument.nic);
	case NL_ADD_DISK:
		return nl_disk_add(&argument.disk);
	case NL_SET_DISK:
		return nl_disk_set(&argument.disk_state);
	case NL_SET_DRIFT:
		return nl_set_drift(argument.drift.ppb);
	case NL_LEAD_TO_FOLDER:
		nl_lead_to_folder();
		return 0;
	case NL_SET_PAST:
		nl_past = argument.past;
		return 0;
	default:
		return -ENOTTY;
	}
}

static const struct file_operations control_operations = {
	.open		= stream_open,
	.read_iter	= control_read,
	.write_iter	= control_write,
	.poll		= control_poll,
	.unlocked_ioctl	= control_ioctl,
};

static struct miscdevice control_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= NL_CONTROL_NAME,
	.fops	= &control_operations,
};
builtin_misc_device(control_device);
