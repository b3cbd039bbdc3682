// SPDX-License-Identifier: GPL-2.0
/*
 * Faults in a run of private pages at once, on adjacent frames, so that one
 * signal and one host mapping serve them all. A read brings in the page of
 * zeros for all of them.
 */
#include <linux/highmem.h>
#include <linux/memcontrol.h>
#include <linux/swap.h>

#include "../machine.h"

#define FIRST_RUN	8
#define LONGEST_RUN	256
#define FILE_RUN	64

/* Past this many pages in a process, scattered ones would use up the host's mappings. */
#define LARGE_PROCESS	(SZ_32M / PAGE_SIZE)
#define SCATTERED_RUN	32

struct folio *nl_stashed_folio(bool zeroed)
{
	struct page *page = current->thread.stash++;

	current->thread.stashed--;
	/* A hole reads as zeros, and stays free of cost until the program touches it. */
	if (zeroed && !nl_is_untouched(page_to_pfn(page)))
		nl_clear(page_address(page), PAGE_SIZE);
	return page_folio(page);
}

static bool is_missing(struct mm_struct *mm, unsigned long address, bool is_write)
{
	pte_t *entry = nl_find_pte(mm, address);

	return !entry || pte_none(*entry) || (is_write && pte_present(*entry) && is_zero_pfn(pte_pfn(*entry)));
}

/* How many pages in a row are there already, going away from `address`. */
static unsigned long streak(struct vm_area_struct *vma, unsigned long address, long step,
			    bool is_write)
{
	unsigned long count = 0;

	for (address += step; count < LONGEST_RUN; address += step, count++)
		if (address < vma->vm_start || address >= vma->vm_end ||
		    is_missing(vma->vm_mm, address, is_write))
			break;
	return count;
}

/* Guessing must not be what runs the guest, or a cgroup, out of memory. */
static bool has_memory_to_spare(void)
{
	struct mem_cgroup *group = mem_cgroup_from_task(current);

	for (; group; group = parent_mem_cgroup(group))
		if (min(group->memory.max, group->memory.high) != PAGE_COUNTER_MAX)
			return false;
	return global_zone_page_state(NR_FREE_PAGES) > totalram_pages() / 8;
}

/* Sets the bounds of the run. True if the pages are likely to be used soon. */
static bool choose_run(struct vm_area_struct *vma, unsigned long address, bool is_write,
		       unsigned long *start, unsigned long *end)
{
	unsigned long below = streak(vma, address, -PAGE_SIZE, is_write);
	unsigned long above = streak(vma, address, PAGE_SIZE, is_write);
	unsigned long size = FIRST_RUN * PAGE_SIZE;

	if (!vma_is_anonymous(vma)) {
		size = FILE_RUN * PAGE_SIZE;
		*start = address - (address - vma->vm_start) % size;
	} else if (below >= FIRST_RUN && below >= above) {
		size = below * PAGE_SIZE;
		*start = address;
	} else if (above >= FIRST_RUN) {
		size = above * PAGE_SIZE;
		*start = address + PAGE_SIZE - min(size, address);
	} else {
		if (get_mm_counter(vma->vm_mm, MM_ANONPAGES) > LARGE_PROCESS)
			size = SCATTERED_RUN * PAGE_SIZE;
		*start = ALIGN_DOWN(address, size);
		*end = *start + size;
		return false;
	}
	*end = *start + size;
	return true;
}

static bool fill_stash(unsigned int count)
{
	gfp_t flags = (GFP_HIGHUSER_MOVABLE | __GFP_NOWARN) & ~__GFP_RECLAIM;
	unsigned int order = order_base_2(count);
	struct page *first = alloc_pages(flags, order);

	if (!first)
		return false;
	split_page(first, order);
	current->thread.stash = first;
	current->thread.stashed = 1 << order;
	return true;
}

static void empty_stash(void)
{
	struct thread_struct *thread = &current->thread;

	for (; thread->stashed; thread->stashed--)
		__free_page(thread->stash++);
}

/* With the mm locked for reading. False leaves the fault to be handled as usual. */
bool nl_fault_ahead(struct vm_area_struct *vma, unsigned long address, unsigned int flags)
{
	struct thread_struct *thread = &current->thread;
	struct mm_struct *mm = vma->vm_mm;
	unsigned long low, high, start, end, at;
	bool is_write = flags & FAULT_FLAG_WRITE, wanted;

	address &= PAGE_MASK;
	if (!is_missing(mm, address, is_write) || !has_memory_to_spare() || thread->stashed ||
	    vma->vm_flags & VM_RAND_READ)
		return false;

	wanted = choose_run(vma, address, is_write, &low, &high);
	low = max(low, vma->vm_start);
	high = min(high, vma->vm_end);
	for (start = address; start > low && is_missing(mm, start - PAGE_SIZE, is_write);)
		start -= PAGE_SIZE;
	for (end = address + PAGE_SIZE; end < high && is_missing(mm, end, is_write);)
		end += PAGE_SIZE;

	if (is_write && !fill_stash((end - start) / PAGE_SIZE))
		return false;
	for (at = start; at < end; at += PAGE_SIZE)
		if (handle_mm_fault(vma, at, flags, NULL) & VM_FAULT_ERROR)
			break;
	empty_stash();
	if (at <= address)
		return false;

	thread->fresh_start = start;
	thread->fresh_end = at;
	thread->fresh_wanted = wanted && is_write;
	return true;
}
