// SPDX-License-Identifier: GPL-2.0
/*
 * Loops that wait with counted sites, such as a spin lock's. They move virtual
 * time, so no look by real time may decide when they are proven. Instead a thread
 * that keeps giving way with the same registers is stepped through one turn.
 */
#include "../machine.h"

/* In virtual time. It costs more real time than a probe does. */
#define LEAST_SPIN	(100 * NSEC_PER_USEC)
#define MOST_BACKOFF	16

/* A turn may have several sites, and the thread gives way at any of them. */
#define MOST_MISSES	16

/* The thread has given way, after sites that were worth `cost`. */
void nl_note_retry(u64 cost)
{
	struct nl_thread *thread = nl_thread(current);
	struct nl_retry *retry = &thread->retry;
	u64 state = nl_hash_registers(nl_regs(current));

	retry->spun += cost;
	if (state != retry->state) {
		if (!retry->misses--)
			*retry = (struct nl_retry){ .state = state, .misses = MOST_MISSES };
		return;
	}
	retry->misses = MOST_MISSES;
	if (retry->spun < (u64)LEAST_SPIN << retry->failures || thread->steps || current->ptrace)
		return;
	retry->spun = 0;
	retry->phase = NL_PROBE_DUE;
	thread->steps = 1;
}

/* A probe's notes are the seat's, so nothing else may have run since the last step. */
static u64 present_moment(void)
{
	return nl_clock.now + current->nvcsw + current->nivcsw;
}

void nl_step_retry(void)
{
	struct nl_retry *retry = &nl_thread(current)->retry;
	bool is_first = retry->phase == NL_PROBE_DUE;
	enum nl_probing verdict = NL_DISPROVEN;

	if (is_first || retry->moment == present_moment())
		verdict = nl_probe_counted(is_first);
	retry->moment = present_moment();
	retry->phase = verdict == NL_PROBING ? NL_PROBE_RUNS : NL_NO_PROBE;
	nl_thread(current)->steps = verdict == NL_PROBING;
	if (verdict == NL_PROVEN)
		nl_wait(0, retry->proofs++);
	else if (verdict != NL_PROBING)
		retry->failures = min(retry->failures + 1, MOST_BACKOFF);
}
