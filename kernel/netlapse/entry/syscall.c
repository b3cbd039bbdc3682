// SPDX-License-Identifier: GPL-2.0
/* System calls and clock reads, and the way back to user code. */
#include <linux/mman.h>
#include <linux/resume_user_mode.h>
#include <linux/sched/task_stack.h>
#include <linux/seccomp.h>
#include <linux/timekeeping.h>
#include <asm/syscall.h>

#include "../devices.h"
#include "../machine.h"

#define WATCHED (_TIF_SYSCALL_TRACE | _TIF_SECCOMP | _TIF_SINGLESTEP)

/* For entry.S. */
__visible unsigned long *nl_user_regs __seat_state;
__visible unsigned long nl_user_ip __seat_state;
__visible void *nl_kernel_stack __seat_state;
__visible struct { unsigned long ip, cs, flags, sp, ss; } nl_step_frame __seat_state;

bool nl_in_user __seat_state;

static void note_mapping(unsigned long number, const unsigned long *args)
{
	unsigned long start = args[HOST_AX];
	struct vm_area_struct *vma;

	nl_layout_changed(current->mm);
	if (number == __NR_brk || IS_ERR_VALUE(start))
		return;
	/* What it replaces is in the tree while it sleeps, so another thread may have kept a view. */
	if (number == __NR_mmap && args[HOST_R10] & MAP_FIXED)
		nl_withdraw(current->mm, start, start + PAGE_ALIGN(args[HOST_SI]), NL_KEEP_FITTING);
	if (number == __NR_mmap && !(args[HOST_R10] & MAP_SHARED))
		return;
	vma = vma_lookup(current->mm, start);
	if (vma && vma->vm_flags & VM_MAYSHARE && !nl_maps_host_file(vma))
		set_thread_flag(NL_TIF_SHARES);
}

/* A search aims its faults at these. */
static bool makes_data_last(unsigned long number)
{
	switch (number) {
	case __NR_pwrite64:
	case __NR_msync:
	case __NR_fsync ... __NR_ftruncate:
	case __NR_rename:
	case __NR_unlink:
	case __NR_unlinkat ... __NR_renameat:
	case __NR_renameat2:
		return true;
	}
	return false;
}

static void dispatch(struct pt_regs *regs)
{
	unsigned long number = PT_REGS_SYSCALL_NR(regs), *args = regs->regs.gp;

	if (number >= __NR_syscalls)
		return;
	/* It writes to the saved copy of registers that are still live. */
	if (number == __NR_arch_prctl)
		nl_fpu_release();
	if (unlikely(makes_data_last(number)))
		nl_note_file_call(number);
	if (unlikely(nl_identity.speed))
		nl_meter_start();
	args[HOST_AX] = sys_call_table[number](args[HOST_DI], args[HOST_SI], args[HOST_DX],
					       args[HOST_R10], args[HOST_R8], args[HOST_R9]);
	nl_meter_stop();
	nl_note_result(number, args[HOST_AX]);
	if (unlikely(makes_data_last(number)))
		nl_note_file_call(number | BIT(15));
	if (number == __NR_mmap || number == __NR_mremap || number == __NR_shmat || number == __NR_brk ||
	    number == __NR_io_setup)
		note_mapping(number, args);
}

/* The same to the last register, whether it came by signal or by a patched site. */
void nl_system_call(void)
{
	struct pt_regs *regs = current_pt_regs();
	unsigned long *saved = regs->regs.gp;
	int number = saved[HOST_ORIG_AX];

	nl_note_recent(saved[HOST_IP]);
	nl_note_recent(saved[HOST_SP]);
	saved[HOST_R11] = saved[HOST_EFLAGS];
	saved[HOST_AX] = -ENOSYS;
	PT_REGS_SYSCALL_NR(regs) = number;
	if (!nl_end_burst(number & 0xffff, NL_SYSCALL_NS))
		return;

	if (likely(!(read_thread_flags() & WATCHED)))
		dispatch(regs);
	else if (!syscall_trace_enter(regs) && seccomp_permit_syscall())
		dispatch(regs);
	if (unlikely(read_thread_flags() & WATCHED))
		syscall_trace_leave(regs);
}

__visible void nl_handle_call(void)
{
	nl_enter_kernel(false);
	nl_system_call();
	nl_leave_kernel();
}

/* Whether a clock read that only spends its time leaves all as the last way out of the kernel did. */
static __always_inline bool is_undisturbed(void)
{
	return !(read_thread_flags() & (_TIF_WORK_MASK | _TIF_SINGLESTEP | NL_COUNTED_FLAGS)) &&
	       !(nl_seat_counts | nl_wants_look | nl_schedule.random) && !nl_schedule.waiting &&
	       !nl_counters.owner && !nl_identity.speed;
}

