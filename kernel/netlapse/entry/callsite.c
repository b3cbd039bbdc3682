// SPDX-License-Identifier: GPL-2.0
/*
 * Turns busy `syscall` and `rdtsc` instructions into jumps, which cost a
 * tenth of a signal.
 *
 * Only this host process's view of the file changes. The kernel still reads the
 * file's bytes, and saved registers hold the same addresses as without the
 * patch, so it can be lost at any time. A program that reads its own code sees it.
 *
 * Libraries are within a jump of the stubs' own pages. Code elsewhere, such as a Go
 * program's, has its stubs among those of its counted sites.
 */
#include <linux/hash.h>
#include <linux/mman.h>

#include "stub.h"

/* A patch costs about as much as this many signals. */
#define HITS_TO_PATCH	7
#define SYSCALL_OPCODE	0x05
#define HLT		0xf4
#define MOST_PATCHES	255
#define SITE_BITS	8

/* Where a stub goes on with an instruction that its jump has overwritten. */
#define RESUME_AT 32

static struct {
	u8 hits[1 << SITE_BITS];
	struct stub *resumes[1 << SITE_BITS];	/* by the address after the instruction */
	struct stub *patches[MOST_PATCHES];
	unsigned int count;
	unsigned long low, high;
} sites __seat_state;

static unsigned int slot(unsigned long after)
{
	return hash_64(after, SITE_BITS);
}

/* Where to go for `ip`, which may be in the middle of a jump of ours. */
unsigned long nl_resume_address(unsigned long ip)
{
	struct stub *stub = sites.resumes[slot(ip)];

	return stub && stub->after == ip ? (unsigned long)stub->code + RESUME_AT : ip;
}

static struct stub *stub_at(unsigned long ip)
{
	return (struct stub *)ALIGN_DOWN(ip, sizeof(struct stub));
}

static bool is_near(unsigned long address)
{
	return NL_STUBS_AT + NL_STUBS_SIZE - (address & PAGE_MASK) < SZ_2G;
}

bool nl_is_call_stub(unsigned long ip)
{
	return ip - NL_STUBS_AT < NL_STUBS_SIZE || (nl_seat_counts && nl_stub_owner(ip) == NL_CALL_STUB);
}

/* Frees a stub, by dropping the view that jumps to it. */
void nl_drop_call_stub(unsigned long stub)
{
	unsigned long page = stub_at(stub)->origin & PAGE_MASK;

	nl_unmap(page, page + PAGE_SIZE);
}

/* Whether a single step that has led here has done an instruction of the program's. */
bool nl_call_step_is_whole(unsigned long ip)
{
	struct stub *stub = stub_at(ip);
	unsigned int at = ip - (unsigned long)stub;

	return at && at == (stub->behind ? RESUME_AT + stub->behind : stub->after - 2 - stub->origin);
}

/* A thread stops in a stub only before or after an instruction that the stub holds. */
unsigned long nl_stub_origin(unsigned long ip)
{
	struct stub *stub = stub_at(ip);
	unsigned int at = ip - (unsigned long)stub;

	return at < RESUME_AT ? stub->origin + at : stub->after + at - RESUME_AT;
}

static void free_stub(struct stub *stub)
{
	stub->after = 0;
	if (!is_near(stub->origin))
		nl_free_stub((unsigned long)stub, sizeof(*stub));
}

void nl_forget_call_sites(unsigned long start, unsigned long end)
{
	unsigned int i = 0;

	if (end <= sites.low || start > sites.high)
		return;
	while (i < sites.count) {
		struct stub *stub = sites.patches[i];

		if (stub->origin < start || stub->origin >= end) {
			i++;
			continue;
		}
		if (sites.resumes[slot(stub->after)] == stub)
			sites.resumes[slot(stub->after)] = NULL;
		free_stub(stub);
		sites.patches[i] = sites.patches[--sites.count];
	}
}

/* A jump that covers the start of an instruction must have a byte there that traps. */
static struct stub *find_stub(unsigned long origin, bool covers)
{
	struct stub *stub = (void *)NL_STUBS_AT;
	unsigned long from = origin + NL_JUMP_SIZE;
	/* Its lowest byte aligns the stub. */
	struct nl_jump jump = {
		from, { (u8)-from, covers ? NL_TRAP_BYTE : NL_ANY_BYTE, NL_ANY_BYTE, NL_ANY_BYTE },
	};

	if (!is_near(origin))
		return (void *)nl_place_stub(&jump, sizeof(*stub), NL_CALL_STUB);
	for (; stub < NL_STEP_STUB; stub++) {
		unsigned long distance = (unsigned long)stub - from;

		if ((!covers || nl_always_traps(distance >> 8)) && !stub->after)
			return stub;
	}
	return NULL;
}

