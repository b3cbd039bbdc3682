// SPDX-License-Identifier: GPL-2.0
/*
 * Tells the engine of each period in which a program keeps virtual time from moving.
 * The engine adds them up over all guests, so that the user need not guess.
 */
#include <linux/time.h>

#include "../machine.h"

#define PERIOD		16	/* ticks */

/* The engine hears nothing until all turns end, so they do once the run has this much to tell. */
#define MOST_UNTOLD	(NSEC_PER_SEC / 2)

/* With no tick for this long the guest was not running, and that time is not its fault. */
#define LONGEST_GAP	(NSEC_PER_SEC / 4)

static struct {
	u64 last_tick;
	u64 length;		/* in real time less the gaps */
	u64 now;		/* as the period began */
	unsigned int ticks, busy, lead;
	pid_t leader;		/* the process that most of those ticks have found */
} still __host_state;

static void begin_period(void)
{
	still = (typeof(still)){ .last_tick = nl_host_time(CLOCK_MONOTONIC), .now = nl_clock.now };
}

/* By the CPU time that programs have had, since a busy machine is nobody's fault. */
static bool has_moved(void)
{
	return (still.ticks >= PERIOD && 4 * still.busy < still.ticks) ||
	       (nl_clock.now - still.now) * NL_STANDSTILL_RATIO >
	       (u64)(still.ticks < PERIOD ? PERIOD : still.busy) * NL_TICK;
}

static bool is_ripe(void)
{
	return still.ticks >= PERIOD && still.leader == current->tgid;
}

static bool must_end_turn(void)
{
	return READ_ONCE(nl_untold_standstill()->length) >= MOST_UNTOLD;
}

/* Called at each tick, and told if it found a program's work. True if there is something to tell. */
bool nl_is_standstill(bool is_busy)
{
	u64 time, gap;

	if (has_moved()) {
		begin_period();
		return false;
	}
	time = nl_host_time(CLOCK_MONOTONIC);
	gap = time - xchg(&still.last_tick, time);
	still.length += gap > LONGEST_GAP ? NL_TICK : gap;
	still.ticks++;
	if (!is_busy)
		return false;
	still.busy++;
	if (!still.lead)
		still.leader = current->tgid;
	still.lead += still.leader == current->tgid ? 1 : -1;
	return is_ripe() || must_end_turn();
}

/* To the guest, ending the turn here is like any other window's edge. */
void nl_tell_of_standstill(enum nl_spin_kind kind)
{
	struct nl_untold *untold = nl_untold_standstill();
	u64 round = READ_ONCE(untold->round);

	/* Guests that race here only end a turn sooner or later. */
	if (is_ripe()) {
		nl_report_spin(kind, still.length, "", 0);
		WRITE_ONCE(untold->length, READ_ONCE(untold->length) + still.length);
		begin_period();
	}
	if (!must_end_turn())
		return;
	nl_park(NL_STATUS_FULL, nl_clock.now);
	still.last_tick = nl_host_time(CLOCK_MONOTONIC);
	if (READ_ONCE(untold->round) == round) {
		WRITE_ONCE(untold->round, round + 1);
		WRITE_ONCE(untold->length, 0);
	}
}
