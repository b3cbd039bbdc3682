// SPDX-License-Identifier: GPL-2.0
/*
 * The disk's volatile cache. Writes go to the engine's file at once, and this
 * keeps what they replaced until a flush, so that a power cut can put it back.
 */
#include <linux/mm.h>
#include <linux/prandom.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "../machine.h"
#include "../time/events.h"
#include "disk.h"

/* 8 MiB. Older writes have reached the medium. */
#define BLOCKS		2048

struct undo {
	void *old;		/* NULL for zeros */
	loff_t at;
	u32 size;
	bool starts_request;
};

/* What a power cut does with the blocks in the cache. */
enum fate { LOSES_ALL, LOSES_LATEST, LOSES_REQUESTS, LOSES_BLOCKS, FATES };

static struct undo *ring;
static u64 oldest, next;
static u64 luck;		/* drawn earlier, since a parked machine takes no lock */
static u8 block[PAGE_SIZE];

int nl_cache_open(void)
{
	ring = ring ?: kvcalloc(BLOCKS, sizeof(*ring), GFP_KERNEL);
	return ring ? 0 : -ENOMEM;
}

u64 nl_cache_mark(void)
{
	return next;
}

void nl_cache_flush(u64 mark)
{
	for (; oldest < mark; oldest++)
		free_page((unsigned long)ring[oldest % BLOCKS].old);
}

/* Comes before a write of at most a page. With no memory to undo it, it is safe. */
void nl_cache_note(loff_t at, size_t size, bool starts_request)
{
	void *old = NULL;

	if (!ring)
		return;
	if (starts_request)
		luck = get_random_u64();
	if (next - oldest == BLOCKS)
		nl_cache_flush(oldest + 1);
	nl_disk_transfer(block, size, at, false);
	if (memchr_inv(block, 0, size)) {
		old = (void *)__get_free_page(GFP_NOWAIT);
		if (!old)
			return;
		memcpy(old, block, size);
	}
	ring[next++ % BLOCKS] = (struct undo){ old, at, size, starts_request };
}

/* Undoing any of the writes, newest first, leaves each block with some version that it had. */
void nl_disk_lose_power(void)
{
	struct rnd_state chance;
	bool ends_request = true, is_lost = false;
	enum fate fate;
	u64 kept;

	if (oldest == next)
		return;
	prandom_seed_state(&chance, luck ^ nl_clock.now);
	fate = prandom_u32_state(&chance) % FATES;
	kept = oldest + prandom_u32_state(&chance) % (next - oldest + 1);
	memset(block, 0, sizeof(block));
	while (next > oldest) {
		struct undo *undo = &ring[--next % BLOCKS];

		if (fate == LOSES_ALL || fate == LOSES_LATEST)
			is_lost = fate == LOSES_ALL || next >= kept;
		else if (fate == LOSES_BLOCKS || ends_request)
			is_lost = prandom_u32_state(&chance) & 1;
		ends_request = undo->starts_request;
		if (is_lost)
			nl_disk_transfer(undo->old ?: block, undo->size, undo->at, true);
	}
}
