// SPDX-License-Identifier: GPL-2.0
/*
 * Output streams. To a program they are like /dev/null: no terminal, always
 * ready, and content with any seek or sync.
 */
#include <linux/fs.h>
#include <linux/init.h>
#include <linux/poll.h>
#include <linux/uio.h>

#include "../devices.h"
#include "bounce.h"

#define STREAMS		(U16_MAX + 1)

static int output_open(struct inode *inode, struct file *file)
{
	file->f_mode |= FMODE_NOWAIT;
	return 0;
}

static ssize_t output_read(struct kiocb *iocb, struct iov_iter *to)
{
	return 0;
}

static ssize_t output_write(struct kiocb *iocb, struct iov_iter *from)
{
	u16 stream = iminor(file_inode(iocb->ki_filp));
	CLASS(nl_bounce, bounce)();
	ssize_t written = 0;

	while (iov_iter_count(from)) {
		size_t size = copy_from_iter(bounce.data, bounce.size, from);

		if (!size)
			return written ?: -EFAULT;
		memcpy(nl_emit(NL_OUTPUT, stream, size), bounce.data, size);
		written += size;
	}
	return written;
}

/* Without this, epoll would refuse the stream. */
static __poll_t output_poll(struct file *file, poll_table *wait)
{
	return EPOLLOUT | EPOLLWRNORM | (file->f_mode & FMODE_READ ? EPOLLIN | EPOLLRDNORM : 0);
}

static const struct file_operations output_operations = {
	.open		= output_open,
	.read_iter	= output_read,
	.write_iter	= output_write,
	.splice_write	= iter_file_splice_write,
	.poll		= output_poll,
	.llseek		= noop_llseek,
	.fsync		= noop_fsync,
};

static int __init output_init(void)
{
	return __register_chrdev(NL_OUTPUT_MAJOR, 0, STREAMS, "netlapse-output",
				 &output_operations);
}
device_initcall(output_init);
