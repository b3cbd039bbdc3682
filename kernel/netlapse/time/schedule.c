// SPDX-License-Identifier: GPL-2.0
/*
 * Where a thread gives way between two system calls. One that shares memory may
 * pass only so many counted sites, a number drawn from the seed, and then pays
 * for them in virtual time, which lets the other cores run. A random schedule
 * also stalls threads: there, a drawn number of instructions further on, or at
 * their next write to a page that it has taken away.
 */
#include <linux/delay.h>
#include <linux/hash.h>
#include <linux/hrtimer.h>
#include <linux/prandom.h>
#include <linux/sched/signal.h>
#include <linux/siphash.h>

#include "../code/sites.h"

/* No more than a real processor needs. */
static const u8 site_ns[NL_COUNTED_KINDS] = { [NL_ATOMIC] = 2, [NL_PAUSE] = 10 };

/* Powers of two, between which budgets, steps and the nanoseconds of a stall are drawn. */
#define ATOMICS		6, 14
#define PAUSES		6, 7
#define STEPS		3, 10
#define SHORT_STALL	10, 21
#define LONG_STALL	10, 27
#define SHORT_LEAD	14, 21
#define LONG_LEAD	14, 26
#define RARITY		5, 10

#define MOST_DOUBLINGS	8
#define LONGEST_STALL	BIT(27)

/* Races gather where threads start, so each of a young thread's first sites is an occasion. */
#define YOUTH		32
#define SEEK_STEPS	48
#define FRAME_SIZE	2048

/* Pages that are taken away at one time, on average at most, and the write faults that are heeded. */
#define SNARED_PAGES	16384
#define SNARED_FAULTS	512
#define SNARE_TRIES	3	/* for a page */

struct nl_schedule_state nl_schedule __read_mostly;

static struct rnd_state chance;
static unsigned int seedings;
static u32 rarity;		/* an old thread is disturbed at one occasion in so many */

static unsigned int snares;	/* write faults that are yet to be heeded */
static u64 stalls_end;		/* of young threads' plain stalls */

/* The last store that each of some pages has caught. */
static struct catch {
	unsigned long ip, address;
	unsigned int tries;
} catches[64];

static u32 below(u32 limit)
{
	return (u64)prandom_u32_state(&chance) * limit >> 32;
}

/* Up to 2^most, with each power of two from 2^least on as likely to be the bound. */
static u32 any_scale(unsigned int least, unsigned int most)
{
	return 1 + below(1U << (least + below(most - least + 1)));
}

/* It has a generator of its own, so that programs' random numbers do not depend on their locks. */
void nl_seed_schedule(const struct nl_seed *seed)
{
	static const siphash_key_t key = { { 1 } };

	prandom_seed_state(&chance, siphash(seed, sizeof(*seed), &key));
	rarity = 16 + any_scale(RARITY);
	seedings++;
}

int nl_set_schedule(const struct nl_schedule *schedule)
{
	if (schedule->random > 1)
		return -EINVAL;
	nl_schedule.random = schedule->random;
	return 0;
}

static void draw_budget(struct nl_thread *thread, enum nl_site kind)
{
	u64 budget = kind == NL_ATOMIC ? any_scale(ATOMICS)
				       : (u64)(16 + any_scale(PAUSES)) << min(thread->repeats / 4, MOST_DOUBLINGS);

	if (nl_schedule.random && kind == NL_ATOMIC)
		budget = min_t(u64, budget, 1 + below(1 + thread->age / YOUTH * thread->age / YOUTH));
	thread->left[kind] = thread->paid[kind] = budget;
}

static void start_afresh(struct nl_thread *thread)
{
	*thread = (struct nl_thread){
		.seeding = seedings, .occasion = thread->occasion, .is_parent = thread->is_parent,
		.sleeps = thread->sleeps, .wakes = thread->wakes,
	};
	draw_budget(thread, NL_ATOMIC);
	draw_budget(thread, NL_PAUSE);
}

void nl_schedule_child(struct task_struct *child, bool is_thread)
{
	*nl_thread(child) = (struct nl_thread){ .occasion = NL_AFTER_CALL };
	if (!is_thread) {
		clear_tsk_thread_flag(child, NL_TIF_THREADED);
		return;
	}
	set_tsk_thread_flag(child, NL_TIF_THREADED);
	set_thread_flag(NL_TIF_THREADED);
	nl_thread(current)->seeding = 0;
	nl_thread(current)->is_parent = true;
}

