// SPDX-License-Identifier: GPL-2.0
/*
 * Loops that provably wait. A probe single-steps one turn of a loop. If the
 * registers and all the memory that it touched are then as they were, the thread
 * would go round for ever. It is stepped on to one fixed state of the cycle, and
 * spends virtual time there until that memory changes or a signal comes.
 *
 * Real time decides when a probe begins, but not where it ends. Such a probe runs
 * in the host's signal handler, and changes nothing in RAM. retry.c has the other kind.
 */
#include <linux/sched/signal.h>
#include <linux/siphash.h>
#include <linux/slab.h>
#include <asm/sigcontext.h>

#include "../code/sites.h"

#define LINE		64
#define MOST_LINES	1024
#define COUNTED_STEPS	512
#define MOST_SCALE	64	/* of an EVEX displacement */

/* A loop that is woken for nothing looks again after twice as long. */
#define LEAST_REST	100
#define MOST_REST	NSEC_PER_MSEC

/* In case it waits for something that is not in its lines, such as new rights. */
#define LEAST_PATIENCE	(2 * NSEC_PER_SEC)

static struct {
	enum { IDLE, TURNING, SETTLING } phase;
	unsigned int steps, limit, lines;
	u64 first;		/* the hash of the registers at the start */
	u64 vectors;
	unsigned long locked;	/* the operand of the last step, if that was atomic */
	u64 before;		/* the hash of its line */
} probe __seat_state;

static struct line {
	unsigned long address;
	u64 hash;
} lines[MOST_LINES] __seat_roomy;

static u32 keys[NL_MOST_STEPS] __seat_roomy;

/* When each core in `nl_schedule.waiting` is ready to look again. */
static u64 rested[NL_MAX_CORES];

static u64 hash_line(unsigned long address)
{
	const void *bytes = nl_resident(address);

	return bytes ? siphash(bytes, LINE, &(siphash_key_t){ { address } }) : 0;
}

static u64 hash_vectors(const struct sigcontext *context)
{
	return siphash((void *)context->fpstate, host_fp_size, &(siphash_key_t){});
}

/* What is not in the guest's page tables is a view, and never changes. */
static bool touch(unsigned long start, unsigned int size)
{
	for (unsigned long line = ALIGN_DOWN(start, LINE); line < start + size; line += LINE) {
		unsigned int i = probe.lines;

		while (i && lines[i - 1].address != line)
			i--;
		if (i || !nl_resident(line))
			continue;
		if (probe.lines == MOST_LINES)
			return false;
		lines[probe.lines++] = (struct line){ line, hash_line(line) };
	}
	return true;
}

/* It enters the kernel, would show the trap flag, or reaches memory in a way of its own. */
static bool is_opaque(const struct insn *insn)
{
	u8 last = insn->opcode.bytes[insn->opcode.nbytes - 1];
	unsigned int extension = X86_MODRM_REG(insn->modrm.value);

	switch (nl_opcode(insn)) {
	case 0x9c: case 0x9d: case 0xa0 ... 0xa3: case 0xc8: case 0xca ... 0xcf: case 0xd7: case 0xf1:
	case 0x0f00 ... 0x0f0b: case 0x0f30 ... 0x0f37: case 0x0fa2: case 0x0fc7: case 0x0ff7:
		return true;
	case 0x0fa3: case 0x0fab: case 0x0fb3: case 0x0fbb:
		return nl_has_memory_operand(insn);
	case 0x0fae:
		return nl_has_memory_operand(insn) && extension != 2 && extension != 3;
	case -1:
		/* Gathers and scatters have a SIB byte, then masked and direct moves. */
		return (insn->sib.nbytes && ((last & 0xfc) == 0x90 || (last & 0xfc) == 0xa0)) ||
		       (last == 0xf7 && insn->vex_prefix.nbytes && (insn->vex_prefix.nbytes == 2 ||
			X86_VEX3_M(insn->vex_prefix.bytes[1]) == 1)) ||
		       (last == 0xf8 && !insn->vex_prefix.nbytes);
	default:
		return false;
	}
}

