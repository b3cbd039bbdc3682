/* System calls, above all at sites so busy that the machine layer has patched them. */
#include <asm/prctl.h>
#include <elf.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>

#include "cases.h"

/* A patch replaces the instruction before the call if it knows it, or else the one after. */
#ifdef PATCH_AFTER
#define LOAD_NUMBER "lea 110, %eax"
#else
#define LOAD_NUMBER "mov $110, %eax"
#endif

/* The shape of a C library's wrapper. `after_call` is also a way in. */
long parent_id(void), skip_call(void);
extern const char after_call[], parent_id_end[];
asm(".text\n .balign 64\n .skip 16\n"
    "parent_id: " LOAD_NUMBER "\n syscall\n"
    "after_call: cmp $-4096, %rax\n ret\n"
    "parent_id_end:\n"
    "skip_call: mov $77, %eax\n jmp after_call\n");

static volatile int handled;
static int ends[2];

#ifdef THREADED
static void *idle(void *unused)
{
	return unused;
}
#endif

static void heat(void)
{
	char byte;

#ifdef THREADED
	/* Only then are the sites of a program at a fixed address patched. */
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, idle, NULL) && !pthread_join(thread, NULL));
#endif
	CHECK(!pipe(ends));
	for (int i = 0; i < HOT; i++) {
		CHECK(parent_id() == getppid());
		CHECK(write(ends[1], "x", 1) == 1 && read(ends[0], &byte, 1) == 1);
	}
}

static void write_at_last(int signal, siginfo_t *info, void *context)
{
	if (++handled % 5 == 0)
		CHECK(write(ends[1], "y", 1) == 1);
}

CASE(an_interrupted_call_restarts)
{
	char byte;

	heat();
	handle(SIGALRM, write_at_last, SA_RESTART);
	alarm_every(1000);
	for (int i = 1; i <= 20; i++)
		CHECK(read(ends[0], &byte, 1) == 1 && byte == 'y' && handled >= 5 * i);
	alarm_every(0);
}

CASE(an_interrupted_call_fails_without_sa_restart)
{
	char byte;

	heat();
	handle(SIGALRM, write_at_last, 0);
	alarm_every(10000);
	CHECK(read(ends[0], &byte, 1) == -1 && errno == EINTR && handled == 1);
	alarm_every(0);
}

CASE(a_stopped_sleep_goes_on_for_the_time_left)
{
	pid_t child = fork();

	if (!child) {
		int64_t start, slept;

		for (int i = 0; i < HOT; i++)
			usleep(1);
		start = nanoseconds(CLOCK_MONOTONIC);
		CHECK(!usleep(900000));
		slept = nanoseconds(CLOCK_MONOTONIC) - start;
		_exit(slept < 900000000 || slept > 910000000);
	}
	for (int i = 0; i < 3; i++) {
		usleep(100000);
		CHECK(!kill(child, SIGSTOP) && WIFSTOPPED(status_of(child)) && !kill(child, SIGCONT));
	}
	CHECK(status_of(child) == 0);
}

CASE(a_call_changes_only_rax_rcx_and_r11)
{
	for (long i = 0; i < HOT; i++) {
		register long r8 asm("r8") = i + 4, r9 asm("r9") = i + 5, r10 asm("r10") = i + 6;
		long di = i + 1, si = i + 2, dx = i + 3, cx, next, result;
		char carry;

		asm volatile("stc\n mov $110, %%eax\n syscall\n 1: setc %[carry]\n lea 1b(%%rip), %[next]"
			     : "=&a"(result), "=&c"(cx), "+D"(di), "+S"(si), "+d"(dx), "+r"(r8), "+r"(r9),
			       "+r"(r10), [carry] "=r"(carry), [next] "=r"(next)
			     :
			     : "r11", "cc");
		CHECK(di == i + 1 && si == i + 2 && dx == i + 3);
		CHECK(r8 == i + 4 && r9 == i + 5 && r10 == i + 6);
		CHECK(carry && cx == next && result == getppid());
	}
}

static void count(int signal, siginfo_t *info, void *context)
{
	handled++;
}

CASE(a_hot_rdtsc_changes_only_rax_and_rdx_and_lets_signals_in)
{
	uint64_t last = 0;

	handle(SIGALRM, count, 0);
	alarm_every(100);
	for (long i = 0; handled < 20; i++) {
		register long r11 asm("r11") = i + 1;
		uint64_t cx = i, low, high, copy;
		char carry;

		asm volatile(".balign 32\n .skip 9, 0x90\n stc\n rdtsc\n mov %%rax, %%rsi\n setc %[carry]"
			     : "=&a"(low), "=&d"(high), "=&S"(copy), "+c"(cx), "+r"(r11), [carry] "=r"(carry)
			     :
			     : "cc");
		CHECK(r11 == i + 1 && cx == i && carry && copy == low && !(low >> 32));
		CHECK((high << 32 | low) > last);
		last = high << 32 | low;
	}
	alarm_every(0);
}