void nl_note_fault(void)
{
	unsigned long *regs = nl_regs(current);
	u8 code[MAX_INSN_SIZE];
	struct insn insn;

	if (nl_decode(&insn, code, nl_read_code(code, regs[HOST_IP], sizeof(code))))
		nl_thread(current)->faulted = (struct nl_faulted){ regs[HOST_IP], regs[HOST_SP], insn.length };
}

/* A handler may leave by a long jump, so only the stack tells. Its frame has the vector registers. */
static void notice_handlers_end(struct nl_thread *thread)
{
	unsigned long sp = nl_regs(current)[HOST_SP];

	if (unlikely(thread->faulted.size) && sp > thread->faulted.sp - host_fp_size && !on_sig_stack(sp))
		thread->faulted = (struct nl_faulted){};
}

/* Sites that a thread passed on its way to a system call are free, like all it computed. */
void nl_note_entry(void)
{
	struct nl_thread *thread = nl_thread(current);

	memcpy(thread->paid, thread->left, sizeof(thread->paid));
	thread->occasion = NL_AFTER_CALL;
	thread->owes_steps |= thread->steps && !thread->retry.phase;
	thread->retry = (struct nl_retry){};
	notice_handlers_end(thread);
	thread->steps = thread->repeats = thread->torn.size = thread->retake = 0;
	nl_alert_waiters();
}

u64 nl_hash_registers(const unsigned long *regs)
{
	static const siphash_key_t key;
	unsigned long state[ARRAY_SIZE(nl_register_slots) + 2];
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(nl_register_slots); i++)
		state[i] = regs[nl_register_slots[i]];
	state[i++] = regs[HOST_IP];
	state[i] = regs[HOST_EFLAGS] & NL_USER_FLAGS;
	return siphash(state, sizeof(state), &key);
}

/* Counts how often in a row the thread has stopped with the same registers. */
unsigned int nl_count_repeats(void)
{
	struct nl_thread *thread = nl_thread(current);
	u64 state = nl_hash_registers(nl_regs(current));

	thread->repeats = state == thread->state ? min(thread->repeats + 1, 64U) : 0;
	thread->state = state;
	return thread->repeats;
}

static void give_way(void)
{
	struct nl_thread *thread = nl_thread(current);
	u64 cost[NL_COUNTED_KINDS];

	notice_handlers_end(thread);
	/* A thread that keeps pausing in one place may pause for longer. */
	if (!thread->left[NL_PAUSE])
		nl_count_repeats();
	for (enum nl_site kind = 0; kind < NL_COUNTED_KINDS; kind++) {
		cost[kind] = (thread->paid[kind] - thread->left[kind]) * site_ns[kind];
		thread->paid[kind] = thread->left[kind];
		if (!thread->left[kind])
			draw_budget(thread, kind);
	}
	nl_note_retry(cost[NL_ATOMIC] + cost[NL_PAUSE]);
	/* A measured burst holds its atomic instructions, but its pauses were skipped. */
	if (nl_identity.speed)
		cost[NL_ATOMIC] = nl_take_burst(NL_END_SITE);
	thread->occasion = NL_AFTER_SITE;
	nl_alert_waiters();
	nl_pay(cost[NL_ATOMIC] + cost[NL_PAUSE], true);
}

/* For a site that was single-stepped, and so has not counted itself. */
void nl_count_site(enum nl_site kind)
{
	if (nl_is_counted() && !nl_thread(current)->retry.phase && !--nl_thread(current)->left[kind])
		give_way();
}

/* From a stub whose count has run out. */
__visible void nl_handle_site(void)
{
	nl_enter_from_stub();
	give_way();
	nl_leave_kernel();
}

static bool is_young(void)
{
	return nl_is_counted() && nl_thread(current)->age < YOUTH;
}

static void sleep_until(u64 end)
{
	ktime_t length = end - nl_clock.now;

	nl_thread(current)->stalled = true;
	set_current_state(TASK_INTERRUPTIBLE);
	schedule_hrtimeout(&length, HRTIMER_MODE_REL);
	nl_thread(current)->stalled = false;
	nl_thread(current)->sleeps = current->nvcsw + 1;
}