static bool touch_operand(const struct insn *insn, const unsigned long *regs)
{
	unsigned long address = nl_operand_address(insn, regs);
	bool is_evex = insn->vex_prefix.nbytes == 4;
	int opcode = nl_opcode(insn);

	if (opcode == 0x8d || opcode == 0x0f1f)
		return true;
	/* Any of the scales may be the one. */
	for (long scale = 2; is_evex && insn->displacement.nbytes == 1 && scale <= MOST_SCALE; scale *= 2)
		if (!touch(address + (scale - 1) * insn->displacement.value, 64))
			return false;
	if (opcode >= 0xd8 && opcode <= 0xdf)
		return touch(address, 108);
	return touch(address, is_evex ? 64 : opcode < 0 ? 32 : opcode > 0xff ? 16 : 8);
}

/* Notes all that an instruction may touch, before it does. */
static bool touch_all(const struct insn *insn, const unsigned long *regs)
{
	int opcode = nl_opcode(insn);

	if (is_opaque(insn))
		return false;
	if (opcode >= 0xa4 && opcode <= 0xaf && opcode != 0xa8 && opcode != 0xa9 &&
	    !(touch(regs[HOST_SI], 8) && touch(regs[HOST_DI], 8)))
		return false;
	return touch(regs[HOST_IP], insn->length) && touch(regs[HOST_SP] - 8, 16) &&
	       (opcode != 0xc9 || touch(regs[HOST_BP], 8)) &&
	       (!nl_has_memory_operand(insn) || touch_operand(insn, regs));
}

static bool touch_next(const unsigned long *regs)
{
	unsigned long ip = regs[HOST_IP];
	unsigned int size = min_t(unsigned long, MAX_INSN_SIZE, PAGE_SIZE - offset_in_page(ip));
	u8 code[MAX_INSN_SIZE];
	struct insn insn;

	if (!nl_try_copy(code, (void *)ip, size))
		return false;
	if (size < sizeof(code) && nl_try_copy(code + size, (void *)ip + size, sizeof(code) - size))
		size = sizeof(code);
	return nl_decode(&insn, code, size) && touch_all(&insn, regs);
}

static bool lines_are_as_at_first(void)
{
	for (struct line *line = lines; line < lines + probe.lines; line++)
		if (line->hash != hash_line(line->address))
			return false;
	return true;
}

/* The step whose registers have the least hash of those that no other step's have, or -1. */
static int choose_state(void)
{
	for (u64 floor = 0, tries = 0; tries < 64; tries++) {
		unsigned int ties = 0;
		u64 least = U64_MAX;
		int step = -1;

		for (unsigned int i = 0; i < probe.steps; i++) {
			if (keys[i] < floor || keys[i] > least)
				continue;
			ties = keys[i] == least ? ties + 1 : 0;
			least = keys[i];
			step = i;
		}
		if (!ties)
			return step;
		floor = least + 1;
	}
	return -1;
}

static enum nl_probing advance(const struct sigcontext *context)
{
	unsigned long regs[MAX_REG_NR];
	u64 state;
	int step;

	if (probe.phase == SETTLING)
		return --probe.steps ? NL_PROBING : NL_PROVEN;
	nl_copy_registers(regs, context);
	asm volatile("rdfsbase %0; rdgsbase %1" : "=r" (regs[HOST_FS_BASE]), "=r" (regs[HOST_GS_BASE]));
	state = nl_hash_registers(regs);

	if (!probe.steps) {
		probe.first = state;
		probe.vectors = hash_vectors(context);
	} else if (state == probe.first) {
		step = lines_are_as_at_first() && hash_vectors(context) == probe.vectors ? choose_state() : -1;
		probe.phase = SETTLING;
		probe.steps = step;
		return step < 0 ? NL_DISPROVEN : step ? NL_PROBING : NL_PROVEN;
	}
	if (probe.steps == probe.limit)
		return NL_TOO_LONG;
	keys[probe.steps++] = state;
	return touch_next(regs) ? NL_PROBING : NL_DISPROVEN;
}

enum nl_probing nl_probe_step(struct sigcontext *context)
{
	enum nl_probing verdict = advance(context);

	context->flags |= X86_EFLAGS_TF;
	if (verdict != NL_PROBING)
		nl_stop_probe(context);
	return verdict;
}

enum nl_probing nl_start_probe(struct sigcontext *context, unsigned int limit)
{
	probe = (typeof(probe)){ .phase = TURNING, .limit = limit };
	return nl_probe_step(context);
}

