// SPDX-License-Identifier: GPL-2.0
/* Instructions through which the host would show: rdtsc, cpuid, rdrand, rdseed and rdpid. */
#include <linux/prctl.h>
#include <linux/random.h>
#include <linux/sched/clock.h>
#include <linux/uaccess.h>
#include <asm/prctl.h>

#include "../code/sites.h"

#define ARITHMETIC_FLAGS (X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_AF | X86_EFLAGS_ZF | \
			  X86_EFLAGS_SF | X86_EFLAGS_OF)
#define LONGEST 6

enum { EAX, EBX, ECX, EDX };

static bool cpuid_traps __seat_state;

/* Host processes inherit both settings. Where cpuid cannot be trapped, it is marked. */
void nl_trap_instructions(void)
{
	if (nl_host(prctl, PR_SET_TSC, PR_TSC_SIGSEGV))
		nl_die("this machine's kernel does not let rdtsc be trapped");
	cpuid_traps = !nl_host(arch_prctl, ARCH_SET_CPUID, 0);
}

/* The sites to mark wherever they are. */
unsigned int nl_leak_kinds(void)
{
	return BIT(NL_LEAK) | (cpuid_traps ? 0 : BIT(NL_CPUID));
}

static void hide_host(u32 leaf, u32 subleaf, u32 result[4])
{
	switch (leaf) {
	case 1:
		result[EBX] &= 0x00ffffff;	/* APIC id */
		result[ECX] &= ~BIT(30);	/* rdrand */
		break;
	case 7:
		if (subleaf)
			break;
		result[EBX] &= ~(BIT(4) | BIT(11) | BIT(18));	/* transactions, rdseed */
		result[ECX] &= ~(BIT(5) | BIT(22));		/* timed waits, rdpid */
		result[EDX] &= ~(BIT(22) | BIT(24) | BIT(25));	/* matrix registers */
		break;
	case 0xb:
	case 0x1f:
	case 0x80000026:
		result[EDX] = 0;		/* APIC id */
		break;
	case 0x15:				/* the counter's rate, in three forms */
		result[EAX] = result[EBX] = 1;
		result[ECX] = NSEC_PER_SEC;
		break;
	case 0x16:
		result[EAX] = result[EBX] = NSEC_PER_USEC;
		break;
	case 0x40000010:
		result[EAX] = NSEC_PER_MSEC;
		break;
	case 0x80000008:
		result[EBX] &= ~BIT(4);		/* rdpru, which reads real cycles */
		break;
	case 0x8000001e:
		result[EAX] = result[ECX] = 0;	/* APIC, node and core ids */
		result[EBX] &= ~0xff;
		break;
	}
}

static void run_cpuid(u32 leaf, u32 subleaf, u32 to[4])
{
	asm volatile("cpuid"
		     : "=a" (to[EAX]), "=b" (to[EBX]), "=c" (to[ECX]), "=d" (to[EDX])
		     : "a" (leaf), "c" (subleaf));
}

static bool has_two_kinds_of_core(void)
{
	static enum { UNKNOWN, ONE, TWO } kinds __host_state;
	u32 intel[4], amd[4], limit[4];

	if (!kinds) {
		run_cpuid(7, 0, intel);
		run_cpuid(0x80000000, 0, limit);
		run_cpuid(0x80000026, 0, amd);
		kinds = intel[EDX] & BIT(15) || (limit[EAX] >= 0x80000026 && amd[EAX] & BIT(30)) ? TWO : ONE;
	}
	return kinds == TWO;
}

/* Where cores differ, the answer is always that of the first one that we may run on. */
static void ask_processor(u32 leaf, u32 subleaf, u32 to[4])
{
	static unsigned long own[BITS_TO_LONGS(NL_MOST_HOST_CPUS)] __seat_roomy;
	static typeof(own) first __seat_roomy;
	bool moved = false;

	if (cpuid_traps)
		nl_host(arch_prctl, ARCH_SET_CPUID, 1);
	if (has_two_kinds_of_core() && nl_host(sched_getaffinity, 0, sizeof(own), own) > 0) {
		for (unsigned int cpu = 0; cpu < NL_MOST_HOST_CPUS && !moved; cpu++) {
			__set_bit(cpu, first);
			moved = !nl_host(sched_setaffinity, 0, sizeof(first), first);
			__clear_bit(cpu, first);
		}
	}
	run_cpuid(leaf, subleaf, to);
	if (moved)
		nl_host(sched_setaffinity, 0, sizeof(own), own);
	if (cpuid_traps)
		nl_host(arch_prctl, ARCH_SET_CPUID, 0);
}

