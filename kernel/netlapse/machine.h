/* SPDX-License-Identifier: GPL-2.0 */
/* Between the parts of the machine layer. */
#ifndef NETLAPSE_MACHINE_H
#define NETLAPSE_MACHINE_H

#include <linux/mm.h>
#include <linux/ptrace.h>
#include <linux/sched.h>
#include <linux/uaccess.h>
#include <asm/layout.h>
#include <asm/processor-flags.h>

#include "code/code.h"
#include "devices.h"
#include "host.h"

/* What entering the kernel costs in virtual time, so that polling gets somewhere. */
#define NL_SYSCALL_NS		500
#define NL_CLOCK_READ_NS	100

/* What ends a burst, besides a system call's number. */
enum nl_ending { NL_END_CLOCK = 0x10000, NL_END_SIGNAL, NL_END_CUT, NL_END_SITE, NL_END_WAIT };

/* The host's selectors for 64-bit user code. */
#define NL_USER_CS		0x33
#define NL_USER_SS		0x2b

#define NL_RED_ZONE		128
#define NL_USER_FLAGS (X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_AF | X86_EFLAGS_ZF | \
		       X86_EFLAGS_SF | X86_EFLAGS_DF | X86_EFLAGS_OF | X86_EFLAGS_ID)

struct sigcontext;

#define nl_channel	((struct nl_channel *)NL_CHANNEL_AT)
#define nl_regs(task)	((task)->thread.regs.regs.gp)

/* entry/entry.S */
void nl_switch_stack(void **save, void *load);
void nl_first_run(void);
void nl_call_entry(void);
void nl_counter_entry(void);
void nl_step_entry(void);
void nl_site_entry(void);
void nl_signal_return(void);
void __noreturn nl_enter_from_signal(void);
extern char nl_try_copy_access[], nl_try_copy_failed[];

/* boot.c */
void __noreturn nl_start(long *arguments);
void *nl_new_context(void *stack_top, void (*function)(void *), void *argument);
void nl_reload(void);

/* channel.c */
void nl_open_channel(unsigned int index);
void nl_ring(u32 *bell);
void nl_await(u32 *bell, unsigned int patience);
void nl_await_turn(void);
void nl_end_turn(void);
bool nl_stride(u64 due);
void nl_park(enum nl_status status, u64 next_due);
u64 nl_inbox_due(void);
void nl_inbox_interrupt(void);
void *nl_emit_more(enum nl_kind kind, u32 size);

/* survey.c */
void nl_survey(void);

/* time/clock.c */
struct nl_core {
	struct nl_running running;	/* while another core runs */
	void *sp;
	u64 until;			/* when its wait ends by itself */
	u64 timer;
	u64 busy, busy_since;
	unsigned int calls;		/* from other cores */
	bool idle;
} ____cacheline_aligned;

struct nl_clock {
	u64 now;
	u64 quiet_until;		/* no interrupt, other core or horizon before this */
	u64 phase;			/* of the guest's own clocks */
	u64 stirs;			/* interrupts, and changes of core */
	struct nl_core *alone;		/* it spends time only until another runs */
	unsigned int cores;
};

extern struct nl_clock nl_clock;
extern struct nl_core nl_cores[NL_MAX_CORES];

u64 nl_spend(u64 cost, bool in_user);
void nl_spend_alone(u64 cost);
void nl_publish_busy(void);
void nl_softirq_round(void);

/* Lets `cost` pass if nothing else happens meanwhile. */
static __always_inline bool nl_spend_quietly(u64 cost)
{
	if (nl_clock.now + cost >= nl_clock.quiet_until)
		return false;
	nl_clock.now += cost;
	return true;
}

static inline void nl_expect(u64 time)
{
	nl_clock.quiet_until = min(nl_clock.quiet_until, time);
}

/* time/timer.c */
void nl_start_timer(void);
void nl_timer_interrupt(void);

/* time/core.c */
void nl_call_interrupt(unsigned int calls);

/* identity.c */
extern struct nl_identity nl_identity;

/* secrets.c */
void nl_note_draw(unsigned long caller, void *bytes, size_t size);
void nl_redraw_secrets(void);

/* modules.c */
struct net;
void nl_make_device(struct net *net, const char *name);

