/* Ways in which this machine could show through, each closed. */
#include <cpuid.h>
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
