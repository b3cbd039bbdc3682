// SPDX-License-Identifier: GPL-2.0
/*
 * CPU time. A burst is a thread's run in user code from one system call or
 * clock read to the next. With `cpu: measured` its real length becomes a debt,
 * which the thread pays on a virtual core before the entry takes effect. What the
 * kernel does in a system call is measured too, and counts toward the next burst.
 */
#include <linux/math64.h>
#include <linux/sched/signal.h>
#include <linux/time_types.h>
#include <linux/time.h>

#include "../machine.h"
#include "events.h"

#define CALIBRATION_ROUNDS 64

/* Counts bursts, so that the spin watch can tell one from the next. */
unsigned long nl_bursts;

static u64 replayed;

static struct {
	u64 resumed;
	bool metering;
	u64 clock_cost, signal_cost;
	u64 first;			/* the number of ahead[0] */
	unsigned int count;
	struct nl_burst ahead[128];
} host __host_state;

u64 nl_host_time(int clock)
{
	struct __kernel_timespec time;

	nl_host(clock_gettime, clock, &time);
	return time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

/* Counts only while this process runs, so other load is left out. */
u64 nl_cpu_time(void)
{
	return nl_host_time(CLOCK_THREAD_CPUTIME_ID);
}

static bool replaying(void)
{
	return nl_channel->flags & NL_REPLAYING;
}

/* What netlapse itself adds to a burst. */
static void calibrate(void)
{
	unsigned int round;

	host.clock_cost = host.signal_cost = NL_NEVER;
	for (round = 0; round < CALIBRATION_ROUNDS; round++) {
		u64 before = nl_cpu_time();

		host.clock_cost = min(host.clock_cost, nl_cpu_time() - before);
		host.signal_cost = min(host.signal_cost, nl_signal_cost());
	}
}

void nl_burst_resume(void)
{
	if (replaying())
		return;
	if (!host.signal_cost)
		calibrate();
	host.resumed = nl_cpu_time();
}

static void add_since_resumed(u64 overhead)
{
	current->thread.used += max(nl_cpu_time() - host.resumed, overhead) - overhead;
}

/* A single step costs far more than its instruction. */
void nl_burst_pause(bool by_signal)
{
	if (!replaying() && !nl_thread(current)->steps)
		add_since_resumed(by_signal ? host.signal_cost : host.clock_cost);
}

void nl_forgive(u64 time)
{
	current->thread.used -= min(time, current->thread.used);
}

/* Leaves netlapse's own time out of the burst that is running. */
void nl_burst_skip(u64 time)
{
	host.resumed += time;
}

/* It must be stopped before another thread, core or host process runs. */
void nl_meter_start(void)
{
	host.metering = !replaying();
	nl_burst_resume();
}

bool nl_meter_stop_slowly(void)
{
	if (!host.metering)
		return false;
	host.metering = false;
	add_since_resumed(host.clock_cost);
	return true;
}

static const char *describe(char *text, size_t size, u32 ending)
{
	switch (ending) {
	case NL_END_CLOCK:
		return "a clock read";
	case NL_END_SIGNAL:
		return "a fault";
	case NL_END_CUT:
		return "a cut";
	case NL_END_SITE:
		return "a counted instruction";
	case NL_END_WAIT:
		return "a wait";
	}
	snprintf(text, size, "system call %u", ending);
	return text;
}

static void __noreturn part(const struct nl_burst *recorded, u32 ending)
{
	char text[256], is[32], was[32];
	int size;

	size = scnprintf(text, sizeof(text), "burst %llu is of process %d (%s) and ends in %s, but ",
			 replayed + 1, current->pid, current->comm, describe(is, sizeof(is), ending));
	if (recorded)
		size += scnprintf(text + size, sizeof(text) - size,
				  "the recorded one is of process %u and ends in %s", recorded->pid,
				  describe(was, sizeof(was), recorded->ending));
	else
		size += scnprintf(text + size, sizeof(text) - size, "the recording has ended");
	memcpy(nl_emit(NL_PARTED, 0, size), text, size);
	for (;;)
		nl_park(NL_STATUS_PARKED, NL_NEVER);
}

static u64 recorded_length(u32 ending)
{
	const struct nl_burst *burst;

	if (replayed - host.first >= host.count) {
		long size = nl_host(pread64, NL_FD_REPLAY, host.ahead, sizeof(host.ahead),
				    (nl_past.bursts + replayed) * sizeof(*burst));

		if (size < (long)sizeof(*burst))
			part(NULL, ending);
		host.first = replayed;
		host.count = size / sizeof(*burst);
	}
	burst = &host.ahead[replayed - host.first];
	if (burst->pid != current->pid || burst->ending != ending)
		part(burst, ending);
	replayed++;
	return burst->length;
}

/* Closes a measured burst and gives its length in virtual time. */
u64 nl_take_burst(u32 ending)
{
	struct nl_burst burst = { .pid = current->pid, .ending = ending };
	u64 used = xchg(&current->thread.used, 0);

	/* The agent's work is netlapse's own. */
	if (is_global_init(current) || nl_clock.now < nl_identity.epoch)
		return 0;
	if (replaying())
		burst.length = recorded_length(ending);
	else
		burst.length = mul_u64_u64_div_u64(used, 1000000, nl_identity.speed);
	*(struct nl_burst *)nl_emit_more(NL_BURST, sizeof(burst)) = burst;
	return burst.length;
}

/* Meanwhile the thread may be preempted, moved or killed. False if it was killed. */
bool nl_pay(u64 debt, bool in_user)
{
	while (debt) {
		debt = nl_spend(debt, in_user);
		if (debt && need_resched())
			schedule();
		if (fatal_signal_pending(current))
			return false;
	}
	return true;
}

bool nl_end_burst_slowly(u32 ending, u64 cost)
{
	if (nl_identity.speed && !nl_pay(nl_take_burst(ending), true))
		return false;
	return nl_pay(cost, ending == NL_END_CLOCK);
}
