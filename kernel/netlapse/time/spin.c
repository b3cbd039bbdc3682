// SPDX-License-Identifier: GPL-2.0
/*
 * Loops that never enter the kernel. They stop virtual time, and cannot be told
 * from a computation, so one is cut only when it has run for `spin_limit` and
 * something could act on it. Where it is cut depends on the host.
 */
#include <linux/fdtable.h>
#include <linux/hrtimer.h>
#include <linux/io_uring_types.h>
#include <linux/sched/cputime.h>
#include <linux/sched/signal.h>
#include <linux/time.h>

#include "../machine.h"

#define LOOKS_PER_LIMIT	8
#define FIRST_SKIP	(4 * NSEC_PER_MSEC)

/* A long computation must not use up the run's time: skip at most this many times its own. */
#define MOST_SKIP_RATIO	16

static struct {
	bool armed;
	unsigned long burst;
	u64 since;		/* this process's CPU time when the burst was first seen */
	u64 length;
} watch __seat_state;

static u64 look_interval(void)
{
	return max(nl_identity.spin_limit / LOOKS_PER_LIMIT, NSEC_PER_MSEC);
}

void nl_watch_for_spins(void)
{
	struct __kernel_old_itimerval timer;

	if (likely(watch.armed) || !nl_identity.spin_limit)
		return;
	timer.it_value = timer.it_interval = ns_to_kernel_old_timeval(look_interval());
	nl_host(setitimer, ITIMER_PROF, &timer);
	watch.armed = true;
}

/* A new host process inherits the flag but not the timer. */
void nl_reset_spin_watch(void)
{
	watch = (typeof(watch)){};
}

static bool has_timer(struct task_struct *task)
{
	struct signal_struct *signal = task->signal;

	return hrtimer_active(&signal->real_timer) || !hlist_empty(&signal->posix_timers) ||
	       signal->it[CPUCLOCK_PROF].expires || signal->it[CPUCLOCK_VIRT].expires ||
	       task_rlimit(task, RLIMIT_CPU) != RLIM_INFINITY;
}

/* Input or output that would raise SIGIO, or complete into a ring, while the thread runs. */
static bool awaits_io(struct task_struct *task)
{
	struct io_uring_task *ring = task->io_uring;
	struct fdtable *table = task->files ? rcu_dereference_raw(task->files->fdt) : NULL;
	unsigned int fd;

	for (fd = 0; table && fd < table->max_fds; fd++) {
		struct file *file = files_lookup_fd_raw(task->files, fd);

		if (file && file->f_flags & FASYNC)
			return true;
	}
	return ring && percpu_counter_sum(&ring->inflight) > ring->cached_refs;
}

/* Only another process ends a wait on a pipe, and that one is asked in its turn. */
static bool is_pipe(struct task_struct *task, unsigned int fd)
{
	struct file *file = task->files ? files_lookup_fd_raw(task->files, fd) : NULL;

	return file && S_ISFIFO(file_inode(file)->i_mode);
}

/* Whether a thread will run again with no help from the one that spins. */
static bool may_wake(struct task_struct *task)
{
	unsigned long *args = nl_regs(task);

	if (task_is_runnable(task) || READ_ONCE(task->__state) & TASK_UNINTERRUPTIBLE)
		return true;
	switch (PT_REGS_SYSCALL_NR(task_pt_regs(task))) {
	case __NR_wait4:
	case __NR_waitid:
	case __NR_pause:
	case __NR_rt_sigsuspend:
		return false;
	case __NR_futex:
		return args[HOST_R10];
	case __NR_read:
	case __NR_readv:
		return !is_pipe(task, args[HOST_DI]);
	}
	/* A sleep, or a wait that a frame may end. */
	return true;
}

static bool could_be_interrupted(void)
{
	struct task_struct *process, *task;

	if (current->thread.stoppable || signal_pending(current))
		return true;
	/* Even in real time the run would be over by now. */
	if (nl_clock.now + watch.length >= nl_identity.until)
		return true;
	for_each_process_thread(process, task) {
		if (task->flags & PF_KTHREAD || task->exit_state || is_global_init(task))
			continue;
		if (has_timer(task) || awaits_io(task) || (task != current && may_wake(task)))
			return true;
	}
	return false;
}

/* Called at each look that finds user code running. It changes nothing in RAM. */
bool nl_is_spinning(void)
{
	u64 time = nl_cpu_time();

	if (watch.burst != nl_bursts) {
		watch.burst = nl_bursts;
		watch.since = time;
	}
	watch.length = time - watch.since;
	if (current->thread.cuts)
		return true;
	return watch.length >= nl_identity.spin_limit && could_be_interrupted();
}

static void report_cut(void)
{
	struct nl_cut cut = { .session = pid_nr(task_session(current)), .pid = current->tgid };

	get_task_comm(cut.comm, current);
	memcpy(nl_emit(NL_CUT, 0, sizeof(cut)), &cut, sizeof(cut));
}

void nl_cut_spin(void)
{
	unsigned int cuts = current->thread.cuts++;
	u64 skip = min(FIRST_SKIP << min(cuts, 30U), MOST_SKIP_RATIO * look_interval());

	if (!cuts)
		report_cut();
	nl_bursts++;
	if (nl_identity.speed)
		skip = nl_take_burst(NL_END_CUT);
	else if (nl_clock.now + watch.length >= nl_identity.until)
		skip = watch.length;

	/* The thread could have been anywhere in the loop, so a signal need not wait. */
	while (skip && !signal_pending(current)) {
		skip = nl_spend(skip, true);
		if (need_resched())
			schedule();
	}
}
