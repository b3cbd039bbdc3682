// SPDX-License-Identifier: GPL-2.0
/* Signal handlers: their frames, laid out as on x86-64, and the calls that they interrupt. */
#include <linux/sched/signal.h>
#include <linux/syscalls.h>
#include <linux/uaccess.h>
#include <asm/sigcontext.h>
#include <asm/ucontext.h>

#include "../machine.h"

/* The vector registers lie above it. */
struct frame {
	void __user *restorer;
	struct ucontext context;
	siginfo_t info;
};

/* The registers at the start of a sigcontext, in order. */
static const u8 slots[] = {
	HOST_R8, HOST_R9, HOST_R10, HOST_R11, HOST_R12, HOST_R13, HOST_R14, HOST_R15, HOST_DI,
	HOST_SI, HOST_BP, HOST_BX, HOST_DX, HOST_AX, HOST_CX, HOST_SP, HOST_IP, HOST_EFLAGS,
};

void nl_copy_registers(unsigned long *regs, const struct sigcontext *context)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(slots); i++)
		regs[slots[i]] = ((const u64 *)context)[i];
}

void nl_take_registers(const struct sigcontext *context)
{
	unsigned long *regs = nl_regs(current);

	nl_copy_registers(regs, context);
	regs[HOST_ORIG_AX] = -1;
	PT_REGS_SYSCALL_NR(current_pt_regs()) = -1;
}

static void give_registers(struct sigcontext *context)
{
	const struct faultinfo *fault = &current->thread.arch.faultinfo;
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(slots); i++)
		((u64 *)context)[i] = nl_regs(current)[slots[i]];
	context->cs = NL_USER_CS;
	context->ss = NL_USER_SS;
	context->err = fault->error_code;
	context->trapno = fault->trap_no;
	context->cr2 = fault->cr2;
}

static bool enter_handler(struct ksignal *signal)
{
	const struct sigaction *action = &signal->ka.sa;
	unsigned long *regs = nl_regs(current), sp = regs[HOST_SP] - NL_RED_ZONE;
	unsigned long top = sigsp(sp, signal);
	unsigned long vectors = ALIGN_DOWN(top - host_fp_size - FP_XSTATE_MAGIC2_SIZE, 64);
	unsigned long bottom = ALIGN_DOWN(vectors - sizeof(struct frame), 16) - sizeof(long);
	struct frame __user *frame = (void __user *)bottom;
	struct ucontext context = {
		.uc_flags = UC_FP_XSTATE | UC_SIGCONTEXT_SS | UC_STRICT_RESTORE_SS,
		.uc_mcontext = { .oldmask = sigmask_to_save()->sig[0], .fpstate = vectors },
		.uc_sigmask = *sigmask_to_save(),
	};

	/* What lies below an alternate stack is not ours to write on. */
	if ((top != sp || on_sig_stack(regs[HOST_SP])) && !__on_sig_stack(bottom))
		return false;
	give_registers(&context.uc_mcontext);
	if (!(action->sa_flags & SA_RESTORER) || put_user(action->sa_restorer, &frame->restorer) ||
	    copy_to_user(&frame->context, &context, sizeof(context)) ||
	    __save_altstack(&frame->context.uc_stack, regs[HOST_SP]) ||
	    (action->sa_flags & SA_SIGINFO && copy_siginfo_to_user(&frame->info, &signal->info)) ||
	    !nl_fpu_to_frame((void __user *)vectors))
		return false;

	regs[HOST_SP] = bottom;
	regs[HOST_IP] = (unsigned long)action->sa_handler;
	regs[HOST_AX] = 0;
	regs[HOST_DI] = signal->sig;
	regs[HOST_SI] = (unsigned long)&frame->info;
	regs[HOST_DX] = (unsigned long)&frame->context;

	/* A handler starts clean, and its entry is no call to restart. */
	regs[HOST_EFLAGS] &= ~X86_EFLAGS_DF;
	nl_fpu_reset(current);
	PT_REGS_SYSCALL_NR(current_pt_regs()) = -1;
	return true;
}

/* An interrupted call starts again, or fails if the handler that is about to run says so. */
static void settle_call(const struct sigaction *handler)
{
	long number = PT_REGS_SYSCALL_NR(current_pt_regs());
	unsigned long *regs = nl_regs(current);
	bool again = !handler;

	if (number < 0)
		return;
	switch ((long)regs[HOST_AX]) {
	case -ERESTARTNOINTR:
		again = true;
		break;
	case -ERESTARTSYS:
		again = again || handler->sa_flags & SA_RESTART;
		break;
	case -ERESTART_RESTARTBLOCK:
		number = __NR_restart_syscall;
		break;
	case -ERESTARTNOHAND:
		break;
	default:
		return;
	}
	regs[HOST_AX] = again ? number : -EINTR;
	if (again)
		regs[HOST_IP] -= 2;
}

/* Acts on pending signals, up to the first that has a handler. */
void nl_deliver_signal(void)
{
	struct ksignal signal;
	bool stepping;

	nl_fpu_expose();
	if (!get_signal(&signal)) {
		settle_call(NULL);
		restore_saved_sigmask();
		return;
	}
	settle_call(&signal.ka.sa);
	stepping = test_and_clear_thread_flag(TIF_SINGLESTEP);
	signal_setup_done(!enter_handler(&signal), &signal, stepping);
}

SYSCALL_DEFINE0(rt_sigreturn)
{
	struct frame __user *frame = (void __user *)nl_regs(current)[HOST_SP] - sizeof(long);
	struct ucontext context;

	nl_thread(current)->faulted = (struct nl_faulted){};
	current->restart_block.fn = do_no_restart_syscall;
	if (copy_from_user(&context, &frame->context, sizeof(context)))
		goto bad;
	set_current_blocked(&context.uc_sigmask);
	if (restore_altstack(&frame->context.uc_stack))
		goto bad;
	nl_take_registers(&context.uc_mcontext);
	if (nl_fpu_from_frame((void __user *)context.uc_mcontext.fpstate))
		return nl_regs(current)[HOST_AX];
bad:
	force_sig(SIGSEGV);
	return 0;
}
