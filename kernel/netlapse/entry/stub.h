/* SPDX-License-Identifier: GPL-2.0 */
/* Stubs that run an instruction of the program's on their way into the kernel. */
#ifndef NETLAPSE_STUB_H
#define NETLAPSE_STUB_H

#include <linux/unaligned.h>

#include "../code/sites.h"

struct stub {
	u8 code[47];
	u8 behind;			/* bytes after the call that it holds */
	unsigned long origin;		/* what its first byte stands for */
	unsigned long after;		/* the call; 0 once the patch is gone */
};

/* The last is for steps. */
#define NL_STEP_STUB	((struct stub *)(NL_STUBS_AT + NL_STUBS_SIZE) - 1)

static inline u8 *put_jump(u8 *at, unsigned long to)
{
	*at = 0xe9;
	put_unaligned_le32(to - (unsigned long)(at + NL_JUMP_SIZE), at + 1);
	return at + NL_JUMP_SIZE;
}

/* One whose operand is variable(%rip). */
static inline u8 *put_access(u8 *at, const char *opcode, unsigned long *variable)
{
	memcpy(at, opcode, 3);
	put_unaligned_le32((u8 *)variable - (at + 7), at + 3);
	return at + 7;
}

/* For nl_enter_from_stub(). */
static inline u8 *put_spill(u8 *at)
{
	at = put_access(at, "\x48\x89\x0d", &nl_spilled.rcx);
	return put_access(at, "\x4c\x89\x1d", &nl_spilled.r11);
}

/* movabs $ip, %rcx */
static inline u8 *put_return_address(u8 *at, unsigned long ip)
{
	memcpy(at, "\x48\xb9", 2);
	put_unaligned_le64(ip, at + 2);
	return at + 10;
}

#endif
