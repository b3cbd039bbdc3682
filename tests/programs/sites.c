/* Atomic instructions and pauses are patched in a process with threads, which must not show. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <ucontext.h>

#include "cases.h"

#define RWX (RW | PROT_EXEC)
#define GIB (1L << 30)
/* Enough for a thread's budget to run out many times. */
#define OFTEN 20000

long shared;
long every_form(long *at), into_covered(long *at, long skips), loop_after(long *at, long turns);
extern char forms_end[], fault_in_site[], fault_after_site[];
long faults(long *site, long *after), straddling(long *at, long value);

asm(".text\n"
    /* Gives a sum of all that the instructions leave in registers and flags. */
    "every_form: .cfi_startproc\n"
    "	mov $3, %ecx; mov $5, %r11d; mov $7, %edx; xor %eax, %eax; stc\n"
    "	xchg %edx, (%rdi); xchg %ecx, (%rdi); pause; pause; adc %rcx, %rdx\n"
    "	lock cmpxchg %edx, (%rdi); sete %al; add %rax, %rdx\n"
    "	lock xadd %ecx, (%rdi); jne 1f; inc %rdx\n"
    "1:	stc; lock incl (%rdi); adc %r11, %rdx\n"
    "	lock addq $9, shared(%rip); xchg %rcx, shared(%rip); add %rcx, %rdx\n"
    "	lock btsl $4, (%rdi); pushf; pop %rax; and $0x101, %eax; add %rdx, %rax\n"
    "	xchg %cl, (%rdi); ret\n"
    "forms_end: .cfi_endproc; .p2align 4\n"

    "into_covered: .cfi_startproc\n"
    "	xor %eax, %eax; test %rsi, %rsi; jnz 1f; lock incl (%rdi)\n"
    "1:	inc %eax; ret; .cfi_endproc\n"

    "loop_after: .cfi_startproc\n"
    "	xor %eax, %eax; xchg %eax, (%rdi)\n"
    "1:	inc %eax; dec %rsi; jnz 1b; ret; .cfi_endproc\n"

    "faults: .cfi_startproc\n"
    "	mov $11, %ecx; mov $12, %eax\n"
    "fault_in_site: lock incl (%rdi)\n"
    "fault_after_site: add (%rsi), %eax; ret; .cfi_endproc\n"

    ".p2align 12; .skip 4095, 0xcc\n"
    "straddling: .cfi_startproc; xchg %rsi, (%rdi); mov %rsi, %rax; ret; .cfi_endproc\n");

static void *idle(void *unused)
{
	return unused;
}

static void be_counted(void)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, idle, NULL) && !pthread_join(thread, NULL));
}

static long run_forms(int rounds)
{
	long word = 0, sum = 0;

	for (shared = 0; rounds--;)
		sum = sum * 31 + every_form(&word) + word + shared;
	return sum;
}

CASE(every_form_computes_the_same)
{
	long expected = run_forms(OFTEN);
	int64_t before;

	be_counted();
	before = nanoseconds(CLOCK_MONOTONIC);
	CHECK(run_forms(OFTEN) == expected);
	/* Nine atomic instructions at 2 ns and two pauses at 10, less what is still owed. */
	CHECK(labs(nanoseconds(CLOCK_MONOTONIC) - before - 38 * OFTEN) < 2 * OFTEN || getenv("STALLED"));
}

#define CROWD 1500
#define CROWD_SPACING 23
#define QUOTED(number) #number
#define TEXT(number) QUOTED(number)
extern char crowd_of_sites[];

/* Each adds its own number, after a site that is longer than a jump, or shorter. */
asm("crowd_of_sites: .cfi_startproc; .set number, 0; .rept " TEXT(CROWD) "\n"
    "1:	mov %rsi, %rax\n"
    "	.if number % 3; lock addq $1, 8(%rdi); .else; xchg %edx, (%rdi); .endif\n"
    "	lea number(%rax), %rax; ret\n"
    "	.skip " TEXT(CROWD_SPACING) " - (. - 1b), 0xcc; .set number, number + 1\n"
    ".endr; .cfi_endproc\n");

/* A short site's stub can start only at certain addresses, wherever the others end. */
CASE(crowded_stubs_keep_apart)
{
	long words[2] = {};

	be_counted();
	for (int i = 0; i < 2 * CROWD; i++) {
		int number = i * 7 % CROWD;
		long (*add)(long *, long) = (void *)crowd_of_sites + number * CROWD_SPACING;

		CHECK(add(words, i) == i + number);
	}
	CHECK(words[1] == 2 * (CROWD - CROWD / 3));
}

CASE(a_jump_may_land_on_what_follows_a_site)
{
	long word = 0;

	be_counted();
	for (int i = 0; i < OFTEN; i++)
		CHECK(into_covered(&word, i % 100 == 0) == 1);
	CHECK(word == OFTEN / 100 * 99);
	word = 0;
	CHECK(loop_after(&word, 50 * OFTEN) == 50 * OFTEN);
}

static greg_t seen[NGREG];

