/* SPDX-License-Identifier: GPL-2.0 */
/* Between the parts of the machine layer. */
#ifndef NETLAPSE_MACHINE_H
#define NETLAPSE_MACHINE_H

#include <linux/mm.h>
#include <linux/ptrace.h>
#include <linux/sched.h>
#include <asm/layout.h>
#include <asm/processor-flags.h>

#include "devices.h"
#include "host.h"

/* What entering the kernel costs in virtual time, so that polling gets somewhere. */
#define NL_SYSCALL_NS		500
#define NL_CLOCK_READ_NS	100

/* What ends a burst, besides a system call's number. */
enum nl_ending { NL_END_CLOCK = 0x10000, NL_END_SIGNAL, NL_END_CUT };

/* The host's selectors for 64-bit user code. */
#define NL_USER_CS		0x33
#define NL_USER_SS		0x2b

#define nl_channel	((struct nl_channel *)NL_CHANNEL_AT)
#define nl_regs(task)	((task)->thread.regs.regs.gp)

/* entry/entry.S */
void nl_switch_stack(void **save, void *load);
void nl_first_run(void);
void nl_call_entry(void);
void nl_counter_entry(void);
void nl_signal_return(void);
void __noreturn nl_enter_from_signal(void);
extern char nl_try_copy_access[], nl_try_copy_failed[];

/* boot.c */
void __noreturn nl_start(long *arguments);
void *nl_new_context(void *stack_top, void (*function)(void *), void *argument);

/* channel.c */
void nl_open_channel(unsigned int index);
void nl_ring(u32 *bell);
void nl_await(u32 *bell, unsigned int patience);
void nl_await_turn(void);
void nl_end_turn(void);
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
	unsigned int cores;
};

extern struct nl_clock nl_clock;
extern struct nl_core nl_cores[NL_MAX_CORES];

u64 nl_spend(u64 cost, bool in_user);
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

/* time/burst.c */
u64 nl_cpu_time(void);
void nl_burst_resume(void);
void nl_burst_pause(bool by_signal);
bool nl_pay(u64 debt, bool in_user);
bool nl_end_burst_slowly(u32 ending, u64 cost);
u64 nl_take_burst(u32 ending);

extern unsigned long nl_bursts;

/* The thread pays for its burst and for entering. False if it was killed meanwhile. */
static __always_inline bool nl_end_burst(u32 ending, u64 cost)
{
	nl_bursts++;
	current->thread.cuts = 0;
	if (likely(!nl_identity.speed && nl_spend_quietly(cost)))
		return true;
	return nl_end_burst_slowly(ending, cost);
}

/* time/spin.c */
void nl_watch_for_spins(void);
void nl_reset_spin_watch(void);
bool nl_is_spinning(void);
void nl_cut_spin(void);

/* entry/trap.c */
void nl_catch_signals(void);
void nl_handle_signal(void);
u64 nl_signal_cost(void);

/* entry/syscall.c */
void nl_handle_call(void);
void nl_handle_clock(void);
void nl_system_call(void);
void nl_leave_kernel(void);

extern bool nl_in_user;

static __always_inline void nl_enter_kernel(bool by_signal)
{
	nl_in_user = false;
	if (unlikely(nl_identity.speed))
		nl_burst_pause(by_signal);
}

/* entry/signal.c */
struct sigcontext;
void nl_take_registers(const struct sigcontext *context);
void nl_deliver_signal(void);

/* entry/emulate.c */
extern struct nl_spilled { unsigned long rcx, r11; } nl_spilled;

void nl_trap_instructions(void);
bool nl_emulate(void);
void nl_handle_counter(void);
void nl_plug_leaks(const struct inode *inode, unsigned long start, unsigned long end,
		   u64 offset, int prot);

/* entry/callsite.c */
void nl_note_call_site(unsigned long after);
void nl_forget_call_sites(unsigned long start, unsigned long end);
unsigned long nl_resume_address(unsigned long ip);
unsigned long nl_stub_origin(unsigned long ip);

/* entry/fpu.c */
void nl_fpu_setup(void);
void nl_fpu_check(void);
void nl_fpu_reset(struct task_struct *task);
void nl_fpu_adopt(void *frame);
void nl_fpu_save(void);
void nl_fpu_release(void);
void nl_fpu_expose(void);
bool nl_fpu_to_frame(void __user *to);
bool nl_fpu_from_frame(const void __user *from);
void nl_fpu_forget(struct task_struct *task);
void nl_fpu_load(void);

/* memory/memory.c */
void nl_memory_setup(void);
void nl_pages_taken(struct page *page, unsigned int order);
bool nl_is_untouched(unsigned long pfn);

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
bool nl_refill(unsigned long address, unsigned int access);
void nl_map_fresh(void);
void nl_unmap(unsigned long start, unsigned long end);
bool nl_refill_vmalloc(unsigned long address);
void nl_sync_vmalloc(void);

/* memory/views.c */
struct vm_area_struct *nl_find_view(struct mm_struct *mm, unsigned long address);
void nl_map_view(struct vm_area_struct *vma);
bool nl_view_is_at_hand(struct vm_area_struct *vma, unsigned long address);
bool nl_forget_views(unsigned long *start, unsigned long *end);
void nl_check_views(struct mm_struct *mm, unsigned long start, unsigned long end);
unsigned int nl_keep_views(struct mm_struct *mm);
void nl_follow_loader(struct mm_struct *mm);

/* memory/seat.c. A range keeps some PROT_ rights, or none, or one of these. */
#define NL_KEEP_FITTING	0x10	/* all but the views that no longer fit */
#define NL_KEEP_VIEWS	0x20	/* only the views that fit */
void __noreturn nl_first_seat(void);
void nl_leave_for_turn(void);
void nl_take_seat(struct mm_struct *mm);
void nl_withdraw(struct mm_struct *mm, unsigned long start, unsigned long end, int keep);
void nl_count_mapping(void);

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
