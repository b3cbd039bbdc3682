// SPDX-License-Identifier: GPL-2.0
/*
 * Runs counted sites. At its first trap a site gets a stub, which holds a copy
 * of the instruction and then counts it, and becomes a jump to that stub.
 *
 * Most sites are shorter than a jump. For choice the jump covers what follows,
 * which the stub then holds too, and has a byte that traps wherever one of those
 * instructions starts. Else it leaves those bytes as they are, and the stub is
 * put where they happen to point (Duck et al., "Binary Rewriting without Control
 * Flow Recovery"). Failing both, the site goes on trapping.
 *
 * A stub changes no flag and no stack, and counts only once the instruction is
 * done. A thread never rests in one: each of its points stands for an address in
 * the program. So patches can come and go without the guest's noticing.
 */
#include <linux/hash.h>
#include <linux/mman.h>
#include <linux/unaligned.h>

#include "sites.h"

#define MOST_PATCHES	(NL_CALL_STUB - 1)
#define BUCKET_BITS	12
#define MOST_HELD	4	/* instructions in a stub */
#define MOST_COUNTS	3	/* as a site has two bytes or more */
#define LONGEST_STUB	384
#define LONGEST_SPAN	(NL_JUMP_SIZE - 1 + MAX_INSN_SIZE)
#define MOST_PADS	3
#define PAD		0x2e	/* a prefix that a jump ignores */
#define NOP		0x90
#define INT3		0xcc

/* Jumps into what a patch covers: in all, and with no site counted in between. */
#define MOST_STRAYS	4
#define MOST_LOOPS	16

enum style { COVERING, PUNNING, TRAPPING, FAR, STYLES };

struct point {
	u16 at;			/* in the stub */
	u8 origin;		/* from the site */
	u8 owed;		/* the kind of site just done, and yet to be counted */
};

struct patch {
	unsigned long site, stub;
	u16 next;		/* in its bucket, or among the free */
	u16 size;		/* of the stub */
	u8 span;		/* the bytes from the site on that it stands for or relies on */
	u8 style, strays;
	u8 borrowed;		/* FAR: the register that holds the operand's address */
	u8 jump_size;
	u8 before[NL_JUMP_SIZE + MOST_PADS];
	u8 point_count;
	struct point points[MOST_HELD + MOST_COUNTS + 1];
};

/* A site and what follows it, as far as one page holds them. */
struct text {
	unsigned long site;
	bool is_view;
	unsigned int size, mapped;
	u8 bytes[LONGEST_SPAN + MOST_PADS];
	unsigned int count;
	struct held {
		struct insn insn;
		enum nl_site kind;
	} held[MOST_HELD];
};

struct nl_counters nl_counters __seat_state;

static struct {
	unsigned int used;	/* patch 0 stands for none */
	u16 free;
	unsigned long low, high;
	bool is_open;		/* the page that is being patched is writable */
	unsigned long borrowed;	/* the value that a FAR stub has put aside */
	u64 stray_left;		/* the counters at the last stray jump */
	unsigned int loops;
	unsigned long bare, bare_end;	/* an instruction that is to show as it is */
	unsigned long unmarked;	/* its key, if that has lost its mark */
} all __seat_state;

static struct patch patches[MOST_PATCHES + 1] __seat_roomy;
static u16 buckets[1 << BUCKET_BITS] __seat_roomy;

static u16 *bucket_of(unsigned long address)
{
	return &buckets[(address / PAGE_SIZE) % ARRAY_SIZE(buckets)];
}

static struct patch *overlapping(unsigned long start, unsigned long end)
{
	if (end <= all.low || start >= all.high)
		return NULL;
	for (u16 index = *bucket_of(start); index; index = patches[index].next)
		if (patches[index].site < end && patches[index].site + patches[index].span > start)
			return &patches[index];
	return NULL;
}

/* Within a page. */
bool nl_sites_overlap(unsigned long start, unsigned long end)
{
	return overlapping(start, end);
}

