// SPDX-License-Identifier: GPL-2.0
/*
 * Virtual time. It moves only here, while a core spends it or idles. Cores are
 * coroutines, and the one with the earliest next step runs. A step at or past
 * the horizon parks the machine instead, which no other code can notice.
 */
#include <linux/cpu.h>
#include <linux/delay.h>
#include <linux/hardirq.h>
#include <linux/interrupt.h>
#include <asm/irq_regs.h>

#include "../machine.h"
#include "events.h"

#define RELAX_NS 50

/* A round of ksoftirqd is up to 3,000 packets. */
#define FREE_ROUNDS	4
/* So many rounds that a woken thread cut short count as one, as RCU's may cut every one. */
#define SHORT_ROUNDS	64
#define ROUND_NS	NSEC_PER_MSEC

struct nl_running nl_running __cacheline_aligned = { .task = &init_task };
struct nl_clock nl_clock = { .cores = 1 };
struct nl_core nl_cores[NL_MAX_CORES] = { [0] = { .timer = NL_NEVER } };

u64 nl_now(void)
{
	return nl_clock.now;
}

static u64 next_interrupt(const struct nl_core *core)
{
	if (core->calls)
		return 0;
	return core == nl_cores ? min(core->timer, nl_inbox_due()) : core->timer;
}

static u64 next_step(const struct nl_core *core)
{
	u64 step = core->until;

	if (core->running.irqs_on || core->idle)
		step = min(step, next_interrupt(core));
	return max(step, nl_clock.now);
}

/* Returns at this core's next step. On a tie the lowest core goes first. */
static void wait_for_step(struct nl_core *self)
{
	CLASS(nl_unmetered, meanwhile)();
	struct nl_core *core, *first;
	u64 due, others;

	self->running = nl_running;
	for (;;) {
		first = nl_cores;
		due = next_step(first);
		others = NL_NEVER;
		for (core = nl_cores + 1; core < nl_cores + nl_clock.cores; core++) {
			u64 step = next_step(core);

			others = min(others, max(step, due));
			if (step < due) {
				due = step;
				first = core;
			}
		}
		if (due < nl_channel->horizon || nl_stride(due))
			break;
		nl_park(NL_STATUS_PARKED, due);
		if (unlikely(nl_clock.now < nl_channel->thaw))
			nl_thaw(nl_channel->thaw);
	}

	nl_clock.now = due;
	if (unlikely(nl_clock.alone) && nl_clock.alone != first)
		others = nl_clock.alone->until = due;
	nl_clock.alone = NULL;
	nl_clock.quiet_until = min3(others, next_interrupt(first), nl_channel->horizon);
	if (first != self) {
		nl_clock.stirs++;
		nl_running = first->running;
		nl_switch_stack(&self->sp, first->sp);
	}
}

static void take_interrupts(struct nl_core *core, bool in_user)
{
	static struct pt_regs interrupted[] = { {}, { .regs.is_user = true } };
	struct pt_regs *outer = set_irq_regs(&interrupted[in_user]);
	unsigned long flags;

	nl_clock.stirs++;
	local_irq_save(flags);
	irq_enter();
	if (core->timer <= nl_clock.now) {
		core->timer = NL_NEVER;
		nl_timer_interrupt();
	}
	if (core->calls)
		nl_call_interrupt(xchg(&core->calls, 0));
	if (core == nl_cores)
		nl_inbox_interrupt();
	irq_exit();
	local_irq_restore(flags);
	set_irq_regs(outer);
}

/* Spends time up to the first interrupt, which it takes. Gives what is left of `cost`. */
u64 nl_spend(u64 cost, bool in_user)
{
	struct nl_core *core = &nl_cores[nl_running.cpu];
	u64 until = nl_clock.now + cost;

	if (nl_spend_quietly(cost))
		return 0;
	core->until = until;
	wait_for_step(core);
	cost = core->until - nl_clock.now;
	if (nl_running.irqs_on && next_interrupt(core) <= nl_clock.now)
		take_interrupts(core, in_user);
	return cost;
}

/* The same, but only until another core runs, too. */
void nl_spend_alone(u64 cost)
{
	if (nl_spend_quietly(cost))
		return;
	nl_clock.alone = &nl_cores[nl_running.cpu];
	nl_spend(cost, false);
}

void arch_cpu_idle(void)
{
	struct nl_core *core = &nl_cores[nl_running.cpu];

	core->busy += nl_clock.now - core->busy_since;
	core->idle = true;
	core->until = NL_NEVER;
	wait_for_step(core);
	core->idle = false;
	core->busy_since = nl_clock.now;
	take_interrupts(core, false);
}

void nl_publish_busy(void)
{
	unsigned int cpu;

	for (cpu = 0; cpu < nl_clock.cores; cpu++) {
		struct nl_core *core = &nl_cores[cpu];

		nl_channel->busy[cpu] = core->busy + (core->idle ? 0 : nl_clock.now - core->busy_since);
	}
}

void __ndelay(unsigned long nanoseconds)
{
	while (nanoseconds)
		nanoseconds = nl_spend(nanoseconds, false);
}

void cpu_relax(void)
{
	__ndelay(RELAX_NS);
}

/* Packets that circle inside a guest would stop time, so work that never runs out costs some. */
void nl_softirq_round(void)
{
	static DEFINE_PER_CPU(u64, rounds);

	if (!local_softirq_pending())
		this_cpu_write(rounds, 0);
	else if (this_cpu_add_return(rounds, need_resched() ? 1 : SHORT_ROUNDS) >
		 FREE_ROUNDS * SHORT_ROUNDS)
		__ndelay(ROUND_NS);
}

void __udelay(unsigned long microseconds)
{
	__ndelay(microseconds * NSEC_PER_USEC);
}

/* In units of 2^-32 s. */
void __const_udelay(unsigned long time)
{
	__ndelay(mul_u64_u32_shr(time, NSEC_PER_SEC, 32));
}

void __delay(unsigned long loops)
{
	__ndelay(loops);
}
