// SPDX-License-Identifier: GPL-2.0
/*
 * Pauses and drift. Drift is in the counter, as with a poor crystal, and not in
 * the kernel's NTP state: a time daemon has to measure it, and can correct it.
 */
#include <linux/math64.h>
#include <linux/time64.h>

#include "../machine.h"
#include "events.h"

#define BILLION		1000000000LL

struct nl_past nl_past;
struct nl_oscillator nl_oscillator;

void nl_thaw(u64 time)
{
	u64 span = time - nl_clock.now;

	for (unsigned int cpu = 0; cpu < nl_clock.cores; cpu++) {
		struct nl_core *core = &nl_cores[cpu];

		if (core->until != NL_NEVER)
			core->until += span;
		core->busy_since += span;
	}
	nl_clock.now = time;
}

s64 nl_gain_since_change(void)
{
	s64 gain = mul_u64_u64_div_u64(nl_clock.now - nl_oscillator.since, abs(nl_oscillator.ppb),
				       BILLION);

	return nl_oscillator.ppb < 0 ? -gain : gain;
}

u64 nl_scale_delay(u64 delay)
{
	return mul_u64_u64_div_u64(delay, BILLION, BILLION + nl_oscillator.ppb) + 1;
}

int nl_set_drift(s64 ppb)
{
	if (ppb < -BILLION / 2 || ppb > BILLION / 2)
		return -EINVAL;
	nl_oscillator = (struct nl_oscillator){ ppb, nl_drift_gain(), nl_clock.now };

	/* Timers were set at the old rate: have them set again. */
	for (unsigned int cpu = 0; cpu < nl_clock.cores; cpu++)
		nl_cores[cpu].timer = nl_clock.now;
	nl_expect(0);
	return 0;
}