void nl_host_cpuid(u32 leaf, u32 subleaf, u32 result[4])
{
	ask_processor(leaf, subleaf, result);
	hide_host(leaf, subleaf, result);
}

static void emulate_cpuid(unsigned long *regs)
{
	u32 result[4];

	nl_end_burst(NL_END_CLOCK, NL_CLOCK_READ_NS);
	nl_cpuid(regs[HOST_AX], regs[HOST_CX], result);
	regs[HOST_AX] = result[EAX];
	regs[HOST_BX] = result[EBX];
	regs[HOST_CX] = result[ECX];
	regs[HOST_DX] = result[EDX];
}

/* The counter ticks once a nanosecond. */
static void emulate_rdtsc(unsigned long *regs)
{
	nl_end_burst(NL_END_CLOCK, NL_CLOCK_READ_NS);
	regs[HOST_AX] = lower_32_bits(sched_clock());
	regs[HOST_DX] = upper_32_bits(sched_clock());
}

/* What a stub has put aside, to enter as a system call does. */
struct nl_spilled nl_spilled __seat_state;

void nl_enter_from_stub(void)
{
	unsigned long *regs = nl_regs(current);

	nl_enter_kernel(false);
	regs[HOST_CX] = nl_spilled.rcx;
	regs[HOST_R11] = nl_spilled.r11;
	regs[HOST_ORIG_AX] = -1;
	PT_REGS_SYSCALL_NR(current_pt_regs()) = -1;
}

__visible void nl_handle_counter(void)
{
	nl_enter_from_stub();
	emulate_rdtsc(nl_regs(current));
	nl_leave_kernel();
}

/* Gives the instruction's length, or 0 if it is none of rdrand, rdseed and rdpid. */
static unsigned int emulate_0fc7(unsigned long *regs, const u8 *code)
{
	const u8 *at = code;
	u8 prefix = *at == 0x66 || *at == 0xf3 ? *at++ : 0;
	u8 rex = (*at & 0xf0) == 0x40 ? *at++ : 0;
	unsigned long *target = &regs[nl_register_slots[(at[2] & 7) | (rex & 1) << 3]];

	if (at[0] != 0x0f || at[1] != 0xc7 || at[2] < 0xf0)
		return 0;
	nl_end_burst(NL_END_CLOCK, NL_CLOCK_READ_NS);
	if (prefix == 0xf3) {
		*target = raw_smp_processor_id();
		return at + 3 - code;
	}
	if (rex & 8)
		*target = get_random_u64();
	else if (prefix)
		*target = (*target & ~0xffffUL) | get_random_u16();
	else
		*target = get_random_u32();
	regs[HOST_EFLAGS] = (regs[HOST_EFLAGS] & ~ARITHMETIC_FLAGS) | X86_EFLAGS_CF;
	return at + 3 - code;
}

/* Carries out the instruction that the thread stopped at, if it is one of ours. */
bool nl_emulate(void)
{
	unsigned long *regs = nl_regs(current);
	unsigned int length;
	u8 code[LONGEST];

	/* This reads the file's own bytes, not the plugged ones. A short read leaves zeros. */
	if (copy_from_user(code, (void __user *)regs[HOST_IP], LONGEST) == LONGEST)
		return false;

	if (!memcmp(code, "\x0f\xa2", 2)) {
		nl_note_cpuid((u8 *)regs[HOST_IP]);
		emulate_cpuid(regs);
		length = 2;
	} else if (!memcmp(code, "\x0f\x31", 2)) {
		nl_note_call_site(regs[HOST_IP] + 2);
		emulate_rdtsc(regs);
		length = 2;
	} else if (!memcmp(code, "\x0f\x01\xf9", 3)) {
		emulate_rdtsc(regs);
		regs[HOST_CX] = raw_smp_processor_id();
		length = 3;
	} else {
		length = emulate_0fc7(regs, code);
	}
	regs[HOST_IP] += length;
	return length;
}
