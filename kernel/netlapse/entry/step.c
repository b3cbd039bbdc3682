// SPDX-License-Identifier: GPL-2.0
/*
 * Single steps without the trap flag, whose trap a hypervisor makes ten times as
 * slow. A stub runs a copy of the instruction, and then jumps into the kernel.
 * The thread ends up just as it would after the trap.
 */
#include "stub.h"

#define CALL	0xe8
#define RET_NEAR	0xc3

/* Whether a copy can do the same, and ends in one step with nothing for us to answer. */
static bool is_plain(const struct insn *insn)
{
	unsigned int key;

	/* The decoder gives an opcode that it does not know no operands, and so too short a length. */
	if ((insn->opcode.nbytes > 1 || insn->vex_prefix.nbytes) && !insn->modrm.nbytes)
		return false;
	if (nl_site_kind(insn, &key) != NL_ORDINARY)
		return false;
	switch (nl_opcode(insn)) {
	case 0x9c: case 0x9d: case 0xa4 ... 0xa7: case 0xaa ... 0xaf: case 0xc3: case 0xcc: case 0xf4:
	case 0x0f00 ... 0x0f0b: case 0x0f30 ... 0x0f37: case 0x0fc7:
		return false;
	case 0xff:
		return X86_MODRM_REG(insn->modrm.value) < 2;
	default:
		return nl_is_common(insn);
	}
}

static u8 *put_ret(u8 *at)
{
	unsigned long sp = nl_regs(current)[HOST_SP];
	const unsigned long *top = sp % sizeof(*top) ? NULL : nl_resident(sp);

	if (!top || *top >= TASK_SIZE)
		return NULL;
	memcpy(at, "\x48\x8d\x64\x24\x08", 5);	/* lea 8(%rsp), %rsp */
	return put_return_address(put_spill(at + 5), *top);
}

/* Of an operand that is relative to the next instruction, it gives the address instead. */
static u8 *put_copy(u8 *at, const struct insn *insn, unsigned long next)
{
	unsigned long address = next + insn->displacement.value;
	unsigned int tail = insn->immediate.nbytes, head = insn->length - tail - 5;

	if (!nl_is_ip_relative(insn))
		return memcpy(at, insn->kaddr, insn->length) + insn->length;
	if (address > S32_MAX || insn->vex_prefix.nbytes || insn->addr_bytes != 8 ||
	    X86_REX_X(insn->rex_prefix.value) || insn->length == MAX_INSN_SIZE)
		return NULL;
	at = memcpy(at, insn->kaddr, head) + head;
	/* A SIB byte follows, with no base and no index. */
	*at++ = insn->modrm.value - 1;
	*at++ = 0x25;
	put_unaligned_le32(address, at);
	return memcpy(at + 4, insn->kaddr + head + 5, tail) + tail;
}

/* A step through `rep stosq` stores one word. */
static u8 *put_store(u8 *at, unsigned long origin, unsigned long next)
{
	unsigned long count = nl_regs(current)[HOST_CX];

	if (!count)
		return NULL;
	memcpy(at, "\x48\xab\x48\x8d\x49\xff", 6);	/* stosq; lea -1(%rcx), %rcx */
	return put_return_address(put_spill(at + 6), count > 1 ? origin : next);
}

/* Only its first instruction can fault. Gives where it is to enter the kernel, or NULL. */
static u8 *put_instruction(struct stub *stub, const struct insn *insn)
{
	unsigned long next = stub->origin + insn->length, target = next + insn->immediate.value;
	int opcode = nl_opcode(insn);
	u8 *at = stub->code;

	if (opcode == RET_NEAR && insn->length == 1)
		return put_ret(at);
	if (insn->length == 3 && !memcmp(insn->kaddr, "\xf3\x48\xab", 3))
		return put_store(at, stub->origin, next);
	if (opcode != CALL && !nl_is_branch(insn)) {
		at = is_plain(insn) ? put_copy(at, insn, next) : NULL;
		return at ? put_return_address(put_spill(at), next) : NULL;
	}
	if (insn->prefixes.nbytes || target >= TASK_SIZE)
		return NULL;
	if (opcode == CALL) {
		stub->after = next;
		at = put_access(at, "\x48\xff\x35", &stub->after);	/* push */
	}
	at = put_return_address(put_spill(at), target);
	if (opcode == CALL || nl_goes_no_further(insn))
		return at;
	/* The same condition jumps over the other address. */
	memcpy(at, (u8[]){ 0x70 | (opcode & 0xf), 10 }, 2);
	return put_return_address(at + 2, next);
}

/* A fetch of any other code changes RAM. */
static bool is_free_to_fetch(unsigned long ip)
{
	struct vm_area_struct *vma = nl_find_view(current->mm, ip);
	pte_t *entry = vma ? NULL : nl_find_pte(current->mm, ip);

	if (vma)
		return vma->vm_flags & VM_EXEC;
	return entry && nl_pte_allows(*entry, NL_FAULT_FETCH) && pte_pfn(*entry) == nl_vdso_pfn;
}

/* Where to go for one step at `ip`, or 0. */
unsigned long nl_prepare_step(unsigned long ip)
{
	unsigned int size = min_t(unsigned long, MAX_INSN_SIZE, PAGE_SIZE - offset_in_page(ip));
	u8 code[MAX_INSN_SIZE], *end;
	struct insn insn;

	if (!is_free_to_fetch(ip) || !nl_decode(&insn, code, nl_read_code(code, ip, size)))
		return 0;
	NL_STEP_STUB->origin = ip;
	end = put_instruction(NL_STEP_STUB, &insn);
	if (!end)
		return 0;
	put_jump(end, (unsigned long)nl_step_entry);
	return (unsigned long)NL_STEP_STUB;
}

__visible void nl_handle_step(void)
{
	nl_enter_from_stub();
	nl_stepped();
	nl_leave_kernel();
}