static void release(u16 *link)
{
	u16 index = *link;

	nl_free_stub(patches[index].stub, patches[index].size);
	*link = patches[index].next;
	patches[index].next = all.free;
	all.free = index;
}

void nl_forget_sites(unsigned long start, unsigned long end)
{
	unsigned long page = max(start, all.low & PAGE_MASK);

	if (all.unmarked >= start && all.unmarked < end)
		all.unmarked = 0;
	for (unsigned int i = 0; i < ARRAY_SIZE(buckets) && page < min(end, all.high); i++) {
		for (u16 *link = bucket_of(page); *link;) {
			if (patches[*link].site >= start && patches[*link].site < end)
				release(link);
			else
				link = &patches[*link].next;
		}
		page += PAGE_SIZE;
	}
}

/* It splits no host mapping for long, so only a full table of them can refuse it. */
static bool write_code(unsigned long address, const u8 *bytes, unsigned int size)
{
	unsigned long page = address & PAGE_MASK;

	if (!all.is_open && nl_host(mprotect, page, PAGE_SIZE, PROT_READ | PROT_WRITE))
		return false;
	memcpy((void *)address, bytes, size);
	if (!all.is_open)
		nl_host(mprotect, page, PAGE_SIZE, PROT_READ | PROT_EXEC);
	return true;
}

static void rewrite_code(unsigned long address, const u8 *bytes, unsigned int size)
{
	if (!write_code(address, bytes, size))
		nl_die("this machine is out of mappings (vm.max_map_count)");
}

void nl_revert_patch(u16 index)
{
	struct patch *patch = &patches[index];
	u16 *link = bucket_of(patch->site);

	if (patch->jump_size)
		rewrite_code(patch->site, patch->before, patch->jump_size);
	while (*link != index)
		link = &patches[*link].next;
	release(link);
}

/* Writes a stub that will lie at `patch->stub`. */
struct writer {
	struct patch *patch;
	bool failed;		/* something is out of reach */
	unsigned int size;
	unsigned int branch, origin;	/* after the last count, which has no way out yet */
	u8 code[LONGEST_STUB];
};

static void put(struct writer *out, const void *bytes, unsigned int size)
{
	memcpy(out->code + out->size, bytes, size);
	out->size += size;
}

/* An instruction with a 64-bit address or constant. */
static void put_wide(struct writer *out, u8 opcode, unsigned long value)
{
	put(out, (u8[]){ 0x48, opcode }, 2);
	put(out, &value, sizeof(value));
}

/* Sets the 32-bit distance at `field` of the instruction that has just been put. */
static void aim(struct writer *out, unsigned int field, unsigned long target)
{
	long distance = target - (out->patch->stub + out->size);

	out->failed |= distance != (s32)distance;
	put_unaligned_le32(distance, out->code + field);
}

static void put_near(struct writer *out, const u8 *opcode, unsigned int size, unsigned long target)
{
	put(out, opcode, size);
	out->size += sizeof(s32);
	aim(out, out->size - sizeof(s32), target);
}

static void put_far_jump(struct writer *out, unsigned long target)
{
	put(out, "\xff\x25\0\0\0\0", 6);
	put(out, &target, sizeof(target));
}

static void put_point(struct writer *out, unsigned int origin, enum nl_site owed)
{
	out->patch->points[out->patch->point_count++] = (struct point){ out->size, origin, owed };
}

/* Where the last count goes when it has run out. It has to be near. */
static void put_way_out(struct writer *out)
{
	out->code[out->branch - 1] = out->size - out->branch;
	put_wide(out, 0xb9, out->patch->site + out->origin);	/* mov $next, %rcx */
	put_far_jump(out, (unsigned long)nl_site_entry);
}