static void note_registers(int signal, siginfo_t *info, void *context)
{
	memcpy(seen, ((ucontext_t *)context)->uc_mcontext.gregs, sizeof(seen));
	siglongjmp(escape, 1);
}

CASE(a_fault_shows_the_programs_own_address)
{
	static long word, zero;

	be_counted();
	handle(SIGSEGV, note_registers, 0);
	for (volatile int i = 0; i < HOT; i++) {
		if (!sigsetjmp(escape, 1))
			faults(i % 2 ? &word : NULL, i % 2 ? NULL : &zero);
		CHECK(seen[REG_RIP] == (greg_t)(i % 2 ? fault_after_site : fault_in_site));
		CHECK(seen[REG_RCX] == 11 && seen[REG_RAX] == 12 && word == (i + 1) / 2);
	}
}

static char instruction[3];

static void read_instruction(int signal, siginfo_t *info, void *context)
{
	volatile char *ip = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];

	for (int i = 0; i < sizeof(instruction); i++)
		instruction[i] = ip[i];
	siglongjmp(escape, 1);
}

CASE(a_handler_reads_the_instruction_that_faulted)
{
	static long word, zero;
	int64_t before;

	be_counted();
	handle(SIGSEGV, read_instruction, 0);
	for (volatile int i = 0; i < HOT; i++) {
		faults(&word, &zero);
		if (!sigsetjmp(escape, 1))
			faults(i % 2 ? NULL : &word, i % 2 ? &zero : NULL);
		CHECK(i % 2 ? !memcmp(instruction, "\xf0\xff\x07", 3) : !memcmp(instruction, "\x03\x06", 2));
	}
	/* The site counts again once the handler is gone. */
	before = nanoseconds(CLOCK_MONOTONIC);
	for (int i = 0; i < 5 * OFTEN; i++)
		faults(&word, &zero);
	CHECK(nanoseconds(CLOCK_MONOTONIC) - before > 5 * OFTEN);
}

CASE(a_site_may_straddle_two_pages)
{
	long word = 1;

	be_counted();
	CHECK(straddling(&word, 2) == 1 && word == 2);
}

/* Under a random schedule the other thread's stores are taken back, and made again later. */
static long *guarded;
static volatile int guarding;

static void unguard(int signal, siginfo_t *info, void *context)
{
	CHECK(!mprotect(guarded, PAGE, RW));
}

static void *guard(void *unused)
{
	while (guarding)
		CHECK(!mprotect(guarded, PAGE, PROT_READ) && !usleep(2000));
	return NULL;
}

static void *stop_guarding(void *unused)
{
	usleep(1000);
	guarding = 0;
	return NULL;
}

/* The loop's only site is the one that faults. */
CASE(a_site_counts_again_once_its_handler_returns)
{
	pthread_t thread;

	guarded = (long *)map_pages(1, PROT_READ, MAP_PRIVATE);
	guarding = 1;
	handle(SIGSEGV, unguard, 0);
	CHECK(!pthread_create(&thread, NULL, stop_guarding, NULL));
	while (guarding)
		__atomic_fetch_add(guarded, 1, __ATOMIC_SEQ_CST);
}

static void *count_guarded(void *unused)
{
	for (int i = 0; i < HOT; i++)
		asm volatile("incq %0" : "+m" (*guarded));
	return NULL;
}

CASE(a_write_barrier_loses_no_store)
{
	pthread_t guardian, counter;

	guarded = (long *)map_pages(1, RW, MAP_PRIVATE);
	guarding = 1;
	handle(SIGSEGV, unguard, 0);
	CHECK(!pthread_create(&guardian, NULL, guard, NULL));
	for (int round = 1; round <= 20; round++) {
		CHECK(!pthread_create(&counter, NULL, count_guarded, NULL) && !pthread_join(counter, NULL));
		CHECK(*guarded == round * HOT);
	}
	guarding = 0;
}

static volatile int alarms, strays;

static void check_address(int signal, siginfo_t *info, void *context)
{
	char *ip = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];

	alarms++;
	strays += ip < (char *)every_form || ip >= forms_end;
}

CASE(a_signal_finds_the_thread_in_its_own_code)
{
	long expected = run_forms(OFTEN);

	be_counted();
	handle(SIGALRM, check_address, 0);
	alarm_every(10);
	CHECK(run_forms(OFTEN) == expected && alarms > 10);
	CHECK(!strays || getenv("STALLED"));
}

/* A hash of the registers after each step through every_form(). */
static long trace(int counted)
{
	struct user_regs_struct regs;
	long hash = 0, word = 0;
	pid_t child = fork();

	if (!child) {
		if (counted)
			be_counted();
		run_forms(HOT);
		CHECK(!ptrace(PTRACE_TRACEME));
		asm volatile("int3");
		_exit(!every_form(&word));
	}
	CHECK(WIFSTOPPED(status_of(child)));
	for (int inside = 0;;) {
		CHECK(!ptrace(PTRACE_SINGLESTEP, child, 0, 0) && WIFSTOPPED(status_of(child)));
		CHECK(!ptrace(PTRACE_GETREGS, child, 0, &regs));
		if (regs.rip >= (long)every_form && regs.rip < (long)forms_end)
			hash = hash * 31 + regs.rip + (inside++ > 4 ? regs.rax + regs.rcx + regs.rdx : 0) +
			       ptrace(PTRACE_PEEKTEXT, child, regs.rip, 0);
		else if (inside)
			break;
	}
	kill(child, SIGKILL);
	return hash;
}

