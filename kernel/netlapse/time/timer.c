// SPDX-License-Identifier: GPL-2.0
/* Virtual time as Linux sees it: a counter of nanoseconds, and a timer for each core. */
#include <linux/clockchips.h>
#include <linux/clocksource.h>
#include <linux/sched/clock.h>

#include "../machine.h"
#include "events.h"

static DEFINE_PER_CPU(struct clock_event_device, timers);

unsigned long long sched_clock(void)
{
	return nl_clock.now + nl_clock.phase;
}

static u64 read_counter(struct clocksource *source)
{
	return sched_clock() + nl_drift_gain();
}

static struct clocksource counter = {
	.name = "netlapse",
	.rating = 400,
	.read = read_counter,
	.mask = CLOCKSOURCE_MASK(64),
	.flags = CLOCK_SOURCE_IS_CONTINUOUS,
};

static int set_timer(unsigned long delay, struct clock_event_device *timer)
{
	delay = nl_true_delay(delay);
	nl_cores[nl_running.cpu].timer = nl_clock.now + delay;
	nl_expect(nl_clock.now + delay);
	return 0;
}

static int stop_timer(struct clock_event_device *timer)
{
	nl_cores[nl_running.cpu].timer = NL_NEVER;
	return 0;
}

void nl_timer_interrupt(void)
{
	struct clock_event_device *timer = this_cpu_ptr(&timers);

	nl_check_next_restless();
	timer->event_handler(timer);
}

void nl_start_timer(void)
{
	struct clock_event_device *timer = this_cpu_ptr(&timers);

	*timer = (struct clock_event_device){
		.name = "netlapse",
		.rating = 400,
		.features = CLOCK_EVT_FEAT_ONESHOT,
		.cpumask = cpumask_of(smp_processor_id()),
		.set_next_event = set_timer,
		.set_state_shutdown = stop_timer,
		.set_state_oneshot_stopped = stop_timer,
		.mult = 1,
		/* With no ticks, a timer 1 ns away would interrupt now, and so for ever. */
		.min_delta_ticks = 1,
		.min_delta_ns = 1,
		.max_delta_ns = KTIME_MAX / 2,
	};
	clockevents_register_device(timer);
}

void __init time_init(void)
{
	clocksource_register_hz(&counter, NSEC_PER_SEC);
	nl_start_timer();
}

void __init init_IRQ(void)
{
}