static void put_count(struct writer *out, enum nl_site kind, unsigned int origin)
{
	unsigned long left = (unsigned long)&nl_counters.left[kind];

	if (out->branch) {
		put(out, "\xeb\x18", 2);			/* jmp over it */
		put_way_out(out);
	}
	put_wide(out, 0xa3, (unsigned long)&nl_counters.rax);	/* mov %rax, rax */
	put_wide(out, 0xa1, left);				/* mov left, %rax */
	put(out, "\x48\x8d\x40\xff", 4);			/* lea -1(%rax), %rax */
	put_wide(out, 0xa3, left);				/* mov %rax, left */
	put(out, "\x48\x91\xe3\x00", 4);			/* xchg %rax, %rcx; jrcxz out */
	out->branch = out->size;
	out->origin = origin;
	put(out, "\x48\x91", 2);				/* xchg %rax, %rcx */
	put_wide(out, 0xa1, (unsigned long)&nl_counters.rax);	/* mov rax, %rax */
}

static void put_copy(struct writer *out, const struct held *held, unsigned long next)
{
	struct insn insn = held->insn;
	int opcode = nl_opcode(&insn);

	if (held->kind == NL_PAUSE) {
		/* Its time is charged, so need not be spent. */
		put(out, (u8[]){ NOP }, 1);
	} else if (opcode == 0xe9 || opcode == 0xeb) {
		put_near(out, "\xe9", 1, next + insn.immediate.value);
	} else if (nl_is_branch(&insn)) {
		put_near(out, (u8[]){ 0x0f, 0x80 | (opcode & 0xf) }, 2, next + insn.immediate.value);
	} else {
		put(out, insn.kaddr, insn.length);
		if (nl_is_ip_relative(&insn))
			aim(out, out->size - insn.length + insn_offset_displacement(&insn),
			    next + insn.displacement.value);
	}
}

/* With no room near the operand, its address goes in rsi or rdi. No site uses those unasked. */
static void put_far_copy(struct writer *out, const struct held *held, unsigned long next)
{
	struct insn insn = held->insn;
	unsigned int modrm = insn_offset_modrm(&insn), start;
	u8 number = X86_MODRM_REG(insn.modrm.value) == 6 ? 7 : 6;

	out->patch->borrowed = number;
	put_near(out, (u8[]){ 0x48, 0x89, number << 3 | 5 }, 3, (unsigned long)&all.borrowed);
	put_wide(out, 0xb8 + number, next + insn.displacement.value);
	put_point(out, 0, NL_ORDINARY);
	start = out->size;
	put(out, insn.kaddr, modrm);
	put(out, (u8[]){ (insn.modrm.value & 0x38) | number }, 1);
	put(out, insn.kaddr + modrm + 5, insn.length - modrm - 5);
	if (insn.rex_prefix.nbytes)
		out->code[start + insn.prefixes.nbytes] &= ~1;
	put_point(out, insn.length, held->kind);
	put_near(out, (u8[]){ 0x48, 0x8b, number << 3 | 5 }, 3, (unsigned long)&all.borrowed);
}

static void write_stub(struct writer *out, struct patch *patch, const struct text *text)
{
	unsigned int origin = 0;

	*out = (struct writer){ .patch = patch };
	patch->point_count = 0;
	for (const struct held *held = text->held; held < text->held + text->count; held++) {
		unsigned int next = origin + held->insn.length;

		if (patch->style == FAR && nl_is_ip_relative(&held->insn)) {
			put_far_copy(out, held, patch->site + next);
		} else {
			put_point(out, origin, NL_ORDINARY);
			put_copy(out, held, patch->site + next);
			if (held->kind != NL_ORDINARY)
				put_point(out, next, held->kind);
		}
		if (held->kind != NL_ORDINARY)
			put_count(out, held->kind, next);
		origin = next;
	}
	put_point(out, origin, NL_ORDINARY);
	if (patch->style == FAR)
		put_far_jump(out, patch->site + origin);
	else
		put_near(out, "\xe9", 1, patch->site + origin);
	put_way_out(out);
}

