/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reading programs' instructions. A site is one that the kernel counts or
 * answers itself, and its key is the byte that is changed to make it trap.
 */
#ifndef NETLAPSE_CODE_H
#define NETLAPSE_CODE_H

#include <linux/bits.h>
#include <linux/types.h>
#include <asm/insn.h>
#include <asm/page.h>

#define NL_LOCK	0xf0
#define NL_REP	0xf3

enum nl_site { NL_ATOMIC, NL_PAUSE, NL_LEAK, NL_CPUID, NL_ORDINARY };

#define NL_COUNTED_KINDS	2
#define NL_COUNTED		(BIT(NL_ATOMIC) | BIT(NL_PAUSE))

/* What is known of some executable bytes. */
enum nl_trust {
	NL_UNKNOWN,	/* they may well be data */
	NL_TEXT,	/* they are a program's text, which is seldom data */
	NL_FUNCTION,	/* they are one function */
};

struct nl_code {
	const u8 *bytes;
	u64 start, end;		/* offsets from `bytes` */
	enum nl_trust trust;
};

/* decode.c */
bool nl_decode(struct insn *insn, const u8 *bytes, u64 size);
enum nl_site nl_site_kind(const struct insn *insn, unsigned int *key);
bool nl_has_prefix(const struct insn *insn, u8 prefix);

/* A one-byte opcode as it is, 0f xx as 0x0fxx, and anything else as -1. */
int nl_opcode(const struct insn *insn);

/* Plain arithmetic that reads its memory operand and writes it back. */
bool nl_updates_memory(const struct insn *insn);

/* A relative jump, with or without a condition. */
bool nl_is_branch(const struct insn *insn);
bool nl_goes_no_further(const struct insn *insn);

/* What compilers emit often, and what is invalid or privileged. */
bool nl_is_common(const struct insn *insn);
bool nl_is_outlandish(const struct insn *insn);

static inline bool nl_has_memory_operand(const struct insn *insn)
{
	return insn->modrm.nbytes && X86_MODRM_MOD(insn->modrm.value) != 3;
}

static inline bool nl_is_ip_relative(const struct insn *insn)
{
	return insn->modrm.nbytes && (insn->modrm.value & 0xc7) == 0x05;
}

/* elf.c. The first segment of code that ends after `from`, and the least that holds `at`. */
bool nl_elf_segment(const u8 *image, u64 size, u64 from, struct nl_code *code);
bool nl_elf_code(const u8 *image, u64 size, u64 at, struct nl_code *code);

/* scan.c. These count the sites of some kinds, and store their keys' offsets in order. */
#define NL_MOST_KEYS	(PAGE_SIZE / 2)		/* in a page */
#define NL_UNSURE	BIT(31)			/* in a file's key: it may be a leak, or not */
unsigned int nl_scan_page(const u8 *page, enum nl_trust trust, unsigned int kinds, u16 *keys);
unsigned int nl_scan_file(const u8 *image, u64 size, u64 from, u64 to, unsigned int kinds,
			  u32 *keys, unsigned int room);

/* The key of the first thing in a range that could be a leak of these kinds, or `to`. */
u64 nl_find_suspect(const struct nl_code *code, u64 from, u64 to, unsigned int kinds);

#endif
