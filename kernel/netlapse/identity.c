// SPDX-License-Identifier: GPL-2.0
/* What makes a clone a host of its own. */
#include <linux/random.h>
#include <linux/timekeeping.h>

#include "machine.h"

/* Open vSwitch 3.1 counts no CPU, and so forwards nothing, in the first 10 s of uptime. */
#define HEAD_START_NS (8 * NSEC_PER_SEC)

struct nl_identity nl_identity __read_mostly;

void nl_reseed(const struct nl_seed *seed)
{
	add_vmfork_randomness(seed, sizeof(*seed));
	nl_seed_schedule(seed);
}

int nl_identify(const struct nl_identity *identity)
{
	struct timespec64 calendar;
	unsigned int cpu;

	if (nl_identity.epoch || identity->epoch <= nl_clock.now || !identity->spin_limit)
		return -EINVAL;
	nl_identity = *identity;
	nl_reseed(&identity->seed);
	nl_redraw_secrets();

	/* The clocks jump, so every timer is set for too late: have them set again. */
	nl_clock.phase = HEAD_START_NS + get_random_u32_below(NSEC_PER_SEC);
	for (cpu = 0; cpu < nl_clock.cores; cpu++) {
		nl_cores[cpu].timer = nl_clock.now;
		nl_cores[cpu].busy = 0;
	}
	nl_expect(0);

	/* Programs that seed a generator from the time differ by these nanoseconds. */
	calendar = ns_to_timespec64(identity->calendar - (identity->epoch - nl_clock.now) +
				    get_random_u32_below(NSEC_PER_USEC));
	return do_settimeofday64(&calendar);
}