CASE(a_debugger_steps_through_the_programs_own_code)
{
	CHECK(trace(0) == trace(1));
}

/* Takes every free page within 2 GiB of the program. */
static void crowd(void)
{
	char *start = (long)every_form > 2 * GIB ? (char *)every_form - 2 * GIB : (char *)(1 << 16);
	char *end = (char *)every_form + 2 * GIB;

	start = (char *)((long)start & -PAGE);
	for (long size = GIB; start < end;) {
		int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;

		if (mmap(start, size, PROT_READ, flags, -1, 0) == start) {
			/* A stub may have been there. */
			for (long at = 0; at < size && at < 2 << 20; at += 4 * PAGE)
				CHECK(!AT(start + at));
			start += size;
			size *= size < GIB ? 2 : 1;
		} else if (size > PAGE) {
			size /= 2;
		} else {
			start += PAGE;
		}
	}
}

static void make_calls(void)
{
	pid_t parent = getppid();

	for (int i = 0; i < HOT; i++)
		CHECK(getppid() == parent);
}

CASE(the_program_may_map_any_address)
{
	long expected = run_forms(HOT);

	be_counted();
	make_calls();
	CHECK(run_forms(HOT) == expected);
	if ((long)every_form < 0x7f0000000000)
		crowd();
	make_calls();
	CHECK(run_forms(HOT) == expected);
}

/* mov $value, %eax; lock xadd %eax, (%rdi); ret */
static void generate(char *code, char value)
{
	memcpy(code, (char[]){ 0xb8, value, 0, 0, 0, 0xf0, 0x0f, 0xc1, 0x07, 0xc3 }, 10);
}

static void expect_to_add(char *code, int value)
{
	int word = 0;

	for (int i = 0; i < HOT; i++)
		((void (*)(int *))code)(&word);
	CHECK(word == HOT * value);
}

CASE(generated_code_can_be_rewritten)
{
	char *code = map_pages(1, RWX, MAP_PRIVATE);

	be_counted();
	for (int value = 1; value < 120; value++) {
		generate(code, value);
		expect_to_add(code, value);
	}
}

CASE(generated_code_can_be_rewritten_from_elsewhere)
{
	int file = memfd_create("code", 0), ends[2];
	char *code, *alias, *own = map_pages(1, RWX, MAP_PRIVATE), text[10];

	be_counted();
	CHECK(!ftruncate(file, PAGE) && !pipe(ends));
	code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
	alias = mmap(NULL, PAGE, RW, MAP_SHARED, file, 0);
	for (int value = 1; value < 20; value += 4) {
		pid_t child;

		generate(alias, value);
		expect_to_add(code, value);

		generate(text, value + 1);
		CHECK(pwrite(file, text, 10, 0) == 10);
		expect_to_add(code, value + 1);
		CHECK(write(ends[1], text, 10) == 10 && read(ends[0], own, 10) == 10);
		expect_to_add(own, value + 1);

		if (!(child = fork())) {
			generate(alias, value + 2);
			_exit(0);
		}
		CHECK(!status_of(child));
		expect_to_add(code, value + 2);
	}
}

CASE(generated_code_can_write_its_own_page)
{
	char *code = map_pages(1, RWX, MAP_PRIVATE);

	be_counted();
	generate(code, 1);
	for (int i = 0; i < HOT; i++)
		((void (*)(char *))code)(code + 2048);
	CHECK(code[2048] == HOT);
}

/* As a compiler does with a buffer that shares its page with code. */
CASE(generated_code_that_has_not_run_can_be_copied)
{
	char *code = map_pages(2, RWX, MAP_PRIVATE);

	be_counted();
	generate(code, 1);
	generate(code + 100, 2);
	expect_to_add(code, 1);
	expect_to_add(memcpy(code + PAGE, code + 100, 10), 2);
}

/* Each of these constants holds the bytes of a site. */
CASE(a_constant_is_no_site)
{
	char *code = map_pages(1, RWX, MAP_PRIVATE);
	static const long constants[] = { 0x07c10ff090f390f3, 0x0787078707870787, 0xfc7590f390909090 };

	be_counted();
	for (int at = 0; at < 4000; at += 11) {
		memcpy(code + at, "\x48\xb8", 2);
		memcpy(code + at + 2, &constants[at % 3], 8);
		code[at + 10] = '\xc3';
	}
	for (int at = 0; at < 4000; at += 11)
		CHECK(((long (*)(void))(code + at))() == constants[at % 3]);
}