static void stall(void)
{
	u64 end = nl_clock.now + (is_young() ? any_scale(LONG_STALL) : any_scale(SHORT_STALL));

	if (is_young())
		stalls_end = max(stalls_end, end);
	sleep_until(end);
}

/* In the midst of its work, a stall shows nothing unless it outlasts those of the other threads. */
static void let_others_pass(void)
{
	u64 latest = nl_clock.now + LONGEST_STALL, lead;

	if (xchg(&nl_thread(current)->lingers, false) && nl_thread(current)->wakes < YOUTH) {
		sleep_until(latest);
		return;
	}
	/* The threads that it is yet to start are those to wait for. */
	if (nl_thread(current)->is_parent && nl_thread(current)->age < YOUTH / 2) {
		stall();
		return;
	}
	lead = is_young() ? any_scale(LONG_LEAD) : any_scale(SHORT_LEAD);
	do {
		sleep_until(min(max(stalls_end, nl_clock.now) + lead, latest));
	} while (stalls_end + lead > nl_clock.now && nl_clock.now < latest && !signal_pending(current));
}

static bool is_store(const struct insn *insn)
{
	int opcode = nl_opcode(insn);

	return nl_has_memory_operand(insn) &&
	       (opcode == 0x88 || opcode == 0x89 || opcode == 0xc6 || opcode == 0xc7);
}

/*
 * An unlocked update is one instruction, but other cores can come between its
 * load and its store. So its store is taken back, and made again later.
 */
static void tear(const struct nl_torn *torn)
{
	u64 value;

	if (copy_from_user(&value, torn->at, torn->size) ||
	    copy_to_user(torn->at, &torn->old, torn->size))
		return;
	let_others_pass();
	if (!copy_to_user(torn->at, &value, torn->size)) {
		nl_alert_waiters();
		return;
	}
	/* The right to write has gone meanwhile, so the instruction is to fault. */
	nl_regs(current)[HOST_IP] = torn->ip;
	nl_regs(current)[HOST_EFLAGS] = torn->flags;
}

/* Whether the next instruction writes what other threads may see. */
static bool shares_next(struct nl_torn *torn)
{
	unsigned long *regs = nl_regs(current), address;
	u8 code[MAX_INSN_SIZE];
	struct insn insn;

	if (!nl_decode(&insn, code, nl_read_code(code, regs[HOST_IP], sizeof(code))) ||
	    !(is_store(&insn) || nl_updates_memory(&insn)))
		return false;
	nl_fpu_save();
	address = nl_operand_address(&insn, regs);
	if (address - (regs[HOST_SP] - NL_RED_ZONE) < FRAME_SIZE)
		return false;
	if (!is_store(&insn) && !nl_has_prefix(&insn, NL_LOCK) && nl_clock.cores > 1) {
		*torn = (struct nl_torn){
			.at = (void __user *)address,
			.ip = regs[HOST_IP],
			.flags = regs[HOST_EFLAGS],
			.next = regs[HOST_IP] + insn.length,
			.size = nl_opcode(&insn) & 1 ? insn.opnd_bytes : 1,
		};
		if (copy_from_user(&torn->old, torn->at, torn->size))
			torn->size = 0;
	}
	return true;
}

static int take_page(pte_t *entry, unsigned long address, void *mm)
{
	if (pte_present(*entry) && pte_write(*entry))
		ptep_set_wrprotect(mm, address, entry);
	return 0;
}

static void take_pages(unsigned long start, unsigned long size)
{
	apply_to_existing_page_range(current->mm, start, size, take_page, current->mm);
}

/* The thread has done one instruction of those that it was given. */
void nl_stepped(void)
{
	struct nl_thread *thread = nl_thread(current);

	if (!thread->steps || --thread->steps)
		return;
	if (thread->retry.phase) {
		nl_step_retry();
		return;
	}
	if (thread->retake) {
		if (mmap_read_trylock(current->mm)) {
			take_pages(thread->retake, PAGE_SIZE);
			mmap_read_unlock(current->mm);
		}
		thread->retake = 0;
		return;
	}
	if (thread->torn.size) {
		if (thread->torn.next == nl_regs(current)[HOST_IP])
			tear(&thread->torn);
		thread->torn.size = 0;
		return;
	}
	/* A stall matters most just before a store. */
	if (!shares_next(&thread->torn) && thread->seeking) {
		thread->seeking--;
		thread->steps = 1;
	} else if (thread->torn.size) {
		thread->steps = 1;
	} else {
		let_others_pass();
	}
}