/* time/schedule.c. Sites are counted in a thread that has either of these flags. */
#define NL_TIF_THREADED	24
#define NL_TIF_SHARES	25
#define NL_COUNTED_FLAGS (BIT(NL_TIF_THREADED) | BIT(NL_TIF_SHARES))

/* It follows the task's vector registers. */
struct nl_thread {
	u64 left[NL_COUNTED_KINDS];	/* sites until it gives way */
	u64 paid[NL_COUNTED_KINDS];	/* what was left when it last paid */
	unsigned int seeding;		/* the one that these were drawn from */
	unsigned int repeats;
	u64 state;			/* the hash of its registers when it last stopped */

	/* An instruction that its handler may read, so it is not patched or counted meanwhile. */
	struct nl_faulted {
		unsigned long ip, sp;
		unsigned int size;
	} faulted;

	struct nl_retry {
		u64 state;		/* the hash of the registers that it keeps stopping with */
		u64 spun, moment;
		unsigned int misses, failures, proofs;
		enum { NL_NO_PROBE, NL_PROBE_DUE, NL_PROBE_RUNS } phase;
	} retry;

	/* For a random schedule. */
	unsigned int age;		/* in occasions */
	unsigned int steps, seeking;
	u64 sleeps, wakes;		/* `nvcsw` + 1 when it was last seen awake; how often it woke */
	enum nl_occasion { NL_NO_OCCASION, NL_AFTER_CALL, NL_AFTER_SITE, NL_BEFORE_STORE } occasion;
	unsigned long fault;		/* the address of that store */
	unsigned long retake;		/* a page to write-protect after the next step */
	bool stalled, is_parent;
	bool lingers;			/* its next stall is as long as any */
	bool owes_steps;		/* a system call came before the last of them */
	struct nl_torn {
		void __user *at;
		unsigned long ip, flags;	/* before the instruction */
		unsigned long next;	/* the address after it */
		u64 old;
		unsigned int size;
	} torn;
};

extern struct nl_schedule_state {
	u64 waiting;			/* the cores that run a proven wait */
	bool random;
} nl_schedule;

void nl_seed_schedule(const struct nl_seed *seed);
void nl_schedule_child(struct task_struct *child, bool is_thread);
void nl_note_entry(void);
void nl_note_fault(void);
bool nl_follow_schedule(void);
void nl_handle_site(void);
void nl_count_site(enum nl_site kind);
void nl_stepped(void);
u64 nl_hash_registers(const unsigned long *regs);
unsigned int nl_count_repeats(void);

static inline struct nl_thread *nl_thread(struct task_struct *task)
{
	return (void *)task + arch_task_struct_size - sizeof(struct nl_thread);
}

static __always_inline bool nl_is_counted(void)
{
	return read_thread_flags() & NL_COUNTED_FLAGS;
}

/* time/polling.c. A call finds nothing if one that polls gives 0, or one that tries EAGAIN. */
enum nl_call_kind { NL_ACTS, NL_POLLS, NL_TRIES, NL_TIMES, NL_IDLES };

extern const u8 nl_call_kinds[];
extern struct nl_polling {
	unsigned int calls;		/* in a row that found nothing, up to a limit */
	bool has_read_clock;		/* since the last charge */
	unsigned long place;		/* stands for the call that is charged */
	u64 company, began, turn_began;
} nl_polling;

void nl_found_nothing(void);

static __always_inline void nl_note_result(unsigned long number, long result)
{
	enum nl_call_kind kind = nl_call_kinds[number];

	if (unlikely(kind == NL_POLLS ? !result : kind == NL_TRIES && result == -EAGAIN)) {
		nl_found_nothing();
	} else if (kind == NL_TIMES) {
		nl_polling.has_read_clock = true;
	} else if (kind != NL_IDLES) {
		nl_polling.calls = 0;
	}
}

/* time/burst.c */
u64 nl_host_time(int clock);
u64 nl_cpu_time(void);
void nl_forgive(u64 time);
void nl_burst_skip(u64 time);
void nl_meter_start(void);
bool nl_meter_stop_slowly(void);
void nl_burst_resume(void);
void nl_burst_pause(bool by_signal);
bool nl_pay(u64 debt, bool in_user);
bool nl_end_burst_slowly(u32 ending, u64 cost);
u64 nl_take_burst(u32 ending);

extern unsigned long nl_bursts;

