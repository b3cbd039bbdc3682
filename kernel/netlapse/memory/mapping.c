// SPDX-License-Identifier: GPL-2.0
/*
 * Host mappings, which are to the guest what a TLB is to real hardware: a cache
 * of its page tables that can be dropped and refilled without its noticing.
 */
#include <linux/mman.h>
#include <asm/tlbflush.h>

#include "../machine.h"

#define REFILL_SPAN	(64 * PAGE_SIZE)
#define UNMAPPED	0

static unsigned long vmalloc_epoch __lasting_state;
static unsigned long own_vmalloc_epoch __seat_state;

static int rights(pte_t pte)
{
	if (!nl_pte_allows(pte, 0))
		return UNMAPPED;
	return PROT_READ | (nl_pte_allows(pte, NL_FAULT_WRITE) ? PROT_WRITE : 0) |
	       (pte_val(pte) & _PAGE_EXEC ? PROT_EXEC : 0);
}

static int host_prot(struct mm_struct *mm, pte_t pte)
{
	int prot = rights(pte);

	if (prot & PROT_WRITE && !nl_may_write(pte_pfn(pte)))
		prot &= ~PROT_WRITE;
	if (mm == &init_mm || likely(!nl_code_end_pfn && !(prot & PROT_EXEC)))
		return prot;
	return nl_frame_rights(pte_pfn(pte), prot);
}

void nl_pte_changed(struct mm_struct *mm, unsigned long address, pte_t old, pte_t new)
{
	int keep = pte_pfn(old) == pte_pfn(new) ? rights(old) & rights(new) : UNMAPPED;

	/* What may run has fewer rights in a seat, and may be a marked copy there. */
	if (keep != rights(old) && mm != &init_mm)
		nl_withdraw(mm, address, address + PAGE_SIZE, rights(old) & PROT_EXEC ? UNMAPPED : keep);
}

void nl_unmap(unsigned long start, unsigned long end)
{
	bool is_all = end - start >= TASK_SIZE;

	nl_forget_views(&start, &end);
	nl_forget_sites(start, end);
	if (is_all)
		nl_evict_stubs(0, ULONG_MAX);
	/* Cutting a hole in a mapping fails when there are too many of them. */
	if (nl_unmap_around_stubs(start, end) && !is_all)
		nl_unmap(0, TASK_SIZE);
}

/* If the host has no mapping to spare, those of user space all go. */
long nl_map_over(void *address, size_t size, int prot, int flags, int fd, u64 offset)
{
	long result = nl_host(mmap, address, size, prot, flags | MAP_FIXED, fd, offset);

	if (result != -ENOMEM)
		return result;
	nl_unmap(0, TASK_SIZE);
	return nl_host(mmap, address, size, prot, flags | MAP_FIXED, fd, offset);
}

long nl_map(unsigned long start, unsigned long end, int prot, int flags, int fd, u64 offset)
{
	if (fd == NL_FD_RAM)
		nl_own_frames(offset, offset + end - start);
	nl_evict_stubs(start, end);
	nl_count_mapping();
	return nl_map_over((void *)start, end - start, prot, flags, fd, offset);
}

/* The host's own page of zeros can stand for ours, any number of times in one mapping. */
static bool is_zeros(pte_t pte)
{
	return is_zero_pfn(pte_pfn(pte)) && rights(pte) == PROT_READ;
}

static bool continues(struct mm_struct *mm, unsigned long address, pte_t pte, long pages)
{
	pte_t *entry = nl_find_pte(mm, address + pages * PAGE_SIZE);

	return entry && pte_pfn(*entry) == pte_pfn(pte) + (is_zeros(pte) ? 0 : pages) &&
	       host_prot(mm, *entry) == host_prot(mm, pte);
}

