// SPDX-License-Identifier: GPL-2.0
/*
 * Finds sites. Their bytes also turn up inside other instructions and in data
 * among the code, where a mark would corrupt the program, so every match has to
 * be confirmed by decoding. A site that is missed is missed in every run.
 */
#include <linux/minmax.h>
#include <linux/string.h>
#include <linux/unaligned.h>

#include "code.h"

/* Where no function is known, this many bytes before a match must read as code. */
#define LEAD_IN		96
#define LEAST_LEAD_IN	48
#define PADDING		8	/* zeros, after which code may begin */
#define LEAD_OUT	6	/* instructions */
#define LONGEST_LOOP	256

#define EACH_BYTE(byte)	(0x0101010101010101ULL * (byte))

/* An instruction, and where it starts. */
struct found {
	u64 at;
	struct insn insn;
};

static bool decode(const struct nl_code *code, u64 at, struct insn *insn)
{
	return at < code->end && nl_decode(insn, code->bytes + at, code->end - at);
}

/* Decodes from `found->at` to the instruction that holds `match`. */
static bool walk(const struct nl_code *code, u64 match, bool only_common, struct found *found)
{
	for (;; found->at += found->insn.length) {
		if (!decode(code, found->at, &found->insn) ||
		    (only_common ? !nl_is_common(&found->insn) : nl_is_outlandish(&found->insn)))
			return false;
		if (found->at + found->insn.length > match)
			return true;
	}
}

enum reading { UNREACHED, POSSIBLE, LIKELY };

/* The instructions that could hold a match: the last of them, and the best of each sort. */
struct readings {
	unsigned int count;
	struct found found;
	enum reading as_site, as_other;
};

static enum nl_site kind_at(const struct nl_code *code, const struct found *found, u64 match)
{
	unsigned int key;
	enum nl_site kind = nl_site_kind(&found->insn, &key);
	const u8 *before = code->bytes + found->at - 2;

	/* The C library jumps over some lock prefixes. */
	if (found->at >= code->start + 2 && (before[0] & 0xf0) == 0x70 && before[1] == 1)
		return NL_ORDINARY;
	/* A site is patched within the page that it starts in. */
	if (BIT(kind) & NL_COUNTED && found->at / PAGE_SIZE != match / PAGE_SIZE)
		return NL_ORDINARY;
	return found->at + key == match ? kind : NL_ORDINARY;
}

/*
 * If these bytes are code, an instruction starts at one of the first fifteen.
 * So where all readings agree on the one that holds `match`, they are right.
 */
static struct readings read_every_way(const struct nl_code *code, u64 start, u64 match)
{
	struct readings all = {};
	u8 reached[LEAD_IN + 1] = {};
	struct insn insn;

	memset(reached, LIKELY, MAX_INSN_SIZE);
	for (u64 at = start; at <= match; at++) {
		enum reading reading = reached[at - start], *best;

		if (!reading || !decode(code, at, &insn) || nl_is_outlandish(&insn))
			continue;
		if (!nl_is_common(&insn))
			reading = POSSIBLE;
		if (at + insn.length <= match) {
			reached[at + insn.length - start] = max_t(u8, reached[at + insn.length - start], reading);
			continue;
		}
		all.count++;
		all.found = (struct found){ at, insn };
		best = kind_at(code, &all.found, match) == NL_ORDINARY ? &all.as_other : &all.as_site;
		*best = max(*best, reading);
	}
	return all;
}

static u64 after_padding(const struct nl_code *code, u64 start, u64 match)
{
	for (u64 at = match; at >= start + PADDING; at--)
		if (!get_unaligned((u64 *)(code->bytes + at - PADDING)))
			return at;
	return start;
}

static bool leads_on(const struct nl_code *code, u64 at, unsigned int count)
{
	struct insn insn;

	for (; count && at + MAX_INSN_SIZE <= code->end; count--, at += insn.length) {
		if (!decode(code, at, &insn) || !nl_is_common(&insn))
			return false;
		if (nl_goes_no_further(&insn))
			break;
	}
	return true;
}

/* Whether a branch soon after the site leads back to it. */
static bool is_in_loop(const struct nl_code *code, u64 site)
{
	struct insn insn;

	for (u64 at = site; at < site + LONGEST_LOOP; at += insn.length) {
		struct found turn;

		if (!decode(code, at, &insn) || !nl_is_common(&insn))
			return false;
		turn.at = at + insn.length + insn.immediate.value;
		if (nl_is_branch(&insn) && turn.at >= code->start && turn.at <= site &&
		    site - turn.at < LONGEST_LOOP && walk(code, site, true, &turn) && turn.at == site)
			return leads_on(code, at, 3);
	}
	return false;
}