CASE(a_jump_may_land_just_after_a_hot_call)
{
	heat();
	CHECK(skip_call() == 77);
}

CASE(the_kernel_reads_a_hot_site_as_in_the_file)
{
	char before[32], after[32];
	long size = parent_id_end - (char *)parent_id;

	memcpy(before, parent_id, size);
	heat();
	CHECK(pread(open("/proc/self/mem", O_RDONLY), after, size, (off_t)parent_id) == size);
	CHECK(!memcmp(before, after, size));
	CHECK(write(ends[1], parent_id, size) == size && read(ends[0], after, size) == size);
	CHECK(!memcmp(before, after, size));
}

/* A copy made once the site is patched would not work: docs/kernel.md lists that limit. */
CASE(a_site_copied_while_cold_runs_elsewhere)
{
	char *copy = map_pages(1, RW | PROT_EXEC, MAP_PRIVATE);

	memcpy(copy, parent_id, parent_id_end - (char *)parent_id);
	heat();
	for (int i = 0; i < HOT; i++)
		CHECK(((long (*)(void))copy)() == getppid());
}

CASE(a_hot_site_works_in_a_child)
{
	heat();
	for (int i = 0; i < 20; i++) {
		pid_t self = getpid(), child = fork();

		if (!child)
			_exit(parent_id() != self);
		CHECK(status_of(child) == 0);
	}
}

CASE(bad_calls_get_errors)
{
	/* Unmapped, the top of the address space, the kernel's half, and no address at all. */
	long places[] = { 8, 0x7ffffffff000, -4096, 0x1234567812345678 };

	heat();
	CHECK(syscall(9999) == -1 && errno == ENOSYS && syscall(-5) == -1 && errno == ENOSYS);
	for (int i = 0; i < 4; i++) {
		CHECK(syscall(SYS_write, ends[1], places[i], 1) == -1 && errno == EFAULT);
		CHECK(syscall(SYS_open, places[i], O_RDONLY) == -1 && errno == EFAULT);
		CHECK(syscall(SYS_uname, places[i]) == -1 && errno == EFAULT);
	}
}

CASE(fast_and_slow_clock_reads_agree)
{
	clockid_t clocks[] = { CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME,
			       CLOCK_TAI, CLOCK_MONOTONIC_COARSE, CLOCK_PROCESS_CPUTIME_ID };

	for (int i = 0; i < 7 * HOT; i++) {
		int64_t before = nanoseconds(clocks[i % 7]), between;
		struct timespec slow;

		CHECK(!syscall(SYS_clock_gettime, clocks[i % 7], &slow));
		between = slow.tv_sec * 1000000000L + slow.tv_nsec;
		CHECK(before <= between && between <= nanoseconds(clocks[i % 7]));
		usleep(i);
	}
}

static void filter_getppid(unsigned verdict)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, verdict),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { 4, code };

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