/* Maps as much around `address`, within the bounds, as one host mapping can. Gives its end. */
static unsigned long map_run(struct mm_struct *mm, unsigned long address, pte_t pte,
			     unsigned long low, unsigned long high, int flags)
{
	int prot = host_prot(mm, pte);
	long before = 0, after = 1, result;

	if (prot & NL_PROT_MARKED) {
		result = nl_map_code(address, pte_pfn(pte));
	} else {
		while (address + before * PAGE_SIZE > low && continues(mm, address, pte, before - 1))
			before--;
		while (address + after * PAGE_SIZE < high && continues(mm, address, pte, after))
			after++;
		low = address + before * PAGE_SIZE;
		high = address + after * PAGE_SIZE;
		if (is_zeros(pte))
			result = nl_map(low, high, prot, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
		else
			result = nl_map(low, high, prot, MAP_SHARED | flags, NL_FD_RAM,
					PFN_PHYS(pte_pfn(pte) + before));
	}
	if (result < 0)
		nl_die("cannot map the guest's page at %#lx (error %ld)", address, -result);
	return address + after * PAGE_SIZE;
}

static bool refill_frames(struct mm_struct *mm, unsigned long address, unsigned int access)
{
	unsigned long low = ALIGN_DOWN(address, REFILL_SPAN);
	pte_t *entry = nl_find_pte(mm, address);

	if (!entry || !nl_pte_allows(*entry, access))
		return false;
	if (access & NL_FAULT_WRITE)
		nl_note_store(pte_pfn(*entry));
	if (access && mm != &init_mm) {
		if (access & NL_FAULT_FETCH)
			nl_frame_runs(pte_pfn(*entry), address);
		else
			nl_page_written(pte_page(*entry), mm, address);
		nl_take_seat(mm);
	}
	map_run(mm, address & PAGE_MASK, *entry, low, low + REFILL_SPAN, 0);
	return true;
}

/* Serves a fault that is only for lack of a host mapping. */
bool nl_refill(unsigned long address, unsigned int access)
{
	struct vm_area_struct *vma;

	if (!(access & NL_FAULT_WRITE)) {
		vma = nl_find_view(current->mm, address);
		if (vma && (!(access & NL_FAULT_FETCH) || vma->vm_flags & VM_EXEC)) {
			nl_map_view(vma, address, access);
			return true;
		}
	}
	return refill_frames(current->mm, address, access);
}

/* For a page that has only become writable. False if the seat has no mapping of it. */
static bool widen(unsigned long page)
{
	pte_t *entry = nl_find_pte(current->mm, page);

	if (!entry || rights(*entry) != (PROT_READ | PROT_WRITE))
		return false;
	nl_note_written(pte_pfn(*entry), 1);
	return !nl_host(mprotect, page, PAGE_SIZE, host_prot(current->mm, *entry));
}

/* Saves the signals that the pages of the last fault would bring. */
void nl_map_fresh(void)
{
	struct thread_struct *thread = &current->thread;
	unsigned long at = thread->fresh_start, end = thread->fresh_end;

	thread->fresh_end = 0;
	if (xchg(&thread->fresh_kept, false) && widen(at))
		return;
	while (at < end) {
		pte_t *entry = nl_find_pte(current->mm, at);
		bool populate;

		if (!entry || rights(*entry) == UNMAPPED)
			break;
		if (thread->fresh_wanted)
			nl_note_written(pte_pfn(*entry), (end - at) / PAGE_SIZE);
		/* Frames in use cost only an entry, but a hole would cost real memory. */
		populate = thread->fresh_wanted || !nl_is_untouched(pte_pfn(*entry));
		at = map_run(current->mm, at, *entry, at, end, populate ? MAP_POPULATE : 0);
	}
}

bool nl_refill_vmalloc(unsigned long address, unsigned int access)
{
	return is_vmalloc_addr((void *)address) &&
	       refill_frames(&init_mm, address, access & NL_FAULT_WRITE);
}

/* The other host processes catch up when they next run. */
void flush_tlb_kernel_range(unsigned long start, unsigned long end)
{
	vmalloc_epoch++;
	nl_sync_vmalloc();
}

void nl_sync_vmalloc(void)
{
	if (own_vmalloc_epoch == vmalloc_epoch)
		return;
	own_vmalloc_epoch = vmalloc_epoch;
	nl_host(munmap, VMALLOC_START, VMALLOC_END - VMALLOC_START);
}
