// SPDX-License-Identifier: GPL-2.0
/*
 * A loop whose calls keep finding nothing would make millions of them in a virtual
 * second. So it is charged more at one place in each turn. Whatever else happens on
 * the host ends that charge at once, and the loop starts again at its usual pace.
 */
#include <linux/sched/signal.h>

#include "../machine.h"

#define FREE_CALLS	8

/* Of a turn, and so the most by which a loop that watches the clock passes its deadline. */
#define LONGEST_TURN	(20 * NSEC_PER_USEC)

const u8 nl_call_kinds[__NR_syscalls] = {
	[__NR_poll] = NL_POLLS, [__NR_ppoll] = NL_POLLS,
	[__NR_select] = NL_POLLS, [__NR_pselect6] = NL_POLLS,
	[__NR_epoll_wait] = NL_POLLS, [__NR_epoll_pwait] = NL_POLLS, [__NR_epoll_pwait2] = NL_POLLS,
	[__NR_sched_yield] = NL_POLLS,

	[__NR_read] = NL_TRIES, [__NR_readv] = NL_TRIES,
	[__NR_recvfrom] = NL_TRIES, [__NR_recvmsg] = NL_TRIES, [__NR_recvmmsg] = NL_TRIES,
	[__NR_accept] = NL_TRIES, [__NR_accept4] = NL_TRIES,

	[__NR_clock_gettime] = NL_TIMES, [__NR_gettimeofday] = NL_TIMES, [__NR_time] = NL_TIMES,
	[__NR_getrusage] = NL_TIMES, [__NR_times] = NL_TIMES,

	[__NR_rt_sigprocmask] = NL_IDLES, [__NR_getpid] = NL_IDLES, [__NR_gettid] = NL_IDLES,
};

struct nl_polling nl_polling;

/* It changes when anything but this thread has run. */
static u64 company(void)
{
	return nl_clock.stirs + current->nvcsw + current->nivcsw + ((u64)current->pid << 40);
}

static unsigned long place_of_call(void)
{
	const unsigned long *regs = nl_regs(current);

	return regs[HOST_IP] + regs[HOST_SP] * 31 + regs[HOST_DI] * 961;
}

void nl_found_nothing(void)
{
	struct nl_polling *loop = &nl_polling;
	u64 turn = nl_clock.now - loop->turn_began;

	if (!loop->calls || loop->company != company()) {
		loop->company = company();
		loop->began = nl_clock.now;
		loop->calls = 0;
	}
	if (loop->calls < FREE_CALLS || turn >= LONGEST_TURN) {
		loop->calls = min(loop->calls + 1, FREE_CALLS);
		loop->place = place_of_call();
		loop->turn_began = nl_clock.now;
		return;
	}
	/* One charge between two readings of the clock, however rare they are. */
	if (loop->place != place_of_call() || !loop->has_read_clock)
		return;
	if (!nl_identity.speed && !signal_pending(current) && !need_resched())
		nl_spend_alone(min(LONGEST_TURN - turn, (nl_clock.now - loop->began) / 2));
	loop->turn_began = nl_clock.now;
	loop->has_read_clock = false;
}
