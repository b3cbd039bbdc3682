// SPDX-License-Identifier: GPL-2.0
/*
 * Finds rdrand, rdseed and rdpid in an ELF file. Their bytes also turn up
 * inside other instructions and in tables kept among the code, where a patch
 * would corrupt the program, so every match has to be confirmed by decoding.
 */
#include <linux/elf.h>
#include <linux/minmax.h>
#include <linux/string.h>
#include <linux/unaligned.h>
#include <asm/insn.h>

#include "leaks.h"

/* 0f c7, then a ModRM byte that names a register and /6 or /7. */
#define OPCODE_SIZE	3
#define FIRST_MODRM	0xf0
#define RDSEED_MODRM	0xf8
#define REP_PREFIX	0xf3	/* turns rdseed into rdpid, and rdrand into senduipi */

/* Where no function is known, decoding starts at several places before a match. */
#define LEAD_IN		48
#define STARTS		16
#define MIN_AGREEING	4
#define CARRY_WITHIN	6	/* instructions */

/* The pointer encodings that linkers use in .eh_frame_hdr. */
#define EH_UDATA4	0x03
#define EH_PCREL_SDATA4	0x1b
#define EH_DATAREL_SDATA4 0x3b

#define EACH_BYTE(byte)	(0x0101010101010101ULL * (byte))

struct elf {
	const u8 *image;
	u64 size;
	const Elf64_Ehdr *header;
	const Elf64_Phdr *segments;
};

/* File offsets. */
struct range {
	u64 start;
	u64 end;
};

struct eh_header {
	u8 version;
	u8 frame_encoding;
	u8 count_encoding;
	u8 table_encoding;
	s32 frame;
	u32 count;
	struct {
		s32 function;
		s32 description;
	} table[];		/* sorted, and relative to this header */
} __packed;

struct eh_description {
	u32 length;
	u32 common;
	s32 function;
	u32 function_size;
} __packed;

enum verdict { UNDECODABLE, MISSED, REACHED };

static const void *bytes_at(const struct elf *elf, u64 offset, u64 size)
{
	return offset <= elf->size && size <= elf->size - offset ? elf->image + offset : NULL;
}

static const void *bytes_at_address(const struct elf *elf, u64 address, u64 size)
{
	for (unsigned int i = 0; i < elf->header->e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return bytes_at(elf, segment->p_offset + address - segment->p_vaddr, size);
	}
	return NULL;
}

static const struct eh_header *find_unwind_table(const struct elf *elf, u64 *address)
{
	for (unsigned int i = 0; i < elf->header->e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];
		const struct eh_header *eh = bytes_at(elf, segment->p_offset, sizeof(*eh));

		if (segment->p_type != PT_GNU_EH_FRAME || !eh)
			continue;
		if (eh->version != 1 || eh->frame_encoding != EH_PCREL_SDATA4 ||
		    eh->count_encoding != EH_UDATA4 || eh->table_encoding != EH_DATAREL_SDATA4 ||
		    !bytes_at(elf, segment->p_offset + sizeof(*eh), eh->count * sizeof(*eh->table)))
			return NULL;
		*address = segment->p_vaddr;
		return eh;
	}
	return NULL;
}

