// SPDX-License-Identifier: GPL-2.0
/* What kind of thing a decoded instruction is. */
#include <linux/minmax.h>
#include <linux/string.h>

#include "code.h"

bool nl_decode(struct insn *insn, const u8 *bytes, u64 size)
{
	return size && !insn_decode(insn, bytes, min_t(u64, size, MAX_INSN_SIZE), INSN_MODE_64) &&
	       insn->length;
}

int nl_opcode(const struct insn *insn)
{
	if (insn->vex_prefix.nbytes || insn->rex_prefix.nbytes > 1 || insn->opcode.nbytes > 2)
		return -1;
	if (insn->opcode.nbytes == 1)
		return insn->opcode.bytes[0];
	return insn->opcode.bytes[0] << 8 | insn->opcode.bytes[1];
}

bool nl_has_prefix(const struct insn *insn, u8 prefix)
{
	return memchr(insn->prefixes.bytes, prefix, sizeof(insn->prefixes.bytes));
}

bool nl_updates_memory(const struct insn *insn)
{
	unsigned int extension = X86_MODRM_REG(insn->modrm.value);
	int opcode = nl_opcode(insn);

	if (!nl_has_memory_operand(insn))
		return false;
	switch (opcode) {
	case 0x00 ... 0x31:
		return !(opcode & 6);
	case 0x80: case 0x81: case 0x83:
		return extension != 7;
	case 0xf6: case 0xf7:
		return extension == 2 || extension == 3;
	case 0xfe: case 0xff:
		return extension < 2;
	default:
		return false;
	}
}

static bool is_lockable(const struct insn *insn)
{
	switch (nl_opcode(insn)) {
	case 0x86: case 0x87: case 0x0fab: case 0x0fb0: case 0x0fb1: case 0x0fb3:
	case 0x0fba: case 0x0fbb: case 0x0fc0: case 0x0fc1: case 0x0fc7:
		return nl_has_memory_operand(insn);
	default:
		return nl_updates_memory(insn);
	}
}

enum nl_site nl_site_kind(const struct insn *insn, unsigned int *key)
{
	unsigned int opcode_at = insn->prefixes.nbytes + insn->rex_prefix.nbytes;
	int opcode = nl_opcode(insn);

	*key = 0;
	if (opcode == 0x90 && insn->length == 2 && nl_has_prefix(insn, NL_REP))
		return NL_PAUSE;
	if (nl_has_prefix(insn, NL_LOCK) && is_lockable(insn)) {
		*key = (u8 *)memchr(insn->kaddr, NL_LOCK, insn->length) - insn->kaddr;
		return NL_ATOMIC;
	}
	*key = opcode_at;
	if ((opcode == 0x86 || opcode == 0x87) && nl_has_memory_operand(insn))
		return NL_ATOMIC;

	/* rdrand and rdseed, which a rep prefix turns into senduipi and rdpid. */
	*key = opcode_at + 1;
	if (opcode == 0x0fc7 && insn->modrm.bytes[0] >= (nl_has_prefix(insn, NL_REP) ? 0xf8 : 0xf0))
		return NL_LEAK;
	return opcode == 0x0fa2 && insn->length == 2 ? NL_CPUID : NL_ORDINARY;
}

bool nl_is_branch(const struct insn *insn)
{
	switch (nl_opcode(insn)) {
	case 0x70 ... 0x7f: case 0xe9: case 0xeb: case 0x0f80 ... 0x0f8f:
		return true;
	default:
		return false;
	}
}

bool nl_goes_no_further(const struct insn *insn)
{
	int opcode = nl_opcode(insn);

	return opcode == 0xc3 || opcode == 0xe9 || opcode == 0xeb || opcode == 0x0f0b ||
	       (opcode == 0xff && X86_MODRM_REG(insn->modrm.value) == 4);
}

bool nl_is_common(const struct insn *insn)
{
	unsigned int extension = X86_MODRM_REG(insn->modrm.value);

	switch (nl_opcode(insn)) {
	case 0x01: case 0x03: case 0x05: case 0x08: case 0x09: case 0x0b: case 0x0d: case 0x11:
	case 0x13: case 0x19: case 0x1b: case 0x20: case 0x21: case 0x23 ... 0x25: case 0x29:
	case 0x2b: case 0x2d: case 0x31: case 0x33: case 0x35: case 0x38 ... 0x3d:
	case 0x50 ... 0x5f: case 0x68 ... 0x6b: case 0x72 ... 0x81: case 0x83 ... 0x8b:
	case 0x90: case 0x98: case 0x99: case 0x9c: case 0x9d: case 0xa8: case 0xa9: case 0xb0:
	case 0xb8 ... 0xc1: case 0xc3: case 0xc9: case 0xcc: case 0xd1: case 0xd3: case 0xe8:
	case 0xe9: case 0xeb: case 0xf4: case 0xf6: case 0xf7:
		return true;
	case 0x63:
		return insn->rex_prefix.nbytes;
	case 0x8d:
		return nl_has_memory_operand(insn);
	case 0xa4: case 0xa5: case 0xaa: case 0xab:
		return nl_has_prefix(insn, NL_REP);
	case 0xc6: case 0xc7:
		return !extension;
	case 0xfe:
		return extension < 2;
	case 0xff:
		return extension < 3 || extension == 4 || extension == 6;
	default:
		return insn->opcode.nbytes > 1 || insn->vex_prefix.nbytes;
	}
}

bool nl_is_outlandish(const struct insn *insn)
{
	switch (nl_opcode(insn)) {
	case 0x06: case 0x07: case 0x0e: case 0x16: case 0x17: case 0x1e: case 0x1f:
	case 0x27: case 0x2f: case 0x37: case 0x3f: case 0x60: case 0x61: case 0x6c ... 0x6f:
	case 0x82: case 0x9a: case 0xca: case 0xcb: case 0xce: case 0xcf: case 0xd4 ... 0xd6:
	case 0xe4 ... 0xe7: case 0xea: case 0xec ... 0xef: case 0xf1: case 0xfa: case 0xfb:
		return true;
	default:
		return false;
	}
}