/* The vDSO passes the clock in eax, and gets seconds in rax and nanoseconds in rdx. */
__visible void nl_handle_clock(void)
{
	unsigned long *saved = nl_regs(current);
	struct timespec64 time;
	bool is_quiet;

	nl_enter_kernel(false);
	PT_REGS_SYSCALL_NR(current_pt_regs()) = -1;
	is_quiet = is_undisturbed() && nl_spend_quietly(NL_CLOCK_READ_NS);
	if (likely(is_quiet))
		nl_count_burst(NL_END_CLOCK);
	else
		nl_end_burst(NL_END_CLOCK, NL_CLOCK_READ_NS);
	switch ((int)saved[HOST_AX]) {
	case CLOCK_REALTIME:
		ktime_get_real_ts64(&time);
		break;
	case CLOCK_REALTIME_COARSE:
		ktime_get_coarse_real_ts64(&time);
		break;
	case CLOCK_MONOTONIC_COARSE:
		ktime_get_coarse_ts64(&time);
		break;
	case CLOCK_MONOTONIC_RAW:
		ktime_get_raw_ts64(&time);
		break;
	default:
		ktime_get_ts64(&time);
	}
	saved[HOST_AX] = time.tv_sec;
	saved[HOST_DX] = time.tv_nsec;
	/* A look may have come meanwhile. */
	if (unlikely(!is_quiet || READ_ONCE(nl_wants_look) || saved[HOST_IP] >= TASK_SIZE))
		return nl_leave_kernel();
	saved[HOST_EFLAGS] = (saved[HOST_EFLAGS] & NL_USER_FLAGS) | X86_EFLAGS_IF | X86_EFLAGS_FIXED;
	nl_user_ip = nl_resume_address(saved[HOST_IP]);
	nl_in_user = true;
}

static void do_pending_work(struct pt_regs *regs)
{
	unsigned long flags;

	while ((flags = read_thread_flags()) & _TIF_WORK_MASK) {
		if (flags & _TIF_NEED_RESCHED)
			schedule();
		if (flags & (_TIF_SIGPENDING | _TIF_NOTIFY_SIGNAL))
			nl_deliver_signal();
		if (flags & _TIF_NOTIFY_RESUME)
			resume_user_mode_work(regs);
	}
}

/* A thread that is not counted may run in a seat that counts, and never runs out. */
static void load_counters(struct task_struct *task)
{
	nl_counters.owner = nl_is_counted() ? nl_thread(task) : NULL;
	if (nl_counters.owner)
		memcpy(nl_counters.left, nl_counters.owner->left, sizeof(nl_counters.left));
	else
		memset(nl_counters.left, 0x7f, sizeof(nl_counters.left));
	nl_bare_instruction(nl_thread(task)->faulted.ip, nl_thread(task)->faulted.size);
	if (PT_REGS_SYSCALL_NR(task_pt_regs(task)) < 0)
		nl_user_ip = nl_site_resume_address(nl_user_ip);
}

static void take_one_step(unsigned long *saved)
{
	unsigned long stub = test_thread_flag(TIF_SINGLESTEP) ? 0 : nl_prepare_step(saved[HOST_IP]);

	if (stub) {
		nl_user_ip = stub;
		return;
	}
	saved[HOST_EFLAGS] |= X86_EFLAGS_TF;
	nl_step_frame = (typeof(nl_step_frame)){
		nl_user_ip, NL_USER_CS, saved[HOST_EFLAGS], saved[HOST_SP], NL_USER_SS,
	};
}

static __always_inline bool is_scheduled(void)
{
	return nl_is_counted() || nl_schedule.random;
}

/*
 * An event may change the schedule while the thread sleeps here. It must not be left for the next
 * entry, which may be a fault that only this host process takes.
 */
static void finish_work(struct pt_regs *regs)
{
	for (;;) {
		if (is_scheduled() && nl_follow_schedule())
			continue;
		if (!(read_thread_flags() & _TIF_WORK_MASK))
			return;
		do_pending_work(regs);
	}
}

void nl_leave_kernel(void)
{
	struct task_struct *task = current;
	unsigned long *saved = nl_regs(task);

	if (unlikely(nl_wants_look))
		nl_look_on_exit();
	if (unlikely(read_thread_flags() & (_TIF_WORK_MASK | NL_COUNTED_FLAGS) || nl_schedule.random))
		finish_work(task_pt_regs(task));

	/* From here on nothing sleeps, and nothing that the guest can see changes. */
	nl_take_seat(task->mm);
	if (unlikely(task->thread.fresh_end))
		nl_map_fresh();
	nl_fpu_load();

	saved[HOST_EFLAGS] = (saved[HOST_EFLAGS] & NL_USER_FLAGS) | X86_EFLAGS_IF | X86_EFLAGS_FIXED;
	nl_user_regs = saved;
	nl_kernel_stack = task_stack_page(task) + THREAD_SIZE;
	/* A wild address faults at page zero, rather than in our own jump. */
	nl_user_ip = saved[HOST_IP] < TASK_SIZE ? nl_resume_address(saved[HOST_IP]) : 0;
	if (unlikely(nl_seat_counts || nl_counters.owner))
		load_counters(task);
	if (unlikely(test_thread_flag(TIF_SINGLESTEP) || (is_scheduled() && nl_thread(task)->steps)))
		take_one_step(saved);
	if (unlikely(nl_wants_look))
		nl_look_soon();
	if (unlikely(nl_identity.speed))
		nl_burst_resume();
	nl_in_user = true;
}
