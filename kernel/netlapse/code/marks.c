// SPDX-License-Identifier: GPL-2.0
/*
 * Makes sites trap, in this seat's private copy of their page. A seat that
 * counts marks each page of a view as it first runs. Which instructions are
 * marked follows from the code alone, so marks can be lost at any time.
 */
#include <linux/mman.h>

#include "sites.h"

#define UD2		0x0b
#define READ_WRITE	(PROT_READ | PROT_WRITE)
#define READ_RUN	(PROT_READ | PROT_EXEC)

/* Invalid opcodes, one for each key, so that a program's copy of a mark can be mended. */
static const struct { u8 key, mark; } marks[] = {
	{ NL_LOCK, 0x1e }, { NL_REP, 0x1f }, { 0x86, 0x16 }, { 0x87, 0x17 },
};

/* Whether the code that is mapped here has its counted sites marked. */
bool nl_seat_counts __seat_state;

u8 nl_marked(u8 key)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(marks); i++)
		if (marks[i].key == key)
			return marks[i].mark;
	return UD2;
}

/* Whether the bytes are a marked site, which they then no longer are. */
bool nl_unmark(u8 *instruction, unsigned int size)
{
	struct insn insn;
	unsigned int at, key;

	if (!nl_decode(&insn, instruction, size) || insn.opcode.nbytes != 1)
		return false;
	at = insn.prefixes.nbytes + insn.rex_prefix.nbytes;
	for (unsigned int i = 0; i < ARRAY_SIZE(marks); i++) {
		if (instruction[at] != marks[i].mark)
			continue;
		instruction[at] = marks[i].key;
		return nl_decode(&insn, instruction, size) &&
		       BIT(nl_site_kind(&insn, &key)) & NL_COUNTED && key == at;
	}
	return false;
}

void nl_set_counting(bool on)
{
	if (nl_seat_counts != on && (!on || nl_code_end_pfn || !nl_close_views()))
		nl_unmap(0, TASK_SIZE);
	nl_seat_counts = on;
}

static void mark(unsigned long address)
{
	*(u8 *)address = nl_marked(*(u8 *)address);
}

/* False if it has had doubts. */
bool nl_plug_leaks(struct file *file, unsigned long start, unsigned long end, u64 offset, int prot)
{
	unsigned int count;
	const u32 *key = nl_file_leaks(file_inode(file), &count);
	bool writable = false, is_sure = true;

	for (; count; count--, key++) {
		u64 at = (*key & ~NL_UNSURE) - offset;

		if (at >= end - start)
			continue;
		if (!(*key & NL_UNSURE) &&
		    (writable || !nl_host(mprotect, start, end - start, prot | PROT_WRITE))) {
			writable = true;
			mark(start + at);
		} else {
			is_sure = false;
			nl_doubt_file(file, offset + at, *(u8 *)(start + at));
		}
	}
	if (writable)
		nl_host(mprotect, start, end - start, prot);
	return is_sure;
}

/* Rights that differ from page to page use up the host's mappings, and then all go. */
bool nl_protect(unsigned long start, unsigned long end, int prot)
{
	if (!nl_host(mprotect, start, end - start, prot))
		return true;
	nl_unmap(0, TASK_SIZE);
	return false;
}

/* Pages that may run with the one that faulted, since they have no sites. */
struct clearing {
	unsigned long page, start, end;
};

/* Narrows it by a chunk's sites. */
static void narrow(struct clearing *around, unsigned long chunk, const u32 *key, unsigned int count)
{
	for (; count; count--, key++) {
		unsigned long address = chunk + NL_KEY_OFFSET(*key);

		if (address < around->page)
			around->start = max(around->start, PAGE_ALIGN(address + 1));
		else if (address >= around->page + PAGE_SIZE)
			around->end = min(around->end, address & PAGE_MASK);
	}
}

/*
 * Goes from chunk to chunk in one direction, until one has a site. A scan costs more than
 * a fault, so it is ventured only beside code that some guest has run before.
 */
static void explore(struct clearing *around, const struct inode *inode, unsigned long origin,
		    unsigned long chunk, long step, bool may_scan)
{
	unsigned int count;

	for (chunk += step; chunk + NL_CHUNK_SIZE > around->start && chunk < around->end; chunk += step) {
		if (nl_is_chunk_known(inode, chunk - origin) || xchg(&may_scan, false)) {
			const u32 *keys = nl_chunk_sites(inode, chunk - origin, &count);

			narrow(around, chunk, keys, count);
		} else if (step < 0) {
			around->start = chunk + NL_CHUNK_SIZE;
		} else {
			around->end = chunk;
		}
	}
}

/* Sites that have run before will again, and the page is writable now. False if it has gone. */
static bool patch_known(unsigned long page, unsigned long chunk, const u32 *keys, unsigned int count)
{
	for (; count; count--, keys++) {
		u32 key = READ_ONCE(*keys);
		unsigned long at = chunk + NL_KEY_OFFSET(key), site = at - (NL_KEY_RAN(key) - 1);

		if (NL_KEY_RAN(key) && at - page < PAGE_SIZE && site >= page && !nl_patch_open_site(site))
			return false;
	}
	return true;
}

/* Lets a page of a view run, with those around it that have no sites. */
void nl_open_page(const struct inode *inode, unsigned long page, unsigned long origin,
		  unsigned long start, unsigned long end)
{
	unsigned long chunk = origin + ALIGN_DOWN(page - origin, NL_CHUNK_SIZE);
	bool was_known = nl_is_chunk_known(inode, chunk - origin), writable = false;
	struct clearing around = { page, start, end };
	unsigned int count;
	const u32 *key = nl_chunk_sites(inode, chunk - origin, &count);

	narrow(&around, chunk, key, count);
	for (unsigned int i = 0; i < count; i++) {
		if (chunk + NL_KEY_OFFSET(key[i]) - page >= PAGE_SIZE)
			continue;
		if (!writable && !nl_protect(page, page + PAGE_SIZE, READ_WRITE))
			return;
		writable = true;
		mark(chunk + NL_KEY_OFFSET(key[i]));
	}
	if (!patch_known(page, chunk, key, count))
		return;
	explore(&around, inode, origin, chunk, -NL_CHUNK_SIZE, was_known);
	explore(&around, inode, origin, chunk, NL_CHUNK_SIZE, was_known);
	nl_protect(around.start, around.end, READ_RUN);
	nl_count_mapping();
}

/* Maps a frame that holds code: itself, or a marked copy. */
long nl_map_code(unsigned long page, unsigned long pfn)
{
	static u16 keys[NL_MOST_KEYS] __seat_roomy;
	struct vm_area_struct *vma = vma_lookup(current->mm, page);
	bool is_text = vma && !vma_is_anonymous(vma) && !(vma->vm_flags & VM_MAYSHARE);
	unsigned int count = nl_scan_page(__va(PFN_PHYS(pfn)), is_text ? NL_TEXT : NL_UNKNOWN,
					  nl_leak_kinds() | (nl_seat_counts ? NL_COUNTED : 0), keys);
	long result;

	nl_forget_sites(page, page + PAGE_SIZE);
	result = nl_map(page, page + PAGE_SIZE, count ? READ_WRITE : READ_RUN,
			count ? MAP_PRIVATE : MAP_SHARED, NL_FD_RAM, PFN_PHYS(pfn));
	if (result < 0 || !count)
		return result;
	while (count--)
		mark(page + keys[count]);
	nl_protect(page, page + PAGE_SIZE, READ_RUN);
	return result;
}
