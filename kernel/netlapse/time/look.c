// SPDX-License-Identifier: GPL-2.0
/*
 * Looks by real time at what a seat is doing. They find loops that are worth a
 * probe, loops that must be cut, and programs that keep virtual time from
 * moving. A look itself changes nothing in RAM.
 */
#include <linux/hash.h>
#include <linux/time.h>
#include <asm/sigcontext.h>

#include "../machine.h"

/* Quicker looks, ever further apart, follow a wait or the second tick of a burst. */
#define AFTER_WAIT	(20 * NSEC_PER_USEC)
#define AFTER_TICK	(250 * NSEC_PER_USEC)

#define SAMPLE_BITS	9
#define FIRST_STEPS	4096

/* A burst of so many ticks loses more in stubs than it would cost to make them again. */
#define NEEDLESS_TICKS	32

/* After probes that failed, the next waits up to 2^this times as long as the last one took. */
#define MOST_BACKOFF	6

static struct {
	bool ticking, has_timer, tells_on_exit;
	int timer;
	u64 hurry;		/* the time to the next quick look, or 0 */
	u64 moment;		/* tells one run of user code from the next */
	unsigned int ticks;	/* in that run */
	u64 seen_since, probe_since, next_probe;
	unsigned int failures, doublings;
	enum { NOTHING, WAIT, STOP_COUNTING, CUT, TELL } action;
} look __seat_state;

static struct sample {
	u64 state, time;
} samples[1 << SAMPLE_BITS] __seat_roomy;

/* A quick look is due once user code runs again. */
bool nl_wants_look __seat_state;

void nl_start_looking(void)
{
	struct __kernel_old_itimerval timer;

	if (likely(look.ticking) || !nl_identity.spin_limit)
		return;
	timer.it_value = timer.it_interval = ns_to_kernel_old_timeval(NL_TICK);
	nl_host(setitimer, ITIMER_PROF, &timer);
	look.ticking = true;
}

/* A new host process inherits these, but not the timers or the CPU clock. */
void nl_reset_looks(void)
{
	look = (typeof(look)){};
	nl_wants_look = false;
	nl_reset_stretch();
}

/* The host may refuse a timer, and then ticks do the same more slowly. */
void nl_look_soon(void)
{
	sigevent_t event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF };
	struct __kernel_itimerspec when = { .it_value.tv_nsec = look.hurry };

	nl_wants_look = false;
	look.has_timer = look.has_timer || !nl_host(timer_create, CLOCK_MONOTONIC, &event, &look.timer);
	if (look.has_timer)
		nl_host(timer_settime, look.timer, 0, &when);
}

/* Ticks may never find the program's own code, if its system calls do all the work. */
void nl_look_on_exit(void)
{
	if (xchg(&look.tells_on_exit, false))
		nl_tell_of_standstill(NL_SPIN_CALLS);
}

static u64 present_moment(void)
{
	return hash_64(nl_clock.now, 64) + hash_64(nl_bursts, 64) * 3 +
	       (nl_is_counted() ? nl_counters.left[NL_ATOMIC] << 32 | nl_counters.left[NL_PAUSE] : 0);
}

/* Whether the thread has to enter the kernel. */
static bool conclude(enum nl_probing verdict)
{
	u64 time;

	if (verdict == NL_PROBING)
		return false;
	time = nl_cpu_time();
	if (verdict == NL_PROVEN) {
		look.failures = 0;
		look.action = WAIT;
		return true;
	}
	nl_burst_skip(time - look.probe_since);
	if (verdict == NL_TOO_LONG && FIRST_STEPS << look.doublings < NL_MOST_STEPS)
		look.doublings++;
	look.next_probe = time + ((time - look.probe_since) << look.failures);
	look.failures = min(look.failures + 1, MOST_BACKOFF);
	return false;
}