/* Stops measuring the kernel's work for this thread. True if it was being measured. */
static __always_inline bool nl_meter_stop(void)
{
	return unlikely(nl_identity.speed) && nl_meter_stop_slowly();
}

/* Leaves the rest of a scope out of the thread's CPU time. */
DEFINE_CLASS(nl_unmetered, bool, if (_T) nl_meter_start(), nl_meter_stop(), void)

static __always_inline void nl_count_burst(u32 ending)
{
	nl_bursts++;
	current->thread.cuts = 0;
	if (ending == NL_END_CLOCK)
		nl_polling.has_read_clock = true;
}

/* The thread pays for its burst and for entering. False if it was killed meanwhile. */
static __always_inline bool nl_end_burst(u32 ending, u64 cost)
{
	nl_count_burst(ending);
	if (unlikely(nl_is_counted() || nl_schedule.waiting || nl_schedule.random))
		nl_note_entry();
	if (likely(!nl_identity.speed && nl_spend_quietly(cost)))
		return true;
	return nl_end_burst_slowly(ending, cost);
}

/* time/look.c. A tick is CPU time, which the host rounds up to its own. */
#define NL_TICK	(4 * NSEC_PER_MSEC)

enum nl_place { NL_IN_KERNEL, NL_IN_STUB, NL_IN_PROGRAM };

extern bool nl_wants_look;

void nl_start_looking(void);
void nl_reset_looks(void);
void nl_look_soon(void);
void nl_look_on_exit(void);
bool nl_look(struct sigcontext *context, bool is_tick, enum nl_place place);
bool nl_continue_probe(struct sigcontext *context, bool is_step);
void nl_act_on_look(void);

/* time/wait.c */
#define NL_MOST_STEPS	65536
enum nl_probing { NL_PROBING, NL_PROVEN, NL_DISPROVEN, NL_TOO_LONG };

enum nl_probing nl_start_probe(struct sigcontext *context, unsigned int limit);
enum nl_probing nl_probe_step(struct sigcontext *context);
void nl_stop_probe(struct sigcontext *context);
bool nl_is_probing(void);
enum nl_probing nl_probe_counted(bool is_first);
void nl_wait(unsigned int vain_wakes, unsigned int repeats);
void nl_alert_waiters(void);

/* time/retry.c */
void nl_note_retry(u64 cost);
void nl_step_retry(void);

/* time/spin.c. Virtual time that is this much slower than real time stands still. */
#define NL_STANDSTILL_RATIO 100

void nl_reset_stretch(void);
u64 nl_stretch(void);
bool nl_must_cut(u64 time);
void nl_cut_spin(void);
void nl_report_spin(enum nl_spin_kind kind, u64 length, const char *text, unsigned int size);

/* time/standstill.c */
bool nl_is_standstill(bool is_busy);
void nl_tell_of_standstill(enum nl_spin_kind kind);

/* code/sites.c. Stubs count down these, for the thread that runs. */
extern struct nl_counters {
	unsigned long rax;		/* put aside meanwhile */
	u64 left[NL_COUNTED_KINDS];
	struct nl_thread *owner;
} nl_counters;

bool nl_site_trapped(unsigned long ip, bool may_be_mark);
void nl_bare_instruction(unsigned long ip, unsigned int size);
unsigned long nl_site_resume_address(unsigned long ip);
bool nl_is_site_stub(unsigned long ip);
bool nl_is_site_point(unsigned long ip);
bool nl_site_step_is_whole(unsigned long ip);
enum nl_site nl_leave_site_stub(unsigned long *regs);
void nl_forget_sites(unsigned long start, unsigned long end);

/* code/notes.c. The real nanoseconds of standstill that all guests have yet to tell the engine. */
struct nl_untold { u64 length, round; };

struct nl_untold *nl_untold_standstill(void);

/* code/stubs.c */
void nl_evict_stubs(unsigned long start, unsigned long end);
void nl_check_stubs(struct mm_struct *mm);
long nl_unmap_around_stubs(unsigned long start, unsigned long end);

/* code/marks.c */
extern bool nl_seat_counts;

void nl_set_counting(bool on);
bool nl_protect(unsigned long start, unsigned long end, int prot);
bool nl_plug_leaks(struct file *file, unsigned long start, unsigned long end, u64 offset, int prot);
void nl_open_page(const struct inode *inode, unsigned long page, unsigned long origin,
		  unsigned long start, unsigned long end);