static void answer_instead(int signal, siginfo_t *info, void *context)
{
	CHECK(info->si_syscall == SYS_getppid && info->si_call_addr == after_call);
	CHECK(((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] == SYS_getppid);
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = 1234;
}

CASE(seccomp_refuses_traps_and_kills_at_a_hot_site)
{
	pid_t child;

	heat();
	filter_getppid(SECCOMP_RET_ERRNO | EXDEV);
	CHECK(parent_id() == -EXDEV);
	handle(SIGSYS, answer_instead, 0);
	filter_getppid(SECCOMP_RET_TRAP);
	CHECK(parent_id() == 1234);
	if (!(child = fork())) {
		filter_getppid(SECCOMP_RET_KILL_PROCESS);
		_exit(parent_id());
	}
	CHECK(WTERMSIG(status_of(child)) == SIGSYS);
}

/* A stopped child that will exit with what one more call at the hot site gives. */
static pid_t tracee(void)
{
	pid_t child = fork();

	if (!child) {
		heat();
		CHECK(!ptrace(PTRACE_TRACEME, 0, 0, 0));
		kill(getpid(), SIGSTOP);
		_exit(parent_id());
	}
	CHECK(WSTOPSIG(status_of(child)) == SIGSTOP);
	return child;
}

static struct user_regs_struct resume(pid_t child, int how)
{
	struct user_regs_struct regs;

	CHECK(!ptrace(how, child, 0, 0) && WSTOPSIG(status_of(child)) == SIGTRAP);
	CHECK(!ptrace(PTRACE_GETREGS, child, 0, &regs));
	return regs;
}

CASE(a_tracer_sees_a_hot_call_and_changes_its_result)
{
	pid_t child = tracee();
	struct user_regs_struct regs = resume(child, PTRACE_SYSCALL);

	CHECK(regs.orig_rax == SYS_getppid && regs.rip == (uintptr_t)after_call);
	regs = resume(child, PTRACE_SYSCALL);
	CHECK(regs.rax == (unsigned)getpid());
	regs.rax = 42;
	CHECK(!ptrace(PTRACE_SETREGS, child, 0, &regs) && !ptrace(PTRACE_CONT, child, 0, 0));
	CHECK(WEXITSTATUS(status_of(child)) == 42);
}

CASE(a_debugger_breaks_at_a_hot_site_and_steps_through_it)
{
	pid_t child = tracee();
	long word = ptrace(PTRACE_PEEKTEXT, child, parent_id, 0);
	struct user_regs_struct regs;

	CHECK(!ptrace(PTRACE_POKETEXT, child, parent_id, (word & ~0xffL) | 0xcc));
	regs = resume(child, PTRACE_CONT);
	CHECK(--regs.rip == (uintptr_t)parent_id);
	CHECK(!ptrace(PTRACE_POKETEXT, child, parent_id, word) && !ptrace(PTRACE_SETREGS, child, 0, &regs));
	CHECK(resume(child, PTRACE_SINGLESTEP).rip == (uintptr_t)after_call - 2);
	regs = resume(child, PTRACE_SINGLESTEP);
	CHECK(regs.rip == (uintptr_t)after_call && regs.rax == (unsigned)getpid());
	CHECK(!ptrace(PTRACE_DETACH, child, 0, 0) && WEXITSTATUS(status_of(child)) == (getpid() & 255));
}

CASE(a_debugger_can_clear_a_flag)
{
	pid_t child = tracee();
	long at = offsetof(struct user, regs.eflags), flags = ptrace(PTRACE_PEEKUSER, child, at, 0);

	CHECK(!ptrace(PTRACE_POKEUSER, child, at, flags | 1));
	CHECK(!ptrace(PTRACE_POKEUSER, child, at, flags & ~1));
	CHECK(ptrace(PTRACE_PEEKUSER, child, at, 0) == (flags & ~1));
}

CASE(a_debugger_is_refused_what_cannot_work)
{
	pid_t child = tracee();
	long first = offsetof(struct user, u_debugreg);

	CHECK(ptrace(PTRACE_PEEKUSER, child, 4, 0) == -1 && errno == EIO);
	CHECK(!ptrace(PTRACE_POKEUSER, child, first + 8, PAGE));
	CHECK(ptrace(PTRACE_PEEKUSER, child, first + 8, 0) == PAGE);
	CHECK(ptrace(PTRACE_POKEUSER, child, first + 7 * 8, 1) == -1 && errno == EOPNOTSUPP);
}

CASE(a_debugger_reads_the_thread_pointer_of_its_tracee)
{
	pid_t child = tracee();
	long base;

	CHECK(!ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.fs_base), PAGE));
	CHECK(!ptrace(PTRACE_ARCH_PRCTL, child, &base, ARCH_GET_FS) && base == PAGE);
}

/* As gdb does for `print sqrt(2.0)`. */
CASE(a_debugger_can_move_the_stack_and_pass_a_vector)
{
	pid_t child = tracee();
	struct user_regs_struct regs = resume(child, PTRACE_SINGLESTEP);
	struct user_fpregs_struct vectors;
	uint64_t whole[512];
	struct iovec all = { whole, sizeof(whole) };

	CHECK(!ptrace(PTRACE_GETFPREGS, child, 0, &vectors));
	vectors.xmm_space[28] = 77;
	regs.rsp -= 256;
	regs.rip = (uintptr_t)skip_call;
	CHECK(!ptrace(PTRACE_SETFPREGS, child, 0, &vectors) && !ptrace(PTRACE_SETREGS, child, 0, &regs));
	resume(child, PTRACE_SINGLESTEP);
	CHECK(!ptrace(PTRACE_GETFPREGS, child, 0, &vectors) && vectors.xmm_space[28] == 77);
	/* This word tells a debugger which registers there are. */
	CHECK(!ptrace(PTRACE_GETREGSET, child, NT_X86_XSTATE, &all) && (whole[58] & 3) == 3);
}
