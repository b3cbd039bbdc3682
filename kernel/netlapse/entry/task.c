// SPDX-License-Identifier: GPL-2.0
/* Threads: making them and switching between them. */
#include <linux/mman.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/sched/task_stack.h>
#include <asm/switch_to.h>

#include "../machine.h"

/* Within reach of the call stubs, which a larger stack limit would put libraries out of. */
#define LARGEST_STACK_GAP SZ_1G

/* Hosts let only root map anything below this. */
#define LOWEST_MAPPING SZ_64K

static struct task_struct *previous;

struct task_struct *__switch_to(struct task_struct *from, struct task_struct *to)
{
	CLASS(nl_unmetered, meanwhile)();

	/* A debugger may write to the saved registers. The idle task reads none. */
	if (unlikely(from->ptrace))
		nl_fpu_release();
	else if (!is_idle_task(to) || from->flags & PF_EXITING)
		nl_fpu_save_for(to);
	previous = from;
	nl_running.task = to;
	nl_switch_stack(&from->thread.sp, to->thread.sp);
	return previous;
}

struct first_call {
	int (*function)(void *);
	void *argument;
};

static void begin(void *start)
{
	struct first_call *call = start;

	schedule_tail(previous);
	if (call->function)
		call->function(call->argument);
	nl_leave_kernel();
}

static void reset_registers(struct task_struct *task)
{
	struct uml_pt_regs *regs = &task_pt_regs(task)->regs;

	*regs = (struct uml_pt_regs){ .syscall = -1, .is_user = true };
	regs->gp[HOST_CS] = NL_USER_CS;
	regs->gp[HOST_SS] = NL_USER_SS;
	nl_fpu_reset(task);
}

int copy_thread(struct task_struct *task, const struct kernel_clone_args *args)
{
	struct first_call *call = task_stack_page(task) + THREAD_SIZE - sizeof(*call);

	nl_fpu_forget(task);
	*call = (struct first_call){ args->fn, args->fn_arg };
	task->thread.sp = nl_new_context(call, begin, call);
	task->thread.used = 0;
	task->thread.fresh_end = 0;
	nl_schedule_child(task, !args->fn && (args->flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM);
	if (args->fn) {
		reset_registers(task);
		return 0;
	}

	PT_REGS_AX(task_pt_regs(task)) = 0;
	if (args->stack)
		PT_REGS_SP(task_pt_regs(task)) = args->stack;
	return args->flags & CLONE_SETTLS ? arch_set_tls(task, args->tls) : 0;
}

int arch_dup_task_struct(struct task_struct *to, struct task_struct *from)
{
	nl_fpu_save();
	/* The first task has no room for vector registers. */
	memcpy(to, from, from == &init_task ? sizeof(init_task) : arch_task_struct_size);
	return 0;
}

void flush_thread(void)
{
	clear_thread_flag(NL_TIF_THREADED);
	clear_thread_flag(NL_TIF_SHARES);
	nl_fpu_forget(current);
	reset_registers(current);
}

void start_thread(struct pt_regs *regs, unsigned long ip, unsigned long sp)
{
	PT_REGS_IP(regs) = ip;
	PT_REGS_SP(regs) = sp;
	PT_REGS_SYSCALL_NR(regs) = regs->regs.gp[HOST_ORIG_AX] = __NR_execve;
	clear_thread_flag(TIF_SINGLESTEP);
}

void arch_pick_mmap_layout(struct mm_struct *mm, const struct rlimit *stack)
{
	unsigned long gap = clamp(stack->rlim_cur, SZ_128M, LARGEST_STACK_GAP);

	mm->mmap_base = PAGE_ALIGN(STACK_TOP - gap - SZ_16M);
	mm_flags_set(MMF_TOPDOWN, mm);
}

unsigned long arch_get_unmapped_area_topdown(struct file *file, unsigned long address,
					     unsigned long size, unsigned long offset,
					     unsigned long flags, vm_flags_t vm_flags)
{
	struct vm_unmapped_area_info low = { .length = size, .low_limit = SZ_1G, .high_limit = SZ_2G };

	if (flags & MAP_FIXED)
		return address < LOWEST_MAPPING ? -EPERM : address;
	if (address)
		address = max(address, LOWEST_MAPPING);
	address = generic_get_unmapped_area_topdown(file, address, size, offset, flags,
						    legacy_to_vma_flags(vm_flags));
	if (flags & MAP_32BIT && !IS_ERR_VALUE(address) && address + size > SZ_2G)
		return vm_unmapped_area(&low);
	return address;
}