/* The kind of site that the instruction at `at` is marked as; or -1 if it is otherwise changed. */
static int shown_kind(const struct text *text, unsigned int at, const struct insn *insn)
{
	unsigned int key, size = min_t(unsigned int, insn->length, text->mapped - at);
	enum nl_site kind = nl_site_kind(insn, &key);
	u8 shown[MAX_INSN_SIZE];

	memcpy(shown, (void *)text->site + at, size);
	if (!memcmp(shown, insn->kaddr, size))
		return NL_ORDINARY;
	if (!(BIT(kind) & NL_COUNTED) || key >= size || shown[key] != nl_marked(insn->kaddr[key]))
		return -1;
	shown[key] = insn->kaddr[key];
	return memcmp(shown, insn->kaddr, size) ? -1 : kind;
}

static bool is_movable(const struct text *text, const struct insn *insn, bool is_reached)
{
	int opcode = nl_opcode(insn);
	unsigned int extension = X86_MODRM_REG(insn->modrm.value);

	/* What follows a jump may be data, unless it is padding. */
	if (!is_reached)
		return opcode == INT3 || (text->is_view && (opcode == NOP || opcode == 0x0f1f));
	/* A program that generates code reads such fields back, to change them. */
	if (!text->is_view && !nl_is_branch(insn) &&
	    (insn->immediate.nbytes >= 4 || nl_is_ip_relative(insn) || opcode == 0x0f1f))
		return false;
	switch (opcode) {
	case 0xe8: case 0xf4: case 0x0f00 ... 0x0f0b: case 0x0f30 ... 0x0f37: case 0x0fa2: case 0x0fc7:
		return false;
	case 0xff:
		return extension != 2 && nl_is_common(insn);
	default:
		return nl_is_common(insn);
	}
}

/* Takes in as much of what the jump covers as it can. Gives how many bytes it then holds. */
static unsigned int cover(struct text *text, struct nl_jump *jump)
{
	unsigned int at = text->held[0].insn.length;
	bool is_reached = true;

	while (at < NL_JUMP_SIZE) {
		struct held *held = &text->held[text->count];
		struct insn *insn = &held->insn;
		int kind;

		if (!nl_decode(insn, text->bytes + at, text->mapped - at) ||
		    !is_movable(text, insn, is_reached) ||
		    overlapping(text->site + at, text->site + at + insn->length))
			break;
		kind = shown_kind(text, at, insn);
		if (kind < 0)
			break;
		held->kind = kind;
		text->count++;
		jump->bytes[at - 1] = NL_TRAP_BYTE;
		is_reached &= !nl_goes_no_further(insn);
		at += insn->length;
	}
	return at;
}

/* False if the bytes that the jump would rely on may yet change. */
static bool plan_jump(struct patch *patch, struct text *text, unsigned int pads,
		      struct nl_jump *jump)
{
	unsigned int size = NL_JUMP_SIZE + pads, held = text->held[0].insn.length;

	if (size > text->mapped || pads >= held)
		return false;
	jump->from += pads;
	if (patch->style == COVERING)
		held = cover(text, jump);
	for (unsigned int at = held; at < size; at++) {
		if (((u8 *)text->site)[at] != text->bytes[at])
			return false;
		jump->bytes[at - pads - 1] = text->bytes[at];
	}
	patch->jump_size = size;
	patch->span = max(held, size);
	return !overlapping(text->site, text->site + patch->span) &&
	       (text->site >= all.bare_end || text->site + patch->span <= all.bare);
}

