// SPDX-License-Identifier: GPL-2.0
/*
 * The guest's RAM. Frame 0 is the start of the kernel's data and of the RAM
 * file. A frame's page structure is set up only when the allocator reaches it,
 * so memory that is never used costs nothing.
 */
#include <linux/memblock.h>
#include <linux/mman.h>
#include <linux/vmstat.h>
#include <asm/pgalloc.h>
#include <asm/sections.h>

#include "../../../../mm/internal.h"
#include "../../../../mm/mm_init.h"
#include "../machine.h"

#define BLOCK_BYTES (MAX_ORDER_NR_PAGES * PAGE_SIZE)
#define IDLE_SIZE (8ULL * SZ_1M)

unsigned long uml_physmem __read_mostly = NL_RAM_AT;
pgd_t swapper_pg_dir[PTRS_PER_PGD] __page_aligned_bss;

/* Frames below this have page structures. Those from `usable_pfn` on hold the structures. */
unsigned long nl_ready_pfn;
static unsigned long usable_pfn;

/* A bit for each frame that has been freed, and so may hold something. */
static unsigned long *touched;

static DECLARE_BITMAP(asked_huge, (NL_VMALLOC_AT - NL_RAM_AT) / SZ_2M) __lasting_state;

struct page *__init nl_page_map(void)
{
	return __va(PFN_PHYS(usable_pfn));
}

void __init nl_memory_setup(void)
{
	u64 size = nl_channel->memory;
	u64 map_size = PHYS_PFN(size) * sizeof(struct page);
	u64 usable = ALIGN_DOWN(size - map_size - PHYS_PFN(size) / 8 - PHYS_PFN(size), BLOCK_BYTES);
	u64 ready = ALIGN(__pa(_end) + SZ_1M + nl_channel->cores * SZ_128K + size / SZ_64K,
			  BLOCK_BYTES);

	max_pfn = max_low_pfn = PHYS_PFN(size);
	nl_ready_pfn = PHYS_PFN(ready);
	usable_pfn = PHYS_PFN(usable);
	touched = __va(usable + map_size);
	nl_frame_states = __va(usable + map_size + PHYS_PFN(size) / 8);

	memblock_add(0, size);
	memblock_reserve(0, __pa(_end));
	memblock_reserve(ready, size - ready);
	memblock_reserved_mark_noinit(ready, size - ready);
	memblock_set_bottom_up(true);
	setup_initial_init_mm(_stext, _etext, _edata, _end);
}

void __init arch_zone_limits_init(unsigned long *limits)
{
	limits[ZONE_NORMAL] = max_pfn;
}

/* The usual one is among the constants, which are not in RAM. */
void __init arch_setup_zero_pages(void)
{
	static u8 zeros[PAGE_SIZE] __page_aligned_bss;

	__zero_page = virt_to_page(zeros);
}

void __init mem_init(void)
{
	struct zone *zone = &NODE_DATA(0)->node_zones[ZONE_NORMAL];
	long later = usable_pfn - nl_ready_pfn;

	highest_memmap_pfn = usable_pfn - 1;
	atomic_long_add(later, &zone->managed_pages);
	totalram_pages_add(later);
	zone_page_state_add(later, zone, NR_FREE_PAGES);
	/* Early allocations have come and gone in the first frames. */
	bitmap_set(touched, 0, nl_ready_pfn);
}

/* The allocator has no whole block left: gives the next one. */
struct page *__ref nl_more_pages(void)
{
	struct page *first = pfn_to_page(nl_ready_pfn), *page;

	if (nl_ready_pfn == usable_pfn)
		return NULL;
	nl_host(madvise, first, MAX_ORDER_NR_PAGES * sizeof(*page), MADV_POPULATE_WRITE);
	for (page = first; page < first + MAX_ORDER_NR_PAGES; page++) {
		__init_single_page(page, nl_ready_pfn++, ZONE_NORMAL, 0);
		set_page_count(page, 0);
	}
	return first;
}

/*
 * A guest that has outgrown an idle one gets huge host pages as it goes on,
 * which are far cheaper to make and to map. The host may refuse.
 */
void nl_pages_taken(struct page *page, unsigned int order)
{
	u64 at = max(ALIGN_DOWN(page_to_phys(page), SZ_2M), IDLE_SIZE);
	bool is_large_hole = PAGE_SIZE << order >= SZ_512K && nl_is_untouched(page_to_pfn(page));

	for (; at < page_to_phys(page) + (PAGE_SIZE << order); at += SZ_2M) {
		if (likely(__test_and_set_bit(at / SZ_2M, asked_huge) && !is_large_hole) ||
		    nl_is_borrowed(at, at + SZ_2M))
			continue;
		CLASS(nl_unmetered, meanwhile)();

		nl_host(fallocate, NL_FD_RAM, 0, at, PAGE_SIZE);
		nl_host(madvise, __va(at), SZ_2M, MADV_COLLAPSE);
	}
}

void arch_free_page(struct page *page, int order)
{
	bitmap_set(touched, page_to_pfn(page), 1 << order);
	nl_frames_freed(page_to_pfn(page), 1 << order);
	nl_note_freed(1 << order);
}

bool nl_is_any_touched(unsigned long pfn, unsigned long count)
{
	return find_next_bit(touched, pfn + count, pfn) < pfn + count;
}

/* These are holes again. Part of a huge page is made whole only for a large block. */
void nl_frames_given_back(unsigned long pfn, unsigned long count)
{
	bitmap_clear(touched, pfn, count);
	bitmap_clear(asked_huge, PFN_PHYS(pfn) / SZ_2M, PFN_PHYS(count) / SZ_2M);
}

/* For a frame that has just been allocated: whether it is still a hole in the RAM file. */
bool nl_is_untouched(unsigned long pfn)
{
	return !test_bit(pfn, touched);
}

/* Nothing is gained: the text is shared, and the data is small. */
void free_initmem(void)
{
}

void mark_rodata_ro(void)
{
}

/* Kernel addresses are looked up in init_mm alone. */
pgd_t *pgd_alloc(struct mm_struct *mm)
{
	return __pgd_alloc(mm, 0);
}

pgprot_t vm_get_page_prot(vm_flags_t flags)
{
	pgprot_t prot = PAGE_READONLY;

	if (!(flags & VM_ACCESS_FLAGS))
		return PAGE_NONE;
	if (flags & VM_WRITE && flags & VM_SHARED)
		prot = PAGE_SHARED;
	return __pgprot(pgprot_val(prot) | (flags & VM_EXEC ? _PAGE_EXEC : 0));
}
