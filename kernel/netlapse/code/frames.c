// SPDX-License-Identifier: GPL-2.0
/*
 * Code in the guest's own memory: programs that it wrote, and what they
 * generate. A frame is either data, which no seat may run, or code, which no
 * seat may write. So a marked copy is never stale. The state is in RAM, and
 * changes at the first access of the other kind, whatever the host has mapped.
 */
#include <linux/mman.h>
#include <linux/pagemap.h>

#include "sites.h"

#define CODE		0x80

/* A frame that has changed sides this often holds both, and is left as it is. */
#define RESTLESS	100

/* For each frame: CODE, and the times that it has stopped being that. */
u8 *nl_frame_states;
unsigned long nl_code_end_pfn;

/* The latest to become restless. */
static struct {
	unsigned int count, next;
	u32 pfns[64];
} restless;

static u8 state_of(unsigned long pfn)
{
	if (pfn == nl_vdso_pfn)
		return RESTLESS;
	return pfn < nl_code_end_pfn ? nl_frame_states[pfn] : 0;
}

/* Those of an entry's rights that a seat may have. */
int nl_frame_rights(unsigned long pfn, int prot)
{
	u8 state = state_of(pfn);

	if (state & CODE)
		return (prot & ~PROT_WRITE) | (prot & PROT_EXEC ? NL_PROT_MARKED : 0);
	return state == RESTLESS ? prot : prot & ~PROT_EXEC;
}

/* An anonymous frame that another address space has too is written by neither. */
static void withdraw_everywhere(struct page *page, struct mm_struct *mm, unsigned long address)
{
	struct folio *folio = page_folio(page);
	struct address_space *mapping = folio_mapping(folio);
	pgoff_t index = page_pgoff(folio, page);
	struct vm_area_struct *vma;

	if (mm)
		nl_withdraw(mm, address & PAGE_MASK, (address & PAGE_MASK) + PAGE_SIZE, 0);
	if (!mapping)
		return;
	/* No lock: a core that changes the tree is not stopped halfway. */
	mapping_rmap_tree_foreach(vma, mapping, index, index) {
		address = vma->vm_start + PFN_PHYS(index - vma->vm_pgoff);
		nl_withdraw(vma->vm_mm, address, address + PAGE_SIZE, 0);
	}
}

void nl_frame_runs(unsigned long pfn, unsigned long address)
{
	u8 state = state_of(pfn);

	if (state & CODE || state == RESTLESS)
		return;
	nl_code_end_pfn = max(nl_code_end_pfn, pfn + 1);
	nl_frame_states[pfn] |= CODE;
	withdraw_everywhere(pfn_to_page(pfn), current->mm, address);
	nl_doubt_page(__va(PFN_PHYS(pfn)), address & PAGE_MASK);
}

/* `mm` may be NULL for a page of a file. */
void nl_page_written(struct page *page, struct mm_struct *mm, unsigned long address)
{
	unsigned long pfn = page_to_pfn(page);

	if (likely(!(state_of(pfn) & CODE)))
		return;
	nl_frame_states[pfn] += 1 - CODE;
	withdraw_everywhere(page, mm, address);
	if (nl_frame_states[pfn] == RESTLESS)
		restless.pfns[restless.count++ % ARRAY_SIZE(restless.pfns)] = pfn;
}

static void check_restless(unsigned long pfn, unsigned long end)
{
	for (; restless.count && pfn < min(end, nl_code_end_pfn); pfn++)
		if (nl_frame_states[pfn] == RESTLESS)
			nl_doubt_restless(__va(PFN_PHYS(pfn)));
}

/* Nothing tells when such a frame changes, so one is read at each tick, and each at its end. */
void nl_check_next_restless(void)
{
	unsigned int count = min_t(unsigned int, restless.count, ARRAY_SIZE(restless.pfns));
	unsigned long pfn;

	if (likely(!count))
		return;
	pfn = restless.pfns[restless.next++ % count];
	check_restless(pfn, pfn + 1);
}

void nl_check_all_restless(void)
{
	check_restless(0, ULONG_MAX);
}

void nl_frames_freed(unsigned long pfn, unsigned long count)
{
	if (pfn >= nl_code_end_pfn)
		return;
	check_restless(pfn, pfn + count);
	memset(nl_frame_states + pfn, 0, count);
}

/* A program has copied marked code, and runs the copy. */
bool nl_mend_copy(unsigned long ip)
{
	unsigned int size = min_t(unsigned long, MAX_INSN_SIZE, PAGE_SIZE - offset_in_page(ip));
	u8 *code = nl_resident(ip), mended[MAX_INSN_SIZE];

	if (!code || !nl_unmark(memcpy(mended, code, size), size))
		return false;
	nl_page_written(virt_to_page(code), current->mm, ip);
	memcpy(code, mended, size);
	return true;
}
