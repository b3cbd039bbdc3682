/* Ways in which this machine could show through. */
#include <cpuid.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <x86intrin.h>

#include "cases.h"

#define VSYSCALL_TIME 0xffffffffff600400
#define RDRAND (1 << 30)

CASE(the_vsyscall_page_gives_virtual_time)
{
	volatile time_t seen = time(NULL);

	sleep(1000);
	/* A machine may have no such page. */
	for (volatile int i = 0; i < HOT; i++)
		if (RAISES(SIGSEGV, seen = ((time_t (*)(time_t *))VSYSCALL_TIME)(NULL)))
			return;
	CHECK(labs(seen - time(NULL)) <= 1);
}

CASE(cpuid_hides_the_machine)
{
	unsigned a, b, c, d;

	__cpuid(1, a, b, c, d);
	CHECK(!(c & RDRAND) && !(b >> 24));
}

/* Every leaf that could differ from one core to another. */
CASE(print_cpuid)
{
	unsigned a, b, c, d;

	for (unsigned leaf = 0; leaf < 0x60; leaf++) {
		for (unsigned subleaf = 0; subleaf < 4; subleaf++) {
			__cpuid_count(leaf < 0x30 ? leaf : 0x80000000 + leaf - 0x30, subleaf, a, b, c, d);
			printf("%x %x %x %x\n", a, b, c, d);
		}
	}
}

__attribute__((target("rdrnd"))) static unsigned long long draw(void)
{
	unsigned long long number;

	while (!_rdrand64_step(&number))
		;
	return number;
}

CASE(rdrand_follows_the_seed)
{
	/* 1: rdrand %rax; jnc 1b; ret */
	char *code = memcpy(map_pages(1, RW | PROT_EXEC, MAP_PRIVATE), "\x48\x0f\xc7\xf0\x73\xfa\xc3", 7);

	printf("%llx %lx\n", draw(), ((long (*)(void))code)());
}

/* As in VIA's PadLock drivers: after a table, and with no unwind entry. */
CASE(cpuid_after_data_hides_the_machine)
{
	/* push %rbx; mov $1, %eax; cpuid; mov %ecx, %eax; pop %rbx; ret */
	char *code = memset(map_pages(1, RW | PROT_EXEC, MAP_PRIVATE), 0x06, PAGE);

	memcpy(code + 200, "\x53\xb8\x01\0\0\0\x0f\xa2\x89\xc8\x5b\xc3", 12);
	CHECK(!(((int (*)(void))(code + 200))() & RDRAND));
}

/* The rest cannot be closed, and are to be told of. */
#define DRAW "\x48\x0f\xc7\xf0\x73\xfa\xc3"

CASE(rdrand_across_two_pages)
{
	char *code = map_pages(2, RW | PROT_EXEC, MAP_PRIVATE);

	((long (*)(void))memcpy(code + PAGE - 2, DRAW, 7))();
}

CASE(rdrand_in_a_restless_page)
{
	char *code = map_pages(1, RW | PROT_EXEC, MAP_PRIVATE);

	for (int i = 0; i < 2 * HOT; i++)
		((void (*)(void))memcpy(code, "\xc3", 1))();
	((long (*)(void))memcpy(code, DRAW, 7))();
	if (getenv("STAY"))
		pause();
}

CASE(rdrand_in_a_raw_file)
{
	char *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, open("raw", O_RDONLY), 0);

	((long (*)(void))code)();
}

/* Not for a guest: runs $COMMAND as on a processor that cannot trap cpuid. */
CASE(without_the_cpuid_trap)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_arch_prctl, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0x1012, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENODEV),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(steps) / sizeof(*steps), steps };

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
	CHECK(!execl("/bin/sh", "sh", "-c", getenv("COMMAND"), NULL));
}