static bool try_patch(u16 index, struct text *text, enum style style, unsigned int pads)
{
	struct patch *patch = &patches[index];
	struct nl_jump jump = {
		text->site + NL_JUMP_SIZE, { NL_ANY_BYTE, NL_ANY_BYTE, NL_ANY_BYTE, NL_ANY_BYTE },
	};
	u8 code[NL_JUMP_SIZE + MOST_PADS] = { PAD, PAD, PAD };
	struct writer out;

	*patch = (struct patch){ .site = text->site, .span = text->held[0].insn.length, .style = style };
	text->count = 1;
	if (style < TRAPPING && !plan_jump(patch, text, pads, &jump))
		return false;
	write_stub(&out, patch, text);
	patch->size = out.size;
	patch->stub = nl_place_stub(style == FAR ? NULL : &jump, out.size, index);
	if (!patch->stub)
		return false;
	write_stub(&out, patch, text);
	memcpy((void *)patch->stub, out.code, out.size);

	code[pads] = 0xe9;
	put_unaligned_le32(patch->stub - jump.from, code + pads + 1);
	memcpy(patch->before, (void *)patch->site, patch->jump_size);
	if (out.failed || (patch->jump_size && !write_code(patch->site, code, patch->jump_size))) {
		nl_free_stub(patch->stub, patch->size);
		return false;
	}
	return true;
}

/* False if this is no marked site. It must not change RAM, since it need not be called. */
static bool read_site(struct text *text, unsigned long site)
{
	unsigned int in_page = PAGE_SIZE - offset_in_page(site);
	struct held *first = text->held;
	int kind;

	text->site = site;
	text->is_view = nl_find_view(current->mm, site);
	text->mapped = min_t(unsigned int, sizeof(text->bytes), in_page);
	text->size = text->is_view && nl_find_view(current->mm, site + in_page) ? sizeof(text->bytes)
										  : text->mapped;
	if ((!text->is_view && !nl_resident(site)) ||
	    nl_read_code(text->bytes, site, text->size) != text->size ||
	    !nl_decode(&first->insn, text->bytes, text->size))
		return false;
	kind = shown_kind(text, 0, &first->insn);
	first->kind = kind;
	return kind >= 0 && kind != NL_ORDINARY;
}

static void tell_other_seats(const struct text *text)
{
	struct vm_area_struct *vma = nl_find_view(current->mm, text->site);
	unsigned int key;

	nl_site_kind(&text->held[0].insn, &key);
	if (vma)
		nl_note_site_ran(file_inode(vma->vm_file), nl_file_offset(vma, text->site) + key, key);
}

static bool patch_site(unsigned long site, enum style style)
{
	struct text text;
	u16 index;

	if (!read_site(&text, site))
		return false;
	if (!all.is_open)
		tell_other_seats(&text);
	if (!all.free && all.used < MOST_PATCHES)
		all.free = ++all.used;
	index = all.free;
	all.free = patches[index].next;

	for (; index && style < STYLES; style++) {
		for (unsigned int pads = 0; pads <= (style == PUNNING ? MOST_PADS : 0); pads++) {
			if (!try_patch(index, &text, style, pads))
				continue;
			patches[index].next = *bucket_of(site);
			*bucket_of(site) = index;
			all.low = all.high ? min(all.low, site) : site;
			all.high = max(all.high, site + LONGEST_SPAN);
			return true;
		}
	}
	/* Out of room, so everything starts afresh. */
	all.is_open = false;
	nl_unmap(0, TASK_SIZE);
	memset(patches, 0, (all.used + 1) * sizeof(*patches));
	all = (typeof(all)){};
	return true;
}

/* For a marked page that is writable. False if everything has been unmapped. */
bool nl_patch_open_site(unsigned long site)
{
	all.is_open = true;
	if (!overlapping(site, site + 1))
		patch_site(site, COVERING);
	return xchg(&all.is_open, false);
}

/* Takes marks and jumps off one instruction, or none, and puts back those of the last. */
void nl_bare_instruction(unsigned long ip, unsigned int size)
{
	struct patch *patch;
	struct text text;
	unsigned int key;
	u8 byte;

	if (all.unmarked && ip != all.bare) {
		byte = nl_marked(*(u8 *)all.unmarked);
		rewrite_code(xchg(&all.unmarked, 0), &byte, 1);
	}
	all.bare = ip;
	all.bare_end = ip + size;
	if (likely(!size))
		return;
	while ((patch = overlapping(ip, ip + size)))
		nl_revert_patch(patch - patches);
	if (all.unmarked || !nl_try_copy(&byte, (void *)ip, 1) || !read_site(&text, ip))
		return;
	nl_site_kind(&text.held[0].insn, &key);
	rewrite_code(ip + key, text.bytes + key, 1);
	all.unmarked = ip + key;
}

