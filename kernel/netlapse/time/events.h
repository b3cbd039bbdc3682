/* SPDX-License-Identifier: GPL-2.0 */
/* What a scenario's events need of the machine: pauses, drift, and what outlives a crash. */
#ifndef NETLAPSE_EVENTS_H
#define NETLAPSE_EVENTS_H

#include <linux/compiler.h>

#include "../agent.h"

extern struct nl_past nl_past;

int nl_disk_add(const struct nl_disk *settings);
int nl_disk_set(const struct nl_disk_state *state);
void nl_disk_lose_power(void);

/* Moves a parked machine's clock on to `time`, with no work done meanwhile. */
void nl_thaw(u64 time);

struct nl_oscillator {
	s64 ppb;
	s64 gained;			/* nanoseconds, up to `since` */
	u64 since;
};

extern struct nl_oscillator nl_oscillator;

int nl_set_drift(s64 ppb);
s64 nl_gain_since_change(void);
u64 nl_scale_delay(u64 delay);

/* How far drift has put the clocks' counter ahead of virtual time. */
static inline s64 nl_drift_gain(void)
{
	return nl_oscillator.gained + (unlikely(nl_oscillator.ppb) ? nl_gain_since_change() : 0);
}

/* The virtual time in which the counter advances by `delay`. */
static inline u64 nl_true_delay(u64 delay)
{
	return unlikely(nl_oscillator.ppb) ? nl_scale_delay(delay) : delay;
}

#endif