/* How far `address` is into its function, or -1 if the unwind table does not say. */
static s64 depth_in_function(const struct elf *elf, u64 address)
{
	const struct eh_description *description;
	u64 base, function, described_at;
	const struct eh_header *eh = find_unwind_table(elf, &base);
	u32 low = 0, high = eh ? eh->count : 0;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (base + eh->table[middle].function <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return -1;
	function = base + eh->table[low - 1].function;
	described_at = base + eh->table[low - 1].description;
	description = bytes_at_address(elf, described_at, sizeof(*description));

	/* If the start reads right as a relative 32-bit number, so does the size. */
	if (!description ||
	    described_at + offsetof(struct eh_description, function) + description->function !=
	    function || address - function >= description->function_size)
		return -1;
	return address - function;
}

/* Narrows a segment to the section of code that holds `match`, if sections are listed. */
static bool narrow_to_code(const struct elf *elf, u64 match, struct range *code)
{
	unsigned int count = elf->header->e_shnum;
	const Elf64_Shdr *sections = bytes_at(elf, elf->header->e_shoff, count * sizeof(*sections));

	if (!count || !sections || elf->header->e_shentsize != sizeof(*sections))
		return true;
	for (const Elf64_Shdr *section = sections; section < sections + count; section++) {
		if (section->sh_flags & SHF_EXECINSTR &&
		    match - section->sh_offset < section->sh_size) {
			code->start = max_t(u64, code->start, section->sh_offset);
			return true;
		}
	}
	return false;
}

static bool decode(const struct elf *elf, u64 at, struct insn *insn)
{
	return at < elf->size &&
	       !insn_decode(insn, elf->image + at, min_t(u64, elf->size - at, MAX_INSN_SIZE),
			    INSN_MODE_64) && insn->length;
}

/* A one-byte opcode as it is, 0f xx as 0x0fxx, and anything else as -1. */
static int opcode_of(const struct insn *insn)
{
	if (insn->vex_prefix.nbytes || insn->rex_prefix.nbytes > 1 || insn->opcode.nbytes > 2)
		return -1;
	if (insn->opcode.nbytes == 1)
		return insn->opcode.bytes[0];
	return insn->opcode.bytes[0] << 8 | insn->opcode.bytes[1];
}

static bool has_rep_prefix(const struct insn *insn)
{
	return memchr(insn->prefixes.bytes, REP_PREFIX, sizeof(insn->prefixes.bytes));
}

/* Invalid in 64-bit mode, privileged, or of no use to a program: a sign of data. */
static bool is_outlandish(const struct insn *insn)
{
	switch (opcode_of(insn)) {
	case 0x06: case 0x07: case 0x0e: case 0x16: case 0x17: case 0x1e: case 0x1f:
	case 0x27: case 0x2f: case 0x37: case 0x3f: case 0x60: case 0x61: case 0x6c ... 0x6f:
	case 0x82: case 0x8c: case 0x8e: case 0x9a: case 0x9e ... 0xa3: case 0xc8:
	case 0xca: case 0xcb: case 0xce: case 0xcf: case 0xd4 ... 0xd7: case 0xe0: case 0xe1:
	case 0xe4 ... 0xe7: case 0xea: case 0xec ... 0xef: case 0xf1: case 0xfa: case 0xfb:
		return true;
	default:
		return false;
	}
}

static bool reads_carry(const struct insn *insn)
{
	bool on_register = X86_MODRM_MOD(insn->modrm.value) == 3;
	unsigned int extension = X86_MODRM_REG(insn->modrm.value);

	switch (opcode_of(insn)) {
	case 0x72: case 0x73: case 0x0f82: case 0x0f83:		/* jc, jnc */
	case 0x0f42: case 0x0f43: case 0x0f92: case 0x0f93:	/* cmovc, setc and opposites */
		return true;
	case 0x11: case 0x13: case 0x19: case 0x1b:		/* adc, sbb */
		return on_register;
	case 0x83:						/* the same with a constant */
		return extension == 2 || extension == 3;
	default:
		return false;
	}
}

static bool is_move(const struct insn *insn)
{
	switch (opcode_of(insn)) {
	case 0x63: case 0x88 ... 0x8b: case 0x8d: case 0x90: case 0xb8 ... 0xbf: case 0xc7:
	case 0x0f1f: case 0x0fb6: case 0x0fb7:
		return true;
	default:
		return false;
	}
}

/* Whether decoding from `at` meets an instruction whose opcode is the one at `match`. */
static enum verdict decode_to(const struct elf *elf, u64 at, u64 match, bool wary,
			      struct insn *insn)
{
	do {
		if (!decode(elf, at, insn) || (wary && is_outlandish(insn)))
			return UNDECODABLE;
		at += insn->length;
	} while (at <= match);

	if (at != match + OPCODE_SIZE || opcode_of(insn) != 0x0fc7 ||
	    insn->modrm.bytes[0] < (has_rep_prefix(insn) ? RDSEED_MODRM : FIRST_MODRM))
		return MISSED;
	return REACHED;
}

/* rdrand and rdseed can fail, which they report in the carry flag. */
static bool carry_is_read(const struct elf *elf, u64 at)
{
	struct insn insn;

	for (unsigned int i = 0; i < CARRY_WITHIN && decode(elf, at, &insn); i++) {
		if (!is_move(&insn))
			return reads_carry(&insn);
		at += insn.length;
	}
	return false;
}

/* Decoding that starts inside an instruction soon falls into step with the real ones. */
static bool looks_real(const struct elf *elf, u64 match, struct range code)
{
	unsigned int votes[REACHED + 1] = {};
	bool is_rdpid = false;
	struct insn insn;

	if (!narrow_to_code(elf, match, &code))
		return false;
	for (unsigned int i = 0; i < STARTS; i++) {
		u64 start = match - min_t(u64, LEAD_IN - i, match - code.start);
		enum verdict verdict = decode_to(elf, start, match, true, &insn);

		votes[verdict]++;
		if (verdict == REACHED)
			is_rdpid = has_rep_prefix(&insn);
	}
	return votes[REACHED] >= MIN_AGREEING && votes[REACHED] > 2 * votes[MISSED] &&
	       (is_rdpid || carry_is_read(elf, match + OPCODE_SIZE));
}

static bool confirm(const struct elf *elf, const Elf64_Phdr *segment, u64 match, struct range code)
{
	s64 depth = depth_in_function(elf, segment->p_vaddr + match - segment->p_offset);
	enum verdict verdict = UNDECODABLE;
	struct insn insn;

	if (depth >= 0 && depth <= match - code.start)
		verdict = decode_to(elf, match - depth, match, false, &insn);
	return verdict == UNDECODABLE ? looks_real(elf, match, code) : verdict == REACHED;
}

/* Whether 0f c7 starts at any of eight bytes. */
static bool any_opcode(const u8 *bytes)
{
	u64 unlike = (get_unaligned((u64 *)bytes) ^ EACH_BYTE(0x0f)) |
		     (get_unaligned((u64 *)(bytes + 1)) ^ EACH_BYTE(0xc7));

	return (unlike - EACH_BYTE(0x01)) & ~unlike & EACH_BYTE(0x80);
}

/* The first match from `at` on, or `end`. */
static u64 next_match(const u8 *image, u64 at, u64 end)
{
	for (;; at++) {
		while (at + sizeof(u64) < end && !any_opcode(image + at))
			at += sizeof(u64);
		if (at + OPCODE_SIZE > end)
			return end;
		if (image[at] == 0x0f && image[at + 1] == 0xc7 && image[at + 2] >= FIRST_MODRM)
			return at;
	}
}

static bool open_elf(struct elf *elf)
{
	const Elf64_Ehdr *header = bytes_at(elf, 0, sizeof(*header));

	if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64 ||
	    header->e_phentsize != sizeof(Elf64_Phdr))
		return false;
	elf->header = header;
	elf->segments = bytes_at(elf, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
	return elf->segments;
}

unsigned int nl_scan_for_leaks(const u8 *image, u64 size, u64 *offsets, unsigned int room)
{
	struct elf elf = { .image = image, .size = size };
	unsigned int count = 0;
	u64 at = 0;

	if (!open_elf(&elf))
		return 0;
	for (unsigned int i = 0; i < elf.header->e_phnum; i++) {
		const Elf64_Phdr *segment = &elf.segments[i];
		struct range code = { segment->p_offset, segment->p_offset + segment->p_filesz };

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    !bytes_at(&elf, segment->p_offset, segment->p_filesz))
			continue;
		/* Never going back keeps the offsets in order. */
		at = max(at, code.start);
		for (; (at = next_match(image, at, code.end)) < code.end; at++) {
			if (!confirm(&elf, segment, at, code))
				continue;
			if (count < room)
				offsets[count] = at;
			count++;
		}
	}
	return count;
}
