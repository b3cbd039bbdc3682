// SPDX-License-Identifier: GPL-2.0
/*
 * The frames that have been written since the engine last asked. No mapping
 * lets a frame be written until its bit is set, so none can be missed. Bits
 * may be set for more, where that is cheaper than the faults.
 */
#include <linux/mman.h>
#include <linux/stat.h>
#include <asm/stat.h>

#include "../machine.h"

#define WRITTEN_AT	(NL_CHANNEL_AT + NL_CHANNEL_SIZE)
#define written		((unsigned long *)WRITTEN_AT)

/* So many faults cost about as much as the engine's reading of a whole word of frames. */
#define MOST_IN_WORD	4

/* Linux's own data lies here, of which the same few frames are written again and again. */
#define SCATTERED	PHYS_PFN(SZ_8M)

/* Each may split a host mapping in three. */
#define MOST_OPENINGS	8192

/* The one that this seat's mappings are of. */
u64 nl_write_epoch __seat_state;
static unsigned int openings __seat_state;

static unsigned long all_frames(void)
{
	return PHYS_PFN(nl_channel->memory);
}

/* Before the machine runs in this seat, on a stack outside RAM. */
void nl_follow_write_epoch(void)
{
	if (likely(nl_write_epoch == nl_channel->write_epoch))
		return;
	nl_unmap_frames();
	nl_host(munmap, VMALLOC_START, VMALLOC_END - VMALLOC_START);
	if ((!nl_write_epoch && nl_map_over(written, NL_WRITTEN_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
					    NL_FD_BOARD, nl_channel->written_at) < 0) ||
	    nl_host(mprotect, NL_RAM_AT, nl_channel->memory, PROT_READ))
		nl_die("cannot follow the writes to the guest's memory");
	nl_write_epoch = nl_channel->write_epoch;
	openings = 0;
}

/* Those of a new mapping of RAM, where a fault opens each frame that is followed. */
int nl_fresh_rights(void)
{
	return nl_write_epoch ? PROT_READ : PROT_READ | PROT_WRITE;
}

void nl_note_written(unsigned long pfn, unsigned long count)
{
	if (unlikely(nl_write_epoch))
		bitmap_set(written, pfn, min(count, all_frames() - pfn));
}

/* For a write that has faulted. */
void nl_note_store(unsigned long pfn)
{
	unsigned long *word = &written[BIT_WORD(pfn)];

	if (likely(!nl_write_epoch) || *word & BIT_MASK(pfn))
		return;
	*word |= pfn < SCATTERED || hweight_long(*word) < MOST_IN_WORD ? BIT_MASK(pfn) : ~0UL;
}

bool nl_may_write_slowly(unsigned long pfn)
{
	return test_bit(pfn, written);
}

/* Lets the kernel write frames whose bits are set, and those beside them in the same words. */
static void open_frames(unsigned long first, unsigned long end)
{
	while (first % BITS_PER_LONG && test_bit(first - 1, written))
		first--;
	while (end % BITS_PER_LONG && test_bit(end, written))
		end++;
	if (++openings < MOST_OPENINGS &&
	    !nl_host(mprotect, __va(PFN_PHYS(first)), PFN_PHYS(end - first), PROT_READ | PROT_WRITE))
		return;
	bitmap_set(written, 0, all_frames());
	if (nl_host(mprotect, NL_RAM_AT, nl_channel->memory, PROT_READ | PROT_WRITE))
		nl_die("cannot make the guest's memory writable");
}

/* For a write that has faulted. False if it was not to the kernel's own mapping of RAM. */
bool nl_open_ram(unsigned long address)
{
	unsigned long pfn = PHYS_PFN(address - NL_RAM_AT);

	if (pfn >= all_frames())
		return false;
	nl_note_store(pfn);
	open_frames(pfn, pfn + 1);
	return true;
}

static void open_buffer(unsigned long start, size_t size)
{
	unsigned long first = PHYS_PFN(start - NL_RAM_AT);

	if (first < all_frames() && size > PAGE_SIZE) {
		unsigned long end = PFN_UP(start + size - NL_RAM_AT);

		nl_note_written(first, end - first);
		open_frames(first, end);
		return;
	}
	if (start < NL_RAM_AT || start >= VMALLOC_END)
		return;
	for (unsigned long at = start; at < start + size; at = PAGE_ALIGN(at + 1))
		asm volatile("orb $0, %0" : "+m" (*(u8 *)at));
}

/* The host fails a call that writes to a protected page, where we would get a signal. */
void nl_open_for_call(long number, long b, long c)
{
	switch (number) {
	case __NR_pread64:
		return open_buffer(b, c);
	case __NR_clock_gettime:
		return open_buffer(b, sizeof(struct __kernel_timespec));
	case __NR_fstat:
		return open_buffer(b, sizeof(struct stat));
	case __NR_newfstatat:
		return open_buffer(c, sizeof(struct stat));
	case __NR_sched_getaffinity:
		return open_buffer(c, b);
	}
}