/* Steps cannot get through the thousands of instructions that a runtime has before its work. */
static void set_snares(void)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	VMA_ITERATOR(all, mm, 0);

	if (below(1 + get_mm_counter(mm, MM_ANONPAGES) / SNARED_PAGES) || !mmap_read_trylock(mm))
		return;
	for_each_vma(all, vma)
		if ((vma->vm_flags & (VM_WRITE | VM_SHARED)) == VM_WRITE && vma->anon_vma)
			take_pages(vma->vm_start, vma->vm_end - vma->vm_start);
	mmap_read_unlock(mm);
	memset(catches, 0, sizeof(catches));
	snares = SNARED_FAULTS;
}

/*
 * The thread has loaded what it is about to store, and the page is its to write again.
 * Stalls at many stores would cancel out, so the page is taken again, to find one that
 * is repeated.
 */
static void spring_snare(struct nl_thread *thread)
{
	unsigned long ip = nl_regs(current)[HOST_IP], address = thread->fault;
	struct catch *last = &catches[hash_long(address / PAGE_SIZE, ilog2(ARRAY_SIZE(catches)))];
	bool is_repeated = last->ip == ip && last->address == address;

	if (!snares || thread->steps || !shares_next(&thread->torn))
		return;
	snares--;
	if (!below(is_repeated ? 2 : 32)) {
		thread->lingers = is_repeated;
		if (thread->torn.size)
			thread->steps = 1;
		else
			let_others_pass();
		return;
	}
	thread->torn.size = 0;
	*last = (struct catch){ ip, address, (last->address ^ address) < PAGE_SIZE ? last->tries + 1 : 1 };
	if (last->tries < SNARE_TRIES) {
		thread->retake = address & PAGE_MASK;
		thread->steps = 1;
	}
}

/* A thread that wakes starts new work. */
static bool is_snared_on_waking(struct nl_thread *thread)
{
	return xchg(&thread->sleeps, current->nvcsw + 1) != current->nvcsw + 1 &&
	       !below(min_t(u64, 2 + thread->wakes++ / 2, 16 * rarity));
}

static void disturb(struct nl_thread *thread, enum nl_occasion occasion)
{
	u32 odds = nl_is_counted() ? min(3 + thread->age / 16, rarity) : rarity;
	bool may_step = nl_is_counted() && !current->ptrace, owes_steps;

	if (occasion == NL_BEFORE_STORE) {
		if (may_step)
			spring_snare(thread);
		return;
	}
	owes_steps = xchg(&thread->owes_steps, false);
	thread->age = min(thread->age + 1, (u32)U16_MAX);
	if (may_step && is_snared_on_waking(thread))
		set_snares();
	if (!owes_steps && below(odds))
		return;
	if (may_step && occasion == NL_AFTER_SITE && below(3)) {
		thread->lingers = thread->age < YOUTH / 2 && !thread->is_parent && !below(2);
		let_others_pass();
	} else if (!may_step || (occasion == NL_AFTER_CALL && !owes_steps && !below(4))) {
		stall();
	} else if (!thread->steps) {
		thread->steps = any_scale(STEPS);
		thread->seeking = below(4) ? SEEK_STEPS : 0;
	}
	if (may_step && thread->age < 4 * YOUTH && !below(8))
		set_snares();
}

/* On the way out, while the thread may still sleep. False if there was nothing to do. */
bool nl_follow_schedule(void)
{
	struct nl_thread *thread = nl_thread(current);

	if (unlikely(thread->seeding != seedings))
		start_afresh(thread);
	if (!nl_schedule.random || !thread->occasion || is_global_init(current) ||
	    nl_clock.now < nl_identity.epoch)
		return false;
	disturb(thread, xchg(&thread->occasion, NL_NO_OCCASION));
	return true;
}