/* The stub that goes on with the instruction at `ip`, and where. */
static struct patch *find_start(unsigned long ip, unsigned long *start)
{
	if (ip < all.low || ip >= all.high)
		return NULL;
	for (u16 index = *bucket_of(ip); index; index = patches[index].next) {
		struct patch *patch = &patches[index];

		if (ip - patch->site >= patch->span)
			continue;
		for (struct point *point = patch->points; point < patch->points + patch->point_count - 1;
		     point++) {
			if (patch->site + point->origin != ip || point->owed != NL_ORDINARY)
				continue;
			*start = patch->stub + (point->origin ? point->at : 0);
			return patch;
		}
	}
	return NULL;
}

unsigned long nl_site_resume_address(unsigned long ip)
{
	find_start(ip, &ip);
	return ip;
}

/* The program jumps to an instruction that the patch covers, which costs a signal each time. */
static void note_stray(struct patch *patch)
{
	u64 left = nl_counters.left[NL_ATOMIC] + nl_counters.left[NL_PAUSE];
	unsigned long site = patch->site;

	all.loops = left == all.stray_left ? all.loops + 1 : 0;
	all.stray_left = left;
	if (all.loops < MOST_LOOPS && (patch->strays > MOST_STRAYS || patch->strays++ < MOST_STRAYS))
		return;
	nl_revert_patch(patch - patches);
	patch_site(site, PUNNING);

	/* If the site would trap instead, that is better only where the jump closes a loop. */
	patch = overlapping(site, site + 1);
	if (patch && patch->style != PUNNING && all.loops < MOST_LOOPS) {
		nl_revert_patch(patch - patches);
		patch_site(site, COVERING);
		patch = overlapping(site, site + 1);
		if (patch)
			patch->strays = MOST_STRAYS + 1;
	}
}

/* Whether a trap at `ip` is one of ours, in which case the thread can go on from there. */
bool nl_site_trapped(unsigned long ip, bool may_be_mark)
{
	unsigned long start;
	struct patch *patch;

	if (!nl_seat_counts)
		return false;
	patch = find_start(ip, &start);
	if (patch && ip != patch->site)
		note_stray(patch);
	return patch || (may_be_mark && patch_site(ip, COVERING));
}

static const struct point *point_at(const struct patch *patch, unsigned long ip)
{
	for (unsigned int i = 0; i < patch->point_count; i++)
		if (patch->stub + patch->points[i].at == ip)
			return &patch->points[i];
	return NULL;
}

bool nl_is_site_stub(unsigned long ip)
{
	u16 owner = nl_seat_counts ? nl_stub_owner(ip) : 0;

	return owner && owner != NL_CALL_STUB;
}

/* Whether nl_leave_site_stub() can start here. */
bool nl_is_site_point(unsigned long ip)
{
	return nl_is_site_stub(ip) && point_at(&patches[nl_stub_owner(ip)], ip);
}

/* Whether a single step that has led here has done an instruction of the program's. */
bool nl_site_step_is_whole(unsigned long ip)
{
	const struct patch *patch = &patches[nl_stub_owner(ip)];

	return point_at(patch, ip) > patch->points;
}

/* Turns the registers at a point of a stub into the program's. Gives what is yet to be counted. */
enum nl_site nl_leave_site_stub(unsigned long *regs)
{
	const struct patch *patch = &patches[nl_stub_owner(regs[HOST_IP])];
	const struct point *point = point_at(patch, regs[HOST_IP]);

	if (!point)
		nl_die("a program has jumped into the kernel's own code, at %#lx", regs[HOST_IP]);
	regs[HOST_IP] = patch->site + point->origin;
	if (patch->borrowed)
		regs[nl_register_slots[patch->borrowed]] = all.borrowed;
	return point->owed;
}
