// SPDX-License-Identifier: GPL-2.0
/* Starting cores, and calls between them. */
#include <linux/cpu.h>
#include <linux/hardirq.h>
#include <linux/irq_work.h>
#include <linux/sched/mm.h>
#include <linux/sched/task_stack.h>
#include <linux/smp.h>

#include "../machine.h"

enum { RESCHEDULE = 1, CALL_FUNCTION = 2, IRQ_WORK = 4 };

DEFINE_PER_CPU_SHARED_ALIGNED(irq_cpustat_t, irq_stat);

static void call(int cpu, unsigned int what)
{
	nl_cores[cpu].calls |= what;
	nl_expect(0);
}

void arch_smp_send_reschedule(int cpu)
{
	call(cpu, RESCHEDULE);
}

void arch_send_call_function_single_ipi(int cpu)
{
	call(cpu, CALL_FUNCTION);
}

void arch_send_call_function_ipi_mask(const struct cpumask *mask)
{
	int cpu;

	for_each_cpu(cpu, mask)
		call(cpu, CALL_FUNCTION);
}

/* Without this, a reader of a BPF ring buffer would wake only at the next tick. */
void arch_irq_work_raise(void)
{
	call(smp_processor_id(), IRQ_WORK);
}

void nl_call_interrupt(unsigned int calls)
{
	if (calls & RESCHEDULE)
		scheduler_ipi();
	if (calls & CALL_FUNCTION)
		generic_smp_call_function_single_interrupt();
	if (calls & IRQ_WORK)
		irq_work_run();
}

/* Only the way to a halt calls this, and the other cores get no more steps on it. */
void smp_send_stop(void)
{
}

static void run_core(void *unused)
{
	int cpu = smp_processor_id();

	notify_cpu_starting(cpu);
	set_cpu_online(cpu, true);
	nl_start_timer();
	local_irq_enable();
	cpu_startup_entry(CPUHP_AP_ONLINE_IDLE);
}

int __cpu_up(unsigned int cpu, struct task_struct *idle)
{
	mmgrab(&init_mm);
	idle->active_mm = &init_mm;
	nl_cores[cpu] = (struct nl_core){
		.running = { .task = idle, .percpu = per_cpu_offset(cpu), .cpu = cpu },
		.sp = nl_new_context(task_stack_page(idle) + THREAD_SIZE, run_core, NULL),
		.timer = NL_NEVER,
		.busy_since = nl_clock.now,
	};
	nl_clock.cores = cpu + 1;
	nl_expect(0);
	while (!cpu_online(cpu))
		cpu_relax();
	return 0;
}

void __init smp_prepare_boot_cpu(void)
{
	nl_running.percpu = per_cpu_offset(0);
}

void __init smp_prepare_cpus(unsigned int limit)
{
	init_cpu_present(cpu_possible_mask);
}

void __init smp_cpus_done(unsigned int limit)
{
}
