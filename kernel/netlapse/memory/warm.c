// SPDX-License-Identifier: GPL-2.0
/*
 * Fetches what a turn will need, all at once, into caches that other guests
 * have emptied. Clones that run one program use the same lines of their RAM, so
 * a few turns are traced for all. This writes no RAM, and races only blur it.
 */
#include <linux/hash.h>
#include <linux/mman.h>
#include <asm/sections.h>

#include "../machine.h"
#include "warm.h"

/* A guest is cold once so many others have had a turn on its CPU. */
#define COLD_TURNS	16

/* A trace takes some hundred turns' time. Each series comes 16 times as late as the last. */
#define FIRST_SERIES	8192
#define TRACES		8

/* Nearly all that Linux has in steady use lies here. */
#define TRACED_BYTES	SZ_8M
#define MOST_FAULTS	4096

/* A page is left open once so many faults in a row have shown no new line. */
#define PATIENCE	10

#define PROFILE_BITS	4
#define MOST_LINES	1024
#define CPU_SLOTS	64
#define LINE		64

/* One cold turn in so many is counted, as that writes a line that all CPUs share. */
#define BATCH		64

struct profile {
	u32 count;
	u32 lines[MOST_LINES];
	u64 turns ____cacheline_aligned;
	u32 traces, kinds;
	struct seen { u32 line : 24, times : 8; } seen[2 * MOST_LINES];
} ____cacheline_aligned;

struct warmth {
	struct { u32 turns; } ____cacheline_aligned cpus[CPU_SLOTS];
	struct profile profiles[1 << PROFILE_BITS];
};

static_assert(sizeof(struct warmth) <= NL_NOTES_SIZE - NL_NOTES_ROOM);

static u32 last_turn __seat_state;
struct profile *nl_tracing __seat_state;
unsigned long nl_recent[16] __seat_state;

static struct {
	u64 lines[TRACED_BYTES / PAGE_SIZE];	/* a bit for each of a page's */
	u8 in_vain[TRACED_BYTES / PAGE_SIZE];
	unsigned long open[8], ip;		/* the pages that one instruction has needed */
	unsigned int opened, faults;
} trace __seat_roomy;

static bool protect(unsigned long start, size_t size, int prot)
{
	return !nl_bare_call(__NR_mprotect, start, size, prot, 0, 0, 0);
}

static void tally(struct profile *profile, unsigned int line)
{
	unsigned int kinds = min_t(u32, READ_ONCE(profile->kinds), ARRAY_SIZE(profile->seen)), i = 0;

	while (i < kinds && profile->seen[i].line != line)
		i++;
	if (i < kinds) {
		profile->seen[i].times++;
	} else if (i < ARRAY_SIZE(profile->seen)) {
		profile->seen[i] = (struct seen){ line, 1 };
		profile->kinds = i + 1;
	}
}

static void conclude(struct profile *profile)
{
	unsigned int kinds = min_t(u32, READ_ONCE(profile->kinds), ARRAY_SIZE(profile->seen));
	unsigned int count = 0;

	for (struct seen *seen = profile->seen; seen < profile->seen + kinds; seen++)
		if (seen->times > 1 && count < MOST_LINES)
			profile->lines[count++] = seen->line;
	profile->count = count;
	profile->kinds = 0;
}

/* As the machine leaves the seat, or calls the host, which would fail on a closed page. */
void nl_end_trace(void)
{
	struct profile *profile;

	/* A fault from here on must close nothing again. */
	WRITE_ONCE(trace.opened, 0);
	if (!protect(NL_RAM_AT, TRACED_BYTES, nl_fresh_rights()))
		nl_bare_call(__NR_exit_group, 3, 0, 0, 0, 0, 0);
	/* A fault on the way here may have ended it. */
	profile = xchg(&nl_tracing, NULL);
	if (!profile)
		return;
	for (unsigned int page = 0; page < ARRAY_SIZE(trace.lines); page++)
		for (u64 bits = trace.lines[page]; bits; bits &= bits - 1)
			tally(profile, page * (PAGE_SIZE / LINE) + __ffs(bits));
	memset(&trace, 0, sizeof(trace));
	if (profile->traces && !--profile->traces)
		conclude(profile);
}

/* For a fault during a trace. False if it has another cause. */
bool nl_trace_fault(unsigned long address, unsigned long ip)
{
	unsigned long page = PHYS_PFN(address - NL_RAM_AT);
	u64 line = BIT_ULL(offset_in_page(address) / LINE);

	if (page >= ARRAY_SIZE(trace.lines))
		return false;
	while (ip != trace.ip && trace.opened)
		protect(trace.open[--trace.opened], PAGE_SIZE, PROT_NONE);
	trace.ip = ip;
	trace.in_vain[page] = trace.lines[page] & line ? trace.in_vain[page] + 1 : 0;
	trace.lines[page] |= line;
	nl_note_written(page, 1);
	if (trace.in_vain[page] < PATIENCE && trace.opened < ARRAY_SIZE(trace.open))
		trace.open[trace.opened++] = address & PAGE_MASK;
	if (++trace.faults == MOST_FAULTS ||
	    !protect(address & PAGE_MASK, PAGE_SIZE, PROT_READ | PROT_WRITE))
		nl_end_trace();
	return true;
}

static void count_turns(struct profile *profile)
{
	u64 turns = profile->turns += BATCH;

	if (turns >= FIRST_SERIES && is_power_of_2(turns) && (ilog2(turns) - ilog2(FIRST_SERIES)) % 4 == 0)
		profile->traces = TRACES;
	/* Measured time would take in the faults. */
	if (!profile->traces || nl_identity.speed)
		return;
	nl_tracing = profile;
	if (!protect(NL_RAM_AT, TRACED_BYTES, PROT_NONE))
		nl_end_trace();
}

static void fetch(unsigned long address)
{
	asm volatile("prefetcht1 (%0)" : : "r" (address));
}

/* Each of these lies far from the others, behind page tables of its own. */
static void fetch_outside_ram(void)
{
	unsigned long thread_data;

	asm volatile("rdfsbase %0" : "=r" (thread_data));
	fetch(thread_data);
	fetch(NL_CHANNEL_AT + NL_INBOX_AT);
	fetch(NL_CHANNEL_AT + NL_OUTBOX_AT);
	fetch(NL_STUBS_AT);
	for (unsigned int i = 0; i < ARRAY_SIZE(nl_recent); i++)
		fetch(nl_recent[i]);
}

/* As a turn begins, in a seat that has last run `program`. */
void nl_warm_up(unsigned long program)
{
	struct warmth *all = nl_notes() + NL_NOTES_ROOM;
	u32 turn = ++all->cpus[(unsigned int)nl_channel->cpu % CPU_SLOTS].turns;
	struct profile *profile;
	unsigned int count;

	if (turn - xchg(&last_turn, turn) <= COLD_TURNS)
		return;
	fetch_outside_ram();
	profile = &all->profiles[hash_64(program ^ (unsigned long)_end ^ nl_channel->cores, PROFILE_BITS)];
	count = min_t(u32, READ_ONCE(profile->count), MOST_LINES);
	for (unsigned int i = 0; i < count; i++)
		fetch(NL_RAM_AT + profile->lines[i] * LINE);
	if (hash_32(turn, ilog2(BATCH)) == 0)
		count_turns(profile);
}
