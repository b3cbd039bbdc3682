// SPDX-License-Identifier: GPL-2.0
/* Instructions through which the host would show: rdtsc, cpuid, rdrand, rdseed and rdpid. */
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/random.h>
#include <linux/sched/clock.h>
#include <linux/uaccess.h>
#include <asm/prctl.h>

#include "../machine.h"

#define ARITHMETIC_FLAGS (X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_AF | X86_EFLAGS_ZF | \
			  X86_EFLAGS_SF | X86_EFLAGS_OF)
#define LONGEST 6

enum { EAX, EBX, ECX, EDX };

static bool cpuid_traps __seat_state;

/* Host processes inherit both settings. Not every processor can trap cpuid. */
void nl_trap_instructions(void)
{
	if (nl_host(prctl, PR_SET_TSC, PR_TSC_SIGSEGV))
		nl_die("this machine's kernel does not let rdtsc be trapped");
	cpuid_traps = !nl_host(arch_prctl, ARCH_SET_CPUID, 0);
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

void nl_host_cpuid(u32 leaf, u32 subleaf, u32 result[4])
{
	if (cpuid_traps)
		nl_host(arch_prctl, ARCH_SET_CPUID, 1);
	asm volatile("cpuid"
		     : "=a" (result[EAX]), "=b" (result[EBX]), "=c" (result[ECX]), "=d" (result[EDX])
		     : "a" (leaf), "c" (subleaf));
	if (cpuid_traps)
		nl_host(arch_prctl, ARCH_SET_CPUID, 0);
	hide_host(leaf, subleaf, result);
}

/* Turns such instructions in a private mapping of a host file into ud2. */
void nl_plug_leaks(const struct inode *inode, unsigned long start, unsigned long end, u64 offset,
		   int prot)
{
	unsigned int count;
	const u64 *leak = nl_host_file_leaks(inode, &count);
	bool writable = false;

	for (; count; count--, leak++) {
		u64 second = *leak + 1;

		if (second < offset || second - offset >= end - start)
			continue;
		writable = writable || !nl_host(mprotect, start, end - start, prot | PROT_WRITE);
		if (writable)
			*(u8 *)(start + second - offset) = 0x0b;
	}
	if (writable)
		nl_host(mprotect, start, end - start, prot);
}

static void emulate_cpuid(unsigned long *regs)
{
	u32 result[4];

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

/* What a patched rdtsc has put aside, to enter as a system call does. */
struct nl_spilled nl_spilled __seat_state;

__visible void nl_handle_counter(void)
{
	unsigned long *regs = nl_regs(current);

	nl_enter_kernel(false);
	regs[HOST_CX] = nl_spilled.rcx;
	regs[HOST_R11] = nl_spilled.r11;
	regs[HOST_ORIG_AX] = -1;
	PT_REGS_SYSCALL_NR(current_pt_regs()) = -1;
	emulate_rdtsc(regs);
	nl_leave_kernel();
}

/* Gives the instruction's length, or 0 if it is none of rdrand, rdseed and rdpid. */
static unsigned int emulate_0fc7(unsigned long *regs, const u8 *code)
{
	static const u8 slots[16] = {
		HOST_AX, HOST_CX, HOST_DX, HOST_BX, HOST_SP, HOST_BP, HOST_SI, HOST_DI,
		HOST_R8, HOST_R9, HOST_R10, HOST_R11, HOST_R12, HOST_R13, HOST_R14, HOST_R15,
	};
	const u8 *at = code;
	u8 prefix = *at == 0x66 || *at == 0xf3 ? *at++ : 0;
	u8 rex = (*at & 0xf0) == 0x40 ? *at++ : 0;
	unsigned long *target = &regs[slots[(at[2] & 7) | (rex & 1) << 3]];

	if (at[0] != 0x0f || at[1] != 0xc7 || at[2] < 0xf0)
		return 0;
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