long nl_map_code(unsigned long page, unsigned long pfn);

/* code/frames.c */
#define NL_PROT_MARKED	0x100		/* it has to be mapped by nl_map_code() */

extern u8 *nl_frame_states;
extern unsigned long nl_code_end_pfn, nl_vdso_pfn;

int nl_frame_rights(unsigned long pfn, int prot);
void nl_frame_runs(unsigned long pfn, unsigned long address);
void nl_frames_freed(unsigned long pfn, unsigned long count);
void nl_check_next_restless(void);
void nl_check_all_restless(void);
bool nl_mend_copy(unsigned long ip);

/* code/symbol.c */
int nl_describe_address(unsigned long address, char *text, size_t room);

/* entry/trap.c */
void nl_catch_signals(void);
void nl_catch_vsyscalls(void);
void nl_handle_signal(void);
u64 nl_signal_cost(void);

/* entry/syscall.c */
void nl_handle_call(void);
void nl_handle_clock(void);
void nl_system_call(void);
void nl_leave_kernel(void);

extern bool nl_in_user;
extern unsigned long nl_user_ip;

static __always_inline void nl_enter_kernel(bool by_signal)
{
	nl_in_user = false;
	if (unlikely(nl_counters.owner))
		memcpy(nl_counters.owner->left, nl_counters.left, sizeof(nl_counters.left));
	if (unlikely(nl_identity.speed))
		nl_burst_pause(by_signal);
}

/* entry/signal.c */
void nl_copy_registers(unsigned long *regs, const struct sigcontext *context);
void nl_take_registers(const struct sigcontext *context);
void nl_deliver_signal(void);

/* entry/emulate.c */
extern struct nl_spilled { unsigned long rcx, r11; } nl_spilled;

void nl_trap_instructions(void);
bool nl_emulate(void);
void nl_handle_counter(void);
void nl_enter_from_stub(void);
unsigned int nl_leak_kinds(void);

/* entry/callsite.c */
void nl_note_call_site(unsigned long after);
void nl_note_cpuid(u8 *site);
void nl_forget_call_sites(unsigned long start, unsigned long end);
unsigned long nl_resume_address(unsigned long ip);
unsigned long nl_stub_origin(unsigned long ip);
bool nl_is_call_stub(unsigned long ip);
bool nl_call_step_is_whole(unsigned long ip);
void nl_drop_call_stub(unsigned long stub);

/* entry/step.c */
unsigned long nl_prepare_step(unsigned long ip);
void nl_handle_step(void);

/* entry/fpu.c */
void nl_fpu_setup(void);
void nl_fpu_check(void);
void nl_fpu_reset(struct task_struct *task);
void nl_fpu_adopt(void *frame);
void nl_fpu_save(void);
void nl_fpu_save_for(struct task_struct *next);
void nl_fpu_release(void);
void nl_fpu_expose(void);
bool nl_fpu_to_frame(void __user *to);
bool nl_fpu_from_frame(const void __user *from);
void nl_fpu_forget(struct task_struct *task);
void nl_fpu_reload(void);
void nl_fpu_load(void);

/* memory/memory.c */
void nl_memory_setup(void);
void nl_pages_taken(struct page *page, unsigned int order);
bool nl_is_untouched(unsigned long pfn);
bool nl_is_any_touched(unsigned long pfn, unsigned long count);
void nl_frames_given_back(unsigned long pfn, unsigned long count);

/* memory/template.c. These take offsets in RAM. */
void nl_borrow_template(void);
bool nl_is_borrowed(u64 start, u64 end);
void nl_own_frames(u64 start, u64 end);
void nl_own_ram(bool is_busy);
void nl_report_loans(void);

/* memory/written.c */
void nl_follow_write_epoch(void);
int nl_fresh_rights(void);
void nl_note_written(unsigned long pfn, unsigned long count);
void nl_note_store(unsigned long pfn);
bool nl_may_write_slowly(unsigned long pfn);
bool nl_open_ram(unsigned long address);

static inline bool nl_may_write(unsigned long pfn)
{
	return likely(!nl_write_epoch) || nl_may_write_slowly(pfn);
}

/* memory/spare.c */
void nl_note_freed(unsigned long count);
void nl_give_back(void);

