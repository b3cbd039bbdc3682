// SPDX-License-Identifier: GPL-2.0
/*
 * Loops that pass no counted site and cannot be proven to wait. They stop virtual
 * time, and cannot be told from a computation, so one is cut only when it has run
 * for `spin_limit` and something could act on it. Where depends on the host.
 */
#include <linux/fdtable.h>
#include <linux/hrtimer.h>
#include <linux/io_uring_types.h>
#include <linux/sched/cputime.h>
#include <linux/sched/signal.h>
#include <linux/time.h>

#include "../machine.h"

#define FIRST_SKIP	(4 * NSEC_PER_MSEC)

/* The CPU time since a thread last entered by itself, or virtual time last got anywhere. */
static struct {
	bool known;
	unsigned long burst;
	u64 now, since, last_tick;
	u64 length;		/* the share of the thread that the last tick found */
} stretch __seat_state;

/* By thread. Those that take turns at their sites each have `spin_limit` to themselves. */
static struct share {
	u64 since, length;
} shares[1024] __seat_roomy;

void nl_reset_stretch(void)
{
	stretch.known = false;
}

u64 nl_stretch(void)
{
	return stretch.length;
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

	if (task_is_runnable(task) || READ_ONCE(task->__state) & TASK_UNINTERRUPTIBLE ||
	    nl_thread(task)->stalled)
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
	if (nl_clock.now + stretch.last_tick - stretch.since >= nl_identity.until)
		return true;
	for_each_process_thread(process, task) {
		if (task->flags & PF_KTHREAD || task->exit_state || is_global_init(task))
			continue;
		if (has_timer(task) || awaits_io(task) || (task != current && may_wake(task)))
			return true;
	}
	return false;
}

/* Called at each tick that finds user code running, with the CPU time. */
bool nl_must_cut(u64 time)
{
	struct share *share = &shares[current->pid % ARRAY_SIZE(shares)];

	/* Sites that are few and far between move time too little to end a wait. */
	if (!stretch.known || stretch.burst != nl_bursts ||
	    nl_clock.now - stretch.now > (time - stretch.since) / NL_STANDSTILL_RATIO)
		stretch = (typeof(stretch)){ true, nl_bursts, nl_clock.now, time, time };
	if (share->since != stretch.since)
		*share = (struct share){ stretch.since };
	share->length += time - xchg(&stretch.last_tick, time);
	stretch.length = share->length;
	if (current->thread.cuts)
		return stretch.length;
	return stretch.length >= nl_identity.spin_limit && could_be_interrupted();
}

void nl_report_spin(enum nl_spin_kind kind, u64 length, const char *text, unsigned int size)
{
	struct nl_spin *spin = nl_emit(NL_SPIN, 0, sizeof(*spin) + size);

	*spin = (struct nl_spin){
		.session = pid_nr(task_session(current)),
		.kind = kind,
		.address = nl_regs(current)[HOST_IP],
		.length = length,
	};
	get_task_comm(spin->comm, current->group_leader);
	memcpy(spin + 1, text, size);
}

/* From the first cut on, virtual time keeps to the CPU time that the thread uses. */
void nl_cut_spin(void)
{
	u64 length = stretch.length, skip = length;
	char text[320];

	nl_bursts++;
	if (!current->thread.cuts++) {
		nl_report_spin(NL_SPIN_CUT, length, text,
			       nl_describe_address(nl_regs(current)[HOST_IP], text, sizeof(text)));
		if (nl_clock.now + length < nl_identity.until)
			skip = min_t(u64, length, FIRST_SKIP);
	}
	if (nl_identity.speed)
		skip = nl_take_burst(NL_END_CUT);
	nl_alert_waiters();

	/* The thread could have been anywhere in the loop, so a signal need not wait. */
	while (skip && !signal_pending(current)) {
		skip = nl_spend(skip, true);
		if (need_resched())
			schedule();
	}
}