static bool leaves_vectors_alone(const struct insn *insn)
{
	switch (nl_opcode(insn)) {
	case 0x00 ... 0xd7: case 0xe0 ... 0xff: case 0x0f18 ... 0x0f1f: case 0x0f40 ... 0x0f4f:
	case 0x0f80 ... 0x0f9f: case 0x0faf ... 0x0fc1:
		return true;
	case 0x0fae:
		return !nl_has_memory_operand(insn) && !insn->prefixes.nbytes;	/* fences */
	default:
		return false;
	}
}

/*
 * A probe by the kernel's own steps, which ends where it began. Its atomic instructions
 * must change nothing, or the thread might come to wait with a lock in its hand.
 */
enum nl_probing nl_probe_counted(bool is_first)
{
	unsigned long *regs = nl_regs(current);
	u64 state = nl_hash_registers(regs);
	u8 code[MAX_INSN_SIZE];
	struct insn insn;
	unsigned int key;

	if (is_first)
		probe = (typeof(probe)){ .first = state };
	else if (probe.locked && hash_line(probe.locked) != probe.before)
		return NL_DISPROVEN;
	else if (state == probe.first)
		return lines_are_as_at_first() ? NL_PROVEN : NL_DISPROVEN;
	if (probe.steps++ == COUNTED_STEPS)
		return NL_TOO_LONG;

	nl_fpu_save();
	if (!nl_decode(&insn, code, nl_read_code(code, regs[HOST_IP], sizeof(code))) ||
	    !leaves_vectors_alone(&insn) || !touch_all(&insn, regs))
		return NL_DISPROVEN;
	probe.locked = 0;
	if (nl_site_kind(&insn, &key) == NL_ATOMIC) {
		probe.locked = ALIGN_DOWN(nl_operand_address(&insn, regs), LINE);
		probe.before = hash_line(probe.locked);
	}
	return NL_PROBING;
}

bool nl_is_probing(void)
{
	return probe.phase != IDLE;
}

void nl_stop_probe(struct sigcontext *context)
{
	probe.phase = IDLE;
	context->flags &= ~X86_EFLAGS_TF;
}

/* Some thread has run, and may have written what the others wait for. */
void nl_alert_waiters(void)
{
	for (u64 cores = nl_schedule.waiting; cores; cores &= cores - 1) {
		unsigned int cpu = __ffs64(cores);
		u64 time = max(nl_clock.now, rested[cpu]);

		nl_cores[cpu].until = min(nl_cores[cpu].until, time);
		nl_expect(time);
	}
}

static u64 hash_lines(const unsigned long *addresses, unsigned int count)
{
	u64 sum = 0;

	while (count--)
		sum += hash_line(addresses[count]);
	return sum;
}

static void rest(u64 least, u64 most)
{
	unsigned int cpu = nl_running.cpu;

	rested[cpu] = nl_clock.now + least;
	nl_schedule.waiting |= BIT_ULL(cpu);
	nl_spend(most, true);
	nl_schedule.waiting &= ~BIT_ULL(cpu);
	if (need_resched())
		schedule();
}

/* For the loop that a probe has just proven. The thread keeps its core, as it would by spinning. */
void nl_wait(unsigned int vain_wakes, unsigned int repeats)
{
	unsigned int count = probe.lines;
	unsigned long *addresses __free(kfree) = kmalloc_array(count, sizeof(long), GFP_NOWAIT);
	u64 least = min_t(u64, (u64)LEAST_REST << min(vain_wakes, 16U), MOST_REST);
	u64 began = nl_clock.now, patience = LEAST_PATIENCE << min(repeats, 16U), before;

	if (!addresses) {
		count = 0;
		patience = MOST_REST;
	}
	for (unsigned int i = 0; i < count; i++)
		addresses[i] = lines[i].address;
	before = hash_lines(addresses, count);

	nl_bursts++;
	current->thread.cuts = 0;
	nl_alert_waiters();
	if (nl_identity.speed && !nl_pay(nl_take_burst(NL_END_WAIT), true))
		return;
	nl_pay(least, true);
	while (!signal_pending(current) && nl_clock.now - began < patience &&
	       hash_lines(addresses, count) == before)
		rest(least, began + patience - nl_clock.now);
}
