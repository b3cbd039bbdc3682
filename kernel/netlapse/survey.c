// SPDX-License-Identifier: GPL-2.0
/* Tells the engine what a copy of this parked machine can leave out. */
#include <linux/mmzone.h>

#include "machine.h"

static void report_free(struct page *page, unsigned int order)
{
	struct nl_span *span = nl_emit_more(NL_FREE, sizeof(*span));

	span->offset = page_to_phys(page);
	span->length = PAGE_SIZE << order;
}

/* Time does not pass inside the page allocator, so its lists are whole. */
void nl_survey(void)
{
	struct zone *zone = &NODE_DATA(0)->node_zones[ZONE_NORMAL];
	unsigned int order, type, list, cpu;
	struct page *page;

	for (order = 0; order < NR_PAGE_ORDERS; order++)
		for (type = 0; type < MIGRATE_TYPES; type++)
			list_for_each_entry(page, &zone->free_area[order].free_list[type], buddy_list)
				report_free(page, order);

	for_each_online_cpu(cpu) {
		struct per_cpu_pages *cache = per_cpu_ptr(zone->per_cpu_pageset, cpu);

		for (list = 0; list < NR_LOWORDER_PCP_LISTS; list++)
			list_for_each_entry(page, &cache->lists[list], pcp_list)
				report_free(page, list / MIGRATE_PCPTYPES);
	}
}
