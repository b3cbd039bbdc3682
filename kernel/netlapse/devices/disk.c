// SPDX-License-Identifier: GPL-2.0
/*
 * The disk. Transfers take turns at its rate, and then each waits out the
 * latency, side by side. A request touches the engine's file only as it
 * completes, so a power cut keeps exactly the writes that were acknowledged,
 * unless the disk has a volatile cache.
 */
#include <linux/blk-mq.h>
#include <linux/blkdev.h>
#include <linux/fcntl.h>
#include <linux/hrtimer.h>
#include <linux/math64.h>
#include <linux/sizes.h>

#include "../files/hostfs.h"
#include "../machine.h"
#include "../time/events.h"
#include "disk.h"

#define QUEUE_DEPTH	32
#define LARGEST_REQUEST	SZ_1M

struct command {
	struct hrtimer timer;
	u64 covers;		/* for a flush: the cache's mark when it began */
};

static struct nl_disk settings;
static u32 failing;
static struct gendisk *device;
static struct blk_mq_tag_set tags;

/* When the transfers that have been taken on will be over. */
static u64 idle_at;

void nl_disk_transfer(void *data, size_t size, loff_t at, bool write)
{
	if (write)
		nl_note_disk_write(at, size);
	for (size_t done = 0; done < size;) {
		size_t left = size - done;
		long moved = write ?
			nl_host_file_call(pwrite64, NL_FD_DISK, data + done, left, at + done) :
			nl_host_file_call(pread64, NL_FD_DISK, data + done, left, at + done);

		/* To hand the error to the file system would let the host steer the guest. */
		if (nl_check_shortage(moved) <= 0)
			nl_die("cannot %s its disk: error %ld", write ? "write" : "read", -moved);
		done += moved;
	}
}

static void transfer(struct request *request, bool write)
{
	loff_t start = blk_rq_pos(request) << SECTOR_SHIFT, at = start;
	struct req_iterator iterator;
	struct bio_vec part;

	rq_for_each_bvec(part, request, iterator) {
		for (u32 done = 0; write && done < part.bv_len; done += PAGE_SIZE)
			nl_cache_note(at + done, min_t(u32, part.bv_len - done, PAGE_SIZE),
				      at + done == start);
		nl_disk_transfer(page_address(part.bv_page) + part.bv_offset, part.bv_len, at, write);
		at += part.bv_len;
	}
}

static enum hrtimer_restart complete_request(struct hrtimer *timer)
{
	struct command *command = container_of(timer, struct command, timer);
	struct request *request = blk_mq_rq_from_pdu(command);
	enum req_op kind = req_op(request);
	bool fails = failing & (kind == REQ_OP_READ ? NL_FAILS_READS :
				kind == REQ_OP_WRITE ? NL_FAILS_WRITES : NL_FAILS_FLUSHES);

	if (!fails && kind == REQ_OP_FLUSH)
		nl_cache_flush(command->covers);
	else if (!fails)
		transfer(request, kind == REQ_OP_WRITE);
	blk_mq_end_request(request, fails ? BLK_STS_IOERR : BLK_STS_OK);
	return HRTIMER_NORESTART;
}

static u64 time_for(u32 bytes)
{
	u64 now = nl_now();

	/* However slow the disk, it is mounted by the time that the host's processes start. */
	if (now < nl_identity.epoch)
		return 0;
	idle_at = max(idle_at, now) + div64_u64(bytes * 8ULL * NSEC_PER_SEC, settings.rate);
	return idle_at - now + settings.latency;
}

static blk_status_t queue_request(struct blk_mq_hw_ctx *queue, const struct blk_mq_queue_data *data)
{
	struct request *request = data->rq;
	struct command *command = blk_mq_rq_to_pdu(request);
	enum req_op kind = req_op(request);

	if (kind != REQ_OP_READ && kind != REQ_OP_WRITE && kind != REQ_OP_FLUSH)
		return BLK_STS_NOTSUPP;
	blk_mq_start_request(request);
	command->covers = nl_cache_mark();
	hrtimer_start(&command->timer, time_for(blk_rq_bytes(request)), HRTIMER_MODE_REL);
	return BLK_STS_OK;
}

static int init_request(struct blk_mq_tag_set *set, struct request *request, unsigned int queue,
			int node)
{
	struct command *command = blk_mq_rq_to_pdu(request);

	hrtimer_setup(&command->timer, complete_request, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	return 0;
}

/* With no ->timeout, a slow request is simply waited for. */
static const struct blk_mq_ops queue_operations = {
	.queue_rq	= queue_request,
	.init_request	= init_request,
};

static const struct block_device_operations disk_operations = {};

static int add_device(void)
{
	struct queue_limits limits = {
		.physical_block_size	= PAGE_SIZE,
		.max_hw_sectors		= LARGEST_REQUEST >> SECTOR_SHIFT,
		.max_segments		= LARGEST_REQUEST / PAGE_SIZE,
	};
	struct gendisk *disk = blk_mq_alloc_disk(&tags, &limits, NULL);
	int error;

	if (IS_ERR(disk))
		return PTR_ERR(disk);
	strscpy(disk->disk_name, NL_DISK_NAME);
	disk->fops = &disk_operations;
	disk->flags = GENHD_FL_NO_PART;
	set_capacity(disk, settings.size >> SECTOR_SHIFT);
	error = add_disk(disk);
	if (error)
		put_disk(disk);
	else
		device = disk;
	return error;
}

int nl_disk_add(const struct nl_disk *wanted)
{
	long seals;
	int error;

	if (settings.size || !wanted->size || !PAGE_ALIGNED(wanted->size) || !wanted->rate)
		return -EINVAL;
	/* Without a disk, the number may be another file's, which would lack this seal. */
	seals = nl_host(fcntl, NL_FD_DISK, F_GET_SEALS);
	if (seals < 0 || !(seals & F_SEAL_GROW))
		return -ENODEV;
	settings = *wanted;
	tags = (struct blk_mq_tag_set){
		.ops		= &queue_operations,
		.nr_hw_queues	= 1,
		.queue_depth	= QUEUE_DEPTH,
		.numa_node	= NUMA_NO_NODE,
		.cmd_size	= sizeof(struct command),
	};
	error = blk_mq_alloc_tag_set(&tags);
	if (error)
		return error;
	error = add_device();
	if (error)
		blk_mq_free_tag_set(&tags);
	return error;
}

/* The block layer flushes only a disk that says it has a cache. */
int nl_disk_set(const struct nl_disk_state *state)
{
	struct queue_limits limits;

	if (!device || !state->rate)
		return -EINVAL;
	if (state->is_volatile && nl_cache_open())
		return -ENOMEM;
	settings.latency = state->latency;
	settings.rate = state->rate;
	failing = state->failing;
	limits = queue_limits_start_update(device->queue);
	limits.features &= ~BLK_FEAT_WRITE_CACHE;
	if (state->is_volatile || failing & NL_FAILS_FLUSHES)
		limits.features |= BLK_FEAT_WRITE_CACHE;
	return queue_limits_commit_update(device->queue, &limits);
}