/* The length of a whole instruction before the `syscall` that a jump can replace. */
static unsigned int movable_before(const u8 *call, unsigned long number)
{
	/* mov $number, %rax */
	if (!memcmp(call - 7, "\x48\xc7\xc0", 3) && get_unaligned_le32(call - 4) == number)
		return 7;
	/* mov $number, %eax, unless a prefix makes it another register */
	if (call[-5] == 0xb8 && get_unaligned_le32(call - 4) == number && call[-6] != 0x41)
		return 5;
	/* mov disp8(%rsp), %reg */
	if ((call[-5] & 0xfb) == 0x48 && call[-4] == 0x8b && (call[-3] & 0xc7) == 0x44 &&
	    call[-2] == 0x24)
		return 5;
	return 0;
}

/* The same after the instruction. */
static unsigned int movable_after(const u8 *after)
{
	/* cmp $constant, %eax */
	if (after[0] == 0x3d)
		return 5;
	if ((after[0] & 0xfa) != 0x48)
		return 0;
	/* The same with %rax, a shift of a register, or a move between two. */
	if (after[1] == 0x3d)
		return 6;
	if (after[1] == 0xc1 && after[2] >= 0xc0)
		return 4;
	return after[1] == 0x89 && after[2] >= 0xc0 ? 3 : 0;
}

static void write_stub(struct stub *stub, const u8 *after, unsigned int before, unsigned int behind)
{
	void (*entry)(void) = nl_call_entry;
	u8 *at = stub->code;

	memcpy(at, after - 2 - before, before);
	at += before;
	if (after[-1] != SYSCALL_OPCODE) {
		at = put_spill(at);
		entry = nl_counter_entry;
	}
	at = put_return_address(at, (unsigned long)after);
	if (is_near((unsigned long)after - 2)) {
		put_jump(at, (unsigned long)entry);
	} else {
		/* jmp *0(%rip) */
		memcpy(at, "\xff\x25\0\0\0\0", 6);
		put_unaligned_le64((unsigned long)entry, at + 6);
	}

	at = stub->code + RESUME_AT;
	memcpy(at, after, behind);
	put_jump(at + behind, (unsigned long)after + behind);
}

static void patch(unsigned long after)
{
	unsigned long page = (after - 2) & PAGE_MASK, origin;
	unsigned int before = 0, behind = 0;
	struct stub *stub;
	bool is_call;

	/* One page holds the jump and what it covers, so they go at once. */
	if (after - page < 9 || sites.count == MOST_PATCHES || !nl_runs_view(page) ||
	    nl_sites_overlap(after - 9, after + 6))
		return;
	is_call = ((u8 *)after)[-1] == SYSCALL_OPCODE;
	/* Only a seat that counts borrows addresses, and an rdtsc's stub must reach our variables. */
	if (!is_near(page) && !(nl_seat_counts && is_call))
		return;
	if (is_call)
		before = movable_before((u8 *)after - 2, nl_regs(current)[HOST_AX]);
	if (!before) {
		behind = after - page > PAGE_SIZE - 6 ? 0 : movable_after((u8 *)after);
		if (!behind || sites.resumes[slot(after)])
			return;
	}
	origin = after - 2 - before;
	stub = find_stub(origin, behind);
	if (!stub)
		return;
	stub->origin = origin;
	if (nl_host(mprotect, page, PAGE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC))
		return free_stub(stub);

	write_stub(stub, (u8 *)after, before, behind);
	stub->behind = behind;
	stub->after = after;
	put_jump((u8 *)origin, (unsigned long)stub);
	nl_host(mprotect, page, PAGE_SIZE, PROT_READ | PROT_EXEC);

	if (behind)
		sites.resumes[slot(after)] = stub;
	sites.low = sites.count ? min(sites.low, origin) : origin;
	sites.high = sites.count ? max(sites.high, origin) : origin;
	sites.patches[sites.count++] = stub;
}

/* Sites that share a slot share its count, and whichever is busy gets its turn. */
static bool is_busy(unsigned long after)
{
	/* A debugger's steps should stay in the program's own code. */
	return !current->ptrace && ++sites.hits[slot(after)] % HITS_TO_PATCH == 0;
}

/* Called each time one of the two comes by signal. */
void nl_note_call_site(unsigned long after)
{
	if (is_busy(after))
		patch(after);
}

/* In a virtual machine a cpuid traps by way of the hypervisor, and a hlt several times as fast. */
void nl_note_cpuid(u8 *site)
{
	unsigned long at = (unsigned long)site, page = at & PAGE_MASK;
	u8 shown;

	if (!nl_runs_view(at) || !nl_try_copy(&shown, site, 1) || shown == HLT ||
	    !is_busy(at) || nl_sites_overlap(at, at + 1) ||
	    nl_host(mprotect, page, PAGE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC))
		return;
	*site = HLT;
	nl_host(mprotect, page, PAGE_SIZE, PROT_READ | PROT_EXEC);
}
