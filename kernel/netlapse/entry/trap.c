// SPDX-License-Identifier: GPL-2.0
/* Host signals, which are this machine's exceptions. */
#include <linux/prctl.h>
#include <linux/sched/debug.h>
#include <linux/sched/signal.h>
#include <uapi/linux/audit.h>
#include <asm/sections.h>
#include <asm/sigcontext.h>
#include <asm/ucontext.h>

#include "../machine.h"

#define TRAP_PAGE_FAULT 14

extern char nl_code_end[];

/* Two frames deep at most, each of up to 11 KiB on processors with matrix registers. */
static char signal_stack[SZ_32K] __aligned(64) __seat_state;

static struct {
	int signal, code;
	unsigned int arch;
	void __user *address;
	struct faultinfo fault;
} caught __seat_state;

static u64 probe_time __seat_state;
static bool probing __seat_state;

/* The spin watch has looked while the kernel was running. */
static bool look_missed __seat_state;

/* The CPU time from a fault to its handler, with that of one look at the clock. */
u64 nl_signal_cost(void)
{
	u64 before;
	char byte;

	probing = true;
	before = nl_cpu_time();
	nl_try_copy(&byte, (void *)NL_STUBS_AT + NL_STUBS_SIZE, 1);
	probing = false;
	return probe_time - before;
}

static void in_kernel(int signal, struct sigcontext *context)
{
	look_missed |= signal == SIGPROF;
	if (signal == SIGPROF || (signal == SIGSEGV && nl_refill_vmalloc(context->cr2)))
		return;
	if (signal == SIGSEGV && context->ip == (unsigned long)nl_try_copy_access) {
		if (probing)
			probe_time = nl_cpu_time();
		context->ip = (unsigned long)nl_try_copy_failed;
		return;
	}
	if (signal == SIGBUS)
		nl_die("the machine has no memory left for the guest");
	show_stack(current, (unsigned long *)context->sp, KERN_EMERG);
	panic("signal %d at %pS, address %lx", signal, (void *)context->ip,
	      (unsigned long)context->cr2);
}

static void save_registers(const struct sigcontext *context)
{
	unsigned long *regs = nl_regs(current);

	nl_take_registers(context);
	regs[HOST_IP] = nl_stub_origin(context->ip);
	regs[HOST_EFLAGS] &= ~X86_EFLAGS_RF;
	nl_fpu_adopt((void *)context->fpstate);
}

static bool runs_user_code(int signal, unsigned long ip)
{
	if (ip >= NL_STUBS_AT && ip < NL_STUBS_AT + NL_STUBS_SIZE)
		return signal != SIGPROF;
	return ip < (unsigned long)_text || ip >= (unsigned long)nl_code_end;
}

static void on_signal(int signal, siginfo_t *info, struct ucontext *frame)
{
	struct sigcontext *context = &frame->uc_mcontext;

	/* Sent by somebody, so not ours to explain. */
	if (info->si_code <= 0) {
		if (signal != SIGPROF)
			nl_host(exit_group, 128 + signal);
		return;
	}
	if (!runs_user_code(signal, context->ip) || !nl_in_user) {
		/* A program being stepped has jumped to the vDSO's way in. */
		if (signal == SIGTRAP && nl_in_user)
			context->flags &= ~X86_EFLAGS_TF;
		else
			in_kernel(signal, context);
		return;
	}
	if (signal == SIGPROF && !nl_is_spinning())
		return;

	nl_enter_kernel(true);
	caught = (typeof(caught)){
		.signal = signal,
		.code = info->si_code,
		.arch = info->si_arch,
		.address = info->si_addr,
		.fault = { context->err, context->cr2, context->trapno },
	};
	save_registers(context);
	nl_enter_from_signal();
}

static void pass_on(int signal, int code, void __user *address, struct faultinfo fault)
{
	current->thread.arch.faultinfo = fault;
	if (code == SI_KERNEL)
		force_sig(signal);
	else
		force_sig_fault(signal, code, address);
	nl_end_burst(NL_END_SIGNAL, NL_SYSCALL_NS);
}

/* On the thread's kernel stack. Once anything sleeps, `caught` is another thread's. */
void nl_handle_signal(void)
{
	unsigned long *regs = nl_regs(current);
	unsigned long burst = nl_bursts;
	typeof(caught) trap = caught;

	if (trap.signal == SIGSYS) {
		if (trap.arch == AUDIT_ARCH_X86_64) {
			nl_note_call_site(regs[HOST_IP]);
			regs[HOST_ORIG_AX] = regs[HOST_AX];
		}
		nl_system_call();
	} else if (trap.signal == SIGPROF) {
		nl_cut_spin();
	} else if (trap.signal == SIGSEGV && trap.fault.trap_no == TRAP_PAGE_FAULT) {
		nl_user_fault(trap.fault.cr2, trap.fault.error_code);
	} else if (trap.signal != SIGILL && trap.signal != SIGSEGV) {
		pass_on(trap.signal, trap.code, trap.address, trap.fault);
	} else if (nl_resume_address(regs[HOST_IP]) == regs[HOST_IP] && !nl_emulate()) {
		/* Neither a jump into a patched call site nor an instruction we trap. */
		pass_on(trap.signal, trap.code, trap.address, trap.fault);
	}
	/* A loop of traps that cost no virtual time is hardly ever found in its own code. */
	if (unlikely(look_missed)) {
		look_missed = false;
		if (burst == nl_bursts && nl_is_spinning())
			nl_cut_spin();
	}
	nl_leave_kernel();
}

/* Each host process does this for itself. */
void nl_catch_signals(void)
{
	static const int signals[] = { SIGSYS, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGPROF };
	stack_t stack = { .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) };
	struct sigaction action = {
		.sa_handler = (void *)on_signal,
		.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | SA_RESTORER,
		.sa_restorer = nl_signal_return,
	};
	sigset_t none = {};
	unsigned int i;

	nl_host(sigaltstack, &stack);
	for (i = 0; i < ARRAY_SIZE(signals); i++)
		nl_host(rt_sigaction, signals[i], &action, NULL, sizeof(sigset_t));
	nl_host(rt_sigprocmask, SIG_SETMASK, &none, NULL, sizeof(none));

	if (nl_host(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, _text,
		    nl_code_end - _text, NULL))
		nl_die("this machine's kernel lacks syscall user dispatch (Linux 5.11 has it)");
}