/* Takes any signal but a look's while a probe runs. Only a step in the program's own code goes on. */
bool nl_continue_probe(struct sigcontext *context, bool is_step)
{
	if (is_step)
		return conclude(nl_probe_step(context));
	nl_stop_probe(context);
	return conclude(NL_DISPROVEN);
}

static bool counts_needlessly(void)
{
	return nl_seat_counts && !nl_is_counted();
}

/* Registers that two looks find the same are a sign of a loop that gets nowhere. */
static bool sample(struct sigcontext *context, u64 time)
{
	unsigned long regs[MAX_REG_NR];
	struct sample *slot;
	u64 state;

	nl_copy_registers(regs, context);
	state = nl_hash_registers(regs) + present_moment();
	slot = &samples[hash_64(state, SAMPLE_BITS)];
	if (slot->state != state) {
		*slot = (struct sample){ state, time };
		return false;
	}
	if (time < look.next_probe)
		return false;
	/* A probe cannot pass a stub, so none may be in its way that the thread does not need. */
	if (counts_needlessly()) {
		look.action = STOP_COUNTING;
		return true;
	}
	look.seen_since = min(slot->time, time);
	look.probe_since = time;
	return conclude(nl_start_probe(context, FIRST_STEPS << look.doublings));
}

static void count_tick(void)
{
	u64 moment = present_moment();

	look.ticks = moment == look.moment ? look.ticks + 1 : 0;
	look.moment = moment;
	if (look.ticks == 1 && !look.hurry) {
		look.hurry = AFTER_TICK;
		nl_wants_look = true;
	}
}

/* Gives whether the thread has to enter the kernel, which it can only from its own code. */
bool nl_look(struct sigcontext *context, bool is_tick, enum nl_place place)
{
	bool may_enter = place == NL_IN_PROGRAM && !(context->flags & X86_EFLAGS_TF);
	bool is_busy = place != NL_IN_KERNEL || (current->mm && !is_global_init(current));
	bool is_told;
	u64 time;

	/* The timers have outlasted the last machine, and this one is not set up yet. */
	if (!nl_identity.spin_limit)
		return false;
	is_told = is_tick && nl_is_standstill(is_busy);
	if (!is_tick) {
		look.hurry = look.hurry < NL_TICK ? look.hurry + look.hurry / 8 : 0;
		nl_wants_look = look.hurry;
	}
	if (place == NL_IN_KERNEL) {
		look.tells_on_exit |= is_told;
		nl_wants_look |= is_told;
		return false;
	}
	if (is_tick)
		count_tick();
	if (nl_wants_look)
		nl_look_soon();
	/* Some processors take nearly every interrupt just after a slow instruction, such as a site's. */
	if (look.ticks && is_tick && counts_needlessly() && nl_is_site_point(context->ip) &&
	    !(context->flags & X86_EFLAGS_TF)) {
		look.action = STOP_COUNTING;
		return true;
	}
	if (!may_enter)
		return false;

	time = nl_cpu_time();
	if (is_tick && nl_must_cut(time))
		look.action = CUT;
	else if (is_told)
		look.action = TELL;
	else if (look.ticks >= NEEDLESS_TICKS && counts_needlessly())
		look.action = STOP_COUNTING;
	else
		return sample(context, time);
	return true;
}

void nl_act_on_look(void)
{
	unsigned int repeats;

	switch (xchg(&look.action, NOTHING)) {
	case WAIT:
		/* It was waiting already when it was first seen in the loop. */
		if (nl_identity.speed)
			nl_forgive(nl_cpu_time() - look.seen_since);
		look.hurry = AFTER_WAIT;
		nl_wants_look = true;
		repeats = nl_count_repeats();
		nl_wait(repeats, repeats);
		break;
	case STOP_COUNTING:
		nl_set_counting(false);
		break;
	case CUT:
		nl_cut_spin();
		break;
	case TELL:
		nl_tell_of_standstill(nl_stretch() >= NSEC_PER_SEC / 2 ? NL_SPIN_BURST : NL_SPIN_CALLS);
		break;
	case NOTHING:
		break;
	}
}