/* memory/fault.c */
#define NL_FAULT_WRITE	0x02
#define NL_FAULT_FETCH	0x10
#define NL_FAULT_BUS	(-100)
int nl_fault(unsigned long address, unsigned int access, bool user);
void nl_user_fault(unsigned long address, unsigned int access);

/* memory/ahead.c */
bool nl_fault_ahead(struct vm_area_struct *vma, unsigned long address, unsigned int flags);

/* memory/mapping.c */
long nl_map(unsigned long start, unsigned long end, int prot, int flags, int fd, u64 offset);
long nl_map_over(void *address, size_t size, int prot, int flags, int fd, u64 offset);
bool nl_refill(unsigned long address, unsigned int access);
void nl_map_fresh(void);
void nl_unmap(unsigned long start, unsigned long end);
bool nl_refill_vmalloc(unsigned long address, unsigned int access);
void nl_sync_vmalloc(void);

/* memory/views.c */
struct vm_area_struct *nl_find_view(struct mm_struct *mm, unsigned long address);
void nl_map_view(struct vm_area_struct *vma, unsigned long address, unsigned int access);
bool nl_runs_view(unsigned long address);
bool nl_close_views(void);
bool nl_view_is_at_hand(struct vm_area_struct *vma, unsigned long address);
bool nl_forget_views(unsigned long *start, unsigned long *end);
void nl_check_views(struct mm_struct *mm, unsigned long start, unsigned long end);
unsigned int nl_keep_views(struct mm_struct *mm);
void nl_unmap_frames(void);
void nl_follow_loader(struct mm_struct *mm);
extern bool nl_is_loading;

/* memory/warm.c. Notes an address of the program's that its next turn will probably need. */
extern unsigned long nl_recent[16];

static __always_inline void nl_note_recent(unsigned long address)
{
	nl_recent[(address >> 6 ^ address >> 12) % ARRAY_SIZE(nl_recent)] = address;
}

/* memory/seat.c. A range keeps some PROT_ rights, or none, or one of these. */
#define NL_KEEP_FITTING	0x10	/* all but the views that no longer fit */
#define NL_KEEP_VIEWS	0x20	/* only the views that fit */
void __noreturn nl_first_seat(void);
void nl_leave_for_turn(void);
void nl_vacate_seats(void);
void nl_take_seat(struct mm_struct *mm);
void nl_withdraw(struct mm_struct *mm, unsigned long start, unsigned long end, int keep);
void nl_count_mapping(void);
void nl_layout_changed(struct mm_struct *mm);

/* memory/uaccess.c. Where the kernel has a user address, if it is in the page tables. */
void *nl_resident(unsigned long address);

static inline void nl_clear(void *to, size_t size)
{
	asm volatile("rep stosb" : "+D" (to), "+c" (size) : "a" (0) : "memory");
}

static inline u64 nl_file_offset(struct vm_area_struct *vma, unsigned long address)
{
	return PFN_PHYS(vma->vm_pgoff) + address - vma->vm_start;
}

static inline bool nl_maps_host_file(struct vm_area_struct *vma)
{
	return vma->vm_file && nl_is_host_file(file_inode(vma->vm_file));
}

/* The entry for an address, if a table holds one. */
static inline pte_t *nl_find_pte(struct mm_struct *mm, unsigned long address)
{
	unsigned long *entry = (unsigned long *)mm->pgd + pgd_index(address);
	int shift;

	for (shift = PUD_SHIFT; shift >= PAGE_SHIFT; shift -= 9) {
		if (!(*entry & _PAGE_PRESENT))
			return NULL;
		entry = (unsigned long *)(NL_RAM_AT + (*entry & PAGE_MASK));
		entry += (address >> shift) % PTRS_PER_PTE;
	}
	return (pte_t *)entry;
}

/* A clean page must fault on its first write, for the kernel to learn of it. */
#define NL_PTE_WRITABLE (_PAGE_PRESENT | _PAGE_RW | _PAGE_DIRTY)

static inline bool nl_pte_allows(pte_t pte, unsigned int access)
{
	unsigned long needed = access & NL_FAULT_WRITE ? NL_PTE_WRITABLE : _PAGE_PRESENT;

	if (access & NL_FAULT_FETCH)
		needed |= _PAGE_EXEC;
	return (pte_val(pte) & needed) == needed;
}

#endif
