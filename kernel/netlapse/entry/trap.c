// SPDX-License-Identifier: GPL-2.0
/* Host signals, which are this machine's exceptions. */
#include <linux/prctl.h>
#include <linux/sched/debug.h>
#include <linux/sched/signal.h>
#include <uapi/linux/audit.h>
#include <uapi/linux/filter.h>
#include <uapi/linux/seccomp.h>
#include <asm/sections.h>
#include <asm/sigcontext.h>
#include <asm/ucontext.h>

#include "../machine.h"
#include "../memory/warm.h"

#define TRAP_PAGE_FAULT	14
#define PUSHF		0x9c

extern char nl_code_end[];

/* Four frames deep at most, each of up to 11 KiB on processors with matrix registers. */
static char signal_stack[SZ_64K] __aligned(64) __seat_state;

static struct {
	int signal, code;
	unsigned int arch;
	void __user *address;
	struct faultinfo fault;
	bool in_stub;
	enum nl_site owed;
} caught __seat_state;

static u64 probe_time __seat_state;
static bool probing __seat_state;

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
	if (signal == SIGSEGV && nl_refill_vmalloc(context->cr2, context->err))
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
	if (nl_is_call_stub(context->ip))
		regs[HOST_IP] = nl_stub_origin(context->ip);
	else if (nl_is_site_stub(context->ip))
		caught.owed = nl_leave_site_stub(regs);
	caught.in_stub = regs[HOST_IP] != context->ip;
	if (caught.signal != SIGSEGV && caught.address == (void __user *)context->ip)
		caught.address = (void __user *)regs[HOST_IP];
	regs[HOST_EFLAGS] &= ~(X86_EFLAGS_RF | X86_EFLAGS_TF);
	nl_fpu_adopt((void *)context->fpstate);
}

static enum nl_place place_of(unsigned long ip)
{
	if (!nl_in_user || (ip >= (unsigned long)_text && ip < (unsigned long)nl_code_end))
		return NL_IN_KERNEL;
	return nl_is_call_stub(ip) || nl_is_site_stub(ip) ? NL_IN_STUB : NL_IN_PROGRAM;
}

static bool step_is_whole(unsigned long ip)
{
	return nl_is_call_stub(ip) ? nl_call_step_is_whole(ip) : nl_site_step_is_whole(ip);
}

/* Deals with what it can in place. Gives the signal that the kernel has to take, or 0. */
static int sift(int signal, int code, struct sigcontext *context)
{
	enum nl_place place = place_of(context->ip);
	bool is_step = signal == SIGTRAP && code == TRAP_TRACE;

	if (signal == SIGPROF)
		return nl_look(context, code != SI_TIMER, place) ? SIGPROF : 0;
	if (unlikely(nl_is_probing()) && (is_step || place != NL_IN_KERNEL)) {
		if (nl_continue_probe(context, is_step && place == NL_IN_PROGRAM))
			return SIGPROF;
		return is_step ? 0 : signal;
	}
	if (place != NL_IN_KERNEL)
		return is_step && place == NL_IN_STUB && !step_is_whole(context->ip) ? 0 : signal;

	/* A program being stepped has jumped to one of the ways in. */
	if (is_step && nl_in_user)
		context->flags &= ~X86_EFLAGS_TF;
	else
		in_kernel(signal, context);
	return 0;
}

/* Comes first, and touches no RAM. */
static bool is_of_guarded_ram(const struct sigcontext *context)
{
	if (unlikely(nl_tracing) && nl_trace_fault(context->cr2, context->ip))
		return true;
	return unlikely(nl_write_epoch) && context->err & NL_FAULT_WRITE && nl_open_ram(context->cr2);
}

static void on_signal(int signal, siginfo_t *info, struct ucontext *frame)
{
	struct sigcontext *context = &frame->uc_mcontext;

	/* Sent by somebody, so not ours to explain. */
	if (info->si_code <= 0 && (signal != SIGPROF || info->si_code != SI_TIMER)) {
		if (signal != SIGPROF)
			nl_host(exit_group, 128 + signal);
		return;
	}
	if (signal == SIGSEGV && context->trapno == TRAP_PAGE_FAULT && is_of_guarded_ram(context))
		return;
	/* A look would end the trace, perhaps in the midst of one of its faults. */
	if (unlikely(nl_tracing) && signal == SIGPROF && place_of(context->ip) == NL_IN_KERNEL)
		return;
	signal = sift(signal, info->si_code, context);
	if (!signal)
		return;

	nl_enter_kernel(true);
	caught = (typeof(caught)){
		.signal = signal,
		.code = info->si_code,
		.arch = info->si_arch,
		.address = info->si_addr,
		.fault = { context->err, context->cr2, context->trapno },
		.owed = NL_ORDINARY,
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
	if (signal != SIGTRAP)
		nl_note_fault();
}

/* False if the step is for the program or its debugger to know of. */
static bool take_step(enum nl_site owed)
{
	u16 __user *flags = (u16 __user *)nl_regs(current)[HOST_SP];
	bool is_ours = nl_thread(current)->steps;
	u16 pushed;

	if (is_ours && *(u8 *)nl_user_ip == PUSHF && !get_user(pushed, flags))
		put_user(pushed & ~X86_EFLAGS_TF, flags);
	if (owed != NL_ORDINARY)
		nl_count_site(owed);
	nl_stepped();
	return is_ours && !test_thread_flag(TIF_SINGLESTEP);
}

/* A jump into a patch, a marked site, or an instruction that we answer. */
static bool is_our_trap(unsigned long ip, bool is_invalid)
{
	return nl_resume_address(ip) != ip || nl_site_trapped(ip, is_invalid) || nl_emulate() ||
	       nl_mend_copy(ip);
}

/* On the thread's kernel stack. Once anything sleeps, `caught` is another thread's. */
void nl_handle_signal(void)
{
	unsigned long *regs = nl_regs(current);
	typeof(caught) trap = caught;
	bool is_done = true;

	if (trap.signal == SIGSYS) {
		if (trap.arch == AUDIT_ARCH_X86_64) {
			if (trap.code == SYS_USER_DISPATCH)
				nl_note_call_site(regs[HOST_IP]);
			regs[HOST_ORIG_AX] = regs[HOST_AX];
		}
		nl_system_call();
	} else if (trap.signal == SIGPROF) {
		nl_act_on_look();
	} else if (trap.signal == SIGSEGV && trap.fault.trap_no == TRAP_PAGE_FAULT) {
		nl_user_fault(trap.fault.cr2, trap.fault.error_code);
	} else if (trap.signal == SIGTRAP) {
		is_done = trap.code == TRAP_TRACE && take_step(trap.owed);
	} else {
		/* What a stub holds is the program's own, and so is any trap that it raises. */
		is_done = (trap.signal == SIGILL || trap.signal == SIGSEGV) && !trap.in_stub &&
			  is_our_trap(regs[HOST_IP], trap.signal == SIGILL);
	}
	if (!is_done)
		pass_on(trap.signal, trap.code, trap.address, trap.fault);
	nl_leave_kernel();
}

/*
 * The host answers calls to the legacy vsyscall page itself, past syscall user
 * dispatch, unless a filter turns them into signals. The kernel makes none of
 * these calls. Host processes inherit the filter.
 */
void nl_catch_vsyscalls(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_gettimeofday, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_time, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_getcpu, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
	};
	struct sock_fprog filter = { ARRAY_SIZE(steps), steps };

	if (nl_host(prctl, PR_SET_NO_NEW_PRIVS, 1) ||
	    nl_host(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter))
		nl_die("this machine's kernel refuses a seccomp filter");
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