static bool reads_carry(const struct insn *insn)
{
	bool on_register = X86_MODRM_MOD(insn->modrm.value) == 3;
	unsigned int extension = X86_MODRM_REG(insn->modrm.value);

	switch (nl_opcode(insn)) {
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
	switch (nl_opcode(insn)) {
	case 0x63: case 0x88 ... 0x8b: case 0x8d: case 0x90: case 0xb8 ... 0xbf: case 0xc7:
	case 0x0f1f: case 0x0fb6: case 0x0fb7:
		return true;
	default:
		return false;
	}
}

/* rdrand and rdseed can fail, which they report in the carry flag. */
static bool carry_is_read(const struct nl_code *code, u64 at)
{
	struct insn insn;

	for (unsigned int i = 0; i < LEAD_OUT && decode(code, at, &insn); i++) {
		if (!is_move(&insn))
			return reads_carry(&insn);
		at += insn.length;
	}
	return false;
}

/* Whether the bytes before a cpuid clear eax or ecx, or load one with a leaf's number. */
static bool is_given_a_leaf(const struct nl_code *code, u64 match)
{
	const u8 *start = code->bytes + match - 1;

	if (start[1] != 0xa2 || match < code->start + 6)
		return false;
	if ((start[-2] | 2) == 0x33 && (start[-1] == 0xc0 || start[-1] == 0xc9))
		return true;
	return (start[-5] | 1) == 0xb9 && !(get_unaligned_le32(start - 4) & 0x3fffffc0);
}

/* Where code begins just before the match, there is one reading, if it is all common code. */
static struct readings read_lead_in(const struct nl_code *code, u64 match, bool *has_context)
{
	u64 lead_in = match - min_t(u64, LEAD_IN, match - code->start);
	u64 start = after_padding(code, lead_in, match);
	struct readings one = { .count = 1, .found.at = start };

	*has_context = match - start >= LEAST_LEAD_IN;
	if (!*has_context && walk(code, match, true, &one.found)) {
		*(kind_at(code, &one.found, match) == NL_ORDINARY ? &one.as_other : &one.as_site) = LIKELY;
		return one;
	}
	if (match - lead_in < LEAST_LEAD_IN)
		return (struct readings){};
	return read_every_way(code, *has_context ? start : lead_in, match);
}

/* The shorter the pattern and the less known of the place, the more it takes. */
static enum nl_site guess(const struct nl_code *code, u64 match)
{
	bool has_context;
	struct readings all = read_lead_in(code, match, &has_context);
	const struct found *found = &all.found;
	enum nl_site kind = all.count == 1 ? kind_at(code, found, match) : NL_ORDINARY;

	if (is_given_a_leaf(code, match) && all.as_site >= all.as_other && leads_on(code, match + 1, 2))
		return NL_CPUID;
	if (kind == NL_LEAK && carry_is_read(code, found->at + found->insn.length))
		return kind;
	if (kind == NL_ORDINARY || all.as_site != LIKELY || !leads_on(code, found->at, LEAD_OUT))
		return NL_ORDINARY;
	if (found->insn.opcode.nbytes > 1 && kind != NL_CPUID)
		return kind;
	if (has_context && (code->trust == NL_TEXT || kind == NL_CPUID))
		return kind;
	return code->bytes[match] >= NL_LOCK && is_in_loop(code, found->at) ? kind : NL_ORDINARY;
}

/* Whether the match reads as a leak at least as well as it reads as anything else. */
static bool is_suspect(const struct nl_code *code, u64 match)
{
	u64 next = match + (code->bytes[match] == 0xa2 ? 1 : 2);
	struct readings all;
	bool has_context;

	if (code->bytes[match] != 0xa2 && code->bytes[match] != 0xc7)
		return false;
	all = read_lead_in(code, match, &has_context);
	if (all.as_site < all.as_other)
		return false;
	if (all.as_site == LIKELY)
		return leads_on(code, next, 1);
	if (all.as_site == POSSIBLE)
		return leads_on(code, next, LEAD_OUT);
	return code->bytes[match] == 0xc7 && carry_is_read(code, next) && leads_on(code, next, 2);
}

/* `cursor` is the start of an instruction of the function, and moves on. */
static enum nl_site confirm(const struct nl_code *code, u64 match, u64 *cursor, bool *is_sure)
{
	struct found found = { .at = *cursor };
	struct nl_code unknown = *code;

	*is_sure = code->trust == NL_FUNCTION && walk(code, match, false, &found);
	*cursor = found.at;
	if (*is_sure)
		return kind_at(code, &found, match);
	if (code->trust == NL_FUNCTION)
		unknown.trust = NL_UNKNOWN;
	return guess(&unknown, match);
}

/* A quick look at four bytes, from the one before the key. */
static unsigned int might_be(const u8 *key, bool is_first)
{
	bool escaped = !is_first && key[-1] == 0x0f;

	switch (*key) {
	case NL_LOCK:
		return BIT(NL_ATOMIC);
	case NL_REP:
		return key[1] == 0x90 ? BIT(NL_PAUSE) : 0;
	case 0x86: case 0x87:
		return !escaped && key[1] < 0xc0 ? BIT(NL_ATOMIC) : 0;
	case 0xc7:
		return escaped && key[1] >= 0xf0 ? BIT(NL_LEAK) : 0;
	case 0xa2:
		return escaped ? BIT(NL_CPUID) : 0;
	default:
		return 0;
	}
}

static u64 zero_bytes(u64 word)
{
	return (word - EACH_BYTE(0x01)) & ~word & EACH_BYTE(0x80);
}

/* Whether a key may be among eight bytes. */
static bool any_key(const u8 *bytes, unsigned int kinds)
{
	u64 word = get_unaligned((u64 *)bytes), escape;

	if (kinds & NL_COUNTED &&
	    (zero_bytes((word & EACH_BYTE(0xfc)) ^ EACH_BYTE(NL_LOCK)) ||
	     zero_bytes((word & EACH_BYTE(0xfe)) ^ EACH_BYTE(0x86))))
		return true;
	escape = get_unaligned((u64 *)(bytes - 1)) ^ EACH_BYTE(0x0f);
	return zero_bytes(escape | (word ^ EACH_BYTE(0xc7))) |
	       zero_bytes(escape | (word ^ EACH_BYTE(0xa2)));
}

/* The first match from `at` on, or `end`. */
static u64 next_match(const struct nl_code *code, u64 at, u64 end, unsigned int kinds)
{
	const u8 *bytes = code->bytes;
	struct insn insn;
	unsigned int key;

	while (at < end) {
		u64 stop = min(at + sizeof(u64), end);

		if (at && at + sizeof(u64) <= end && !any_key(bytes + at, kinds))
			at = stop;
		for (; at < stop && at + 1 < code->end; at++) {
			if (!(might_be(bytes + at, !at) & kinds))
				continue;
			if (bytes[at] != NL_LOCK ||
			    (decode(code, at, &insn) && nl_site_kind(&insn, &key) == NL_ATOMIC))
				return at;
		}
		at = stop;
	}
	return end;
}

unsigned int nl_scan_page(const u8 *page, enum nl_trust trust, unsigned int kinds, u16 *keys)
{
	struct nl_code code = { .bytes = page, .end = PAGE_SIZE, .trust = trust };
	unsigned int count = 0;

	for (u64 at = 0; (at = next_match(&code, at, code.end, kinds)) < code.end; at++)
		if (BIT(guess(&code, at)) & kinds)
			keys[count++] = at;
	return count;
}

u64 nl_find_suspect(const struct nl_code *code, u64 from, u64 to, unsigned int kinds)
{
	while ((from = next_match(code, from, to, kinds)) < to && !is_suspect(code, from) &&
	       !(BIT(guess(code, from)) & kinds))
		from++;
	return from;
}

unsigned int nl_scan_file(const u8 *image, u64 size, u64 from, u64 to, unsigned int kinds,
			  u32 *keys, unsigned int room)
{
	struct nl_code segment, code = {};
	unsigned int count = 0;
	u64 at = from, cursor = 0;
	bool is_sure;

	/* A file of another format has its code anywhere, and data all around it. */
	if (!nl_elf_segment(image, size, 0, &segment)) {
		code = (struct nl_code){ .bytes = image, .end = size };
		to = min(to, size);
		while (count < room && (at = nl_find_suspect(&code, at, to, kinds & ~NL_COUNTED)) < to)
			keys[count++] = (at++ - from) | NL_UNSURE;
		return count;
	}
	while (at < to && nl_elf_segment(image, size, at, &segment) && segment.start < to) {
		u64 end = min(segment.end, to);

		for (at = max(at, segment.start); (at = next_match(&segment, at, end, kinds)) < end; at++) {
			if (code.trust != NL_FUNCTION || at >= code.end) {
				if (!nl_elf_code(image, size, at, &code))
					continue;
				cursor = code.start;
			}
			if (count == room)
				break;
			if (BIT(confirm(&code, at, &cursor, &is_sure)) & kinds)
				keys[count++] = at - from;
			else if (!is_sure && is_suspect(&code, at))
				keys[count++] = (at - from) | NL_UNSURE;
		}
	}
	return count;
}
