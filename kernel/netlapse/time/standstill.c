// SPDX-License-Identifier: GPL-2.0
/* Tells the engine when a program keeps virtual time from moving, so that the user need not guess. */
#include <linux/time.h>

#include "../machine.h"

/* So that the user has been told by the tenth second. */
#define FIRST_REPORT	(9 * NSEC_PER_SEC)
#define NEXT_REPORT	NSEC_PER_SEC

/* With no tick for this long the guest was not running, and that time is not its fault. */
#define LONGEST_GAP	NSEC_PER_SEC

/* In real time less the gaps, bar `last_tick` and `now`. */
static struct {
	u64 last_tick, time;
	u64 began, period_began, period;
	u64 now;		/* as the period began */
	unsigned int ticks, busy, lead;
	pid_t leader;		/* the process that most of those ticks have found */
} still __host_state;

static void begin_period(u64 period)
{
	still.period_began = still.time;
	still.period = period;
	still.now = nl_clock.now;
	still.ticks = still.busy = still.lead = 0;
}

/* By the CPU time that programs have had, since a busy machine is nobody's fault. */
static bool has_moved(void)
{
	return 4 * still.busy < still.ticks ||
	       (nl_clock.now - still.now) * NL_STANDSTILL_RATIO > (u64)still.busy * NL_TICK;
}

/* Called at each tick, and told if it found a program's work. True if this process is to be named. */
bool nl_is_standstill(bool is_busy)
{
	u64 time = nl_host_time(CLOCK_MONOTONIC), gap = time - xchg(&still.last_tick, time);
	bool is_over;

	still.time += gap > LONGEST_GAP ? NL_TICK : gap;
	is_over = still.time - still.period_began >= still.period;
	if (!still.period || nl_clock.now - still.now > still.period / NL_STANDSTILL_RATIO ||
	    (is_over && has_moved())) {
		still.began = still.time;
		begin_period(FIRST_REPORT);
		return false;
	}
	still.ticks++;
	if (!is_busy)
		return false;
	still.busy++;
	if (!still.lead)
		still.leader = current->tgid;
	still.lead += still.leader == current->tgid ? 1 : -1;
	return is_over && still.leader == current->tgid;
}

/* To the guest, ending the turn here is like any other window's edge. */
void nl_tell_of_standstill(enum nl_spin_kind kind)
{
	nl_report_spin(kind, still.time - still.began, "", 0);
	begin_period(NEXT_REPORT);
	nl_park(NL_STATUS_FULL, nl_clock.now);
}
