// SPDX-License-Identifier: GPL-2.0
/* Where an instruction's memory operand is. x86's own insn-eval.c needs that machine's registers. */
#include "sites.h"

#define NO_INDEX	4
#define FS_PREFIX	0x64
#define GS_PREFIX	0x65

const u8 nl_register_slots[16] = {
	HOST_AX, HOST_CX, HOST_DX, HOST_BX, HOST_SP, HOST_BP, HOST_SI, HOST_DI,
	HOST_R8, HOST_R9, HOST_R10, HOST_R11, HOST_R12, HOST_R13, HOST_R14, HOST_R15,
};

/* It takes a one-byte displacement as it stands, which an EVEX prefix would scale. */
unsigned long nl_operand_address(const struct insn *insn, const unsigned long *regs)
{
	u8 rex = insn->vex_prefix.nbytes > 2 ? ~insn->vex_prefix.bytes[1] >> 5 : insn->rex_prefix.value;
	unsigned int base = X86_MODRM_RM(insn->modrm.value), sib = insn->sib.value;
	unsigned long address = insn->displacement.value;

	if (insn->sib.nbytes) {
		unsigned int index = X86_SIB_INDEX(sib) | (X86_REX_X(rex) ? 8 : 0);

		if (index != NO_INDEX)
			address += regs[nl_register_slots[index]] << X86_SIB_SCALE(sib);
		base = X86_SIB_BASE(sib);
	}
	if (nl_is_ip_relative(insn))
		address += regs[HOST_IP] + insn->length;
	else if (base != 5 || X86_MODRM_MOD(insn->modrm.value))
		address += regs[nl_register_slots[base | (X86_REX_B(rex) ? 8 : 0)]];

	if (insn->addr_bytes == 4)
		address = (u32)address;
	if (nl_has_prefix(insn, FS_PREFIX))
		address += regs[HOST_FS_BASE];
	if (nl_has_prefix(insn, GS_PREFIX))
		address += regs[HOST_GS_BASE];
	return address;
}
