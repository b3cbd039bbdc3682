// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the host back what the guest has freed. A frame that comes again is a
 * hole, which needs no clearing, so this costs a guest little.
 */
#include <linux/mman.h>
#include <linux/mmzone.h>
#include <uapi/linux/falloc.h>

#include "../machine.h"

/* Less than a huge page, since a freed page table that Linux keeps at hand may lie in each. */
#define LEAST_ORDER	6

/* The first on the lists are the first to be used again. */
#define KEPT_FRAMES	(SZ_16M / PAGE_SIZE)

/* A box of the channel keeps its pages until it has held little for this long. */
#define LITTLE		SZ_64K
#define LULL		NSEC_PER_SEC

static unsigned long freed __host_state;
static u64 channel_trim_due __host_state;

void nl_note_freed(unsigned long count)
{
	freed += count;
}

static void give_back(unsigned long pfn, unsigned long count)
{
	nl_note_written(pfn, count);
	if (!nl_is_borrowed(PFN_PHYS(pfn), PFN_PHYS(pfn + count)) &&
	    !nl_host(fallocate, NL_FD_RAM, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PFN_PHYS(pfn),
		     PFN_PHYS(count)))
		nl_frames_given_back(pfn, count);
}

static void trim_channel(void)
{
	if (max(nl_channel->inbox_end, nl_channel->outbox_end) > LITTLE) {
		channel_trim_due = nl_clock.now + LULL;
	} else if (channel_trim_due && nl_clock.now >= channel_trim_due) {
		nl_host(madvise, NL_CHANNEL_AT + NL_OUTBOX_AT + LITTLE, NL_OUTBOX_SIZE - LITTLE, MADV_REMOVE);
		nl_host(madvise, NL_CHANNEL_AT + NL_INBOX_AT + LITTLE, NL_INBOX_SIZE - LITTLE, MADV_REMOVE);
		channel_trim_due = 0;
	}
}

/* As a turn ends, when the allocator's lists are whole. */
void nl_give_back(void)
{
	struct zone *zone = &NODE_DATA(0)->node_zones[ZONE_NORMAL];
	unsigned long seen = 0;
	struct page *page;

	trim_channel();
	if (likely(freed < KEPT_FRAMES))
		return;
	freed = 0;
	for (unsigned int order = LEAST_ORDER; order < NR_PAGE_ORDERS; order++)
		for (unsigned int type = 0; type < MIGRATE_TYPES; type++)
			list_for_each_entry(page, &zone->free_area[order].free_list[type], buddy_list)
				if (nl_is_any_touched(page_to_pfn(page), 1 << order) &&
				    (seen += 1 << order) > KEPT_FRAMES)
					give_back(page_to_pfn(page), 1 << order);
}
