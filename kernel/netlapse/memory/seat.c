// SPDX-License-Identifier: GPL-2.0
/*
 * A seat is a host process that holds the mappings of one guest address space.
 * All seats map the kernel, and the machine runs in one of them at a time. It
 * moves only when user code of another address space is about to run.
 */
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/sched/task_stack.h>
#include <linux/start_kernel.h>
#include <asm/mmu_context.h>

#include "../machine.h"
#include "warm.h"

#define MOST_SEATS	64
#define MOST_SPARE	6
#define MOST_CHANGES	12

/* A new seat costs about as much as making this many mappings again. */
#define SEAT_PRICE	150

struct seat {
	u32 bell;
	int pid;
	int pinned;			/* to this host CPU plus one, or 0 */
	unsigned int mappings;		/* made for its present owner */
	struct mm_struct *owner;
	unsigned long program;		/* that it holds the views of */
	u64 last_used;
	bool new_machine, new_program, new_layout;	/* since it last ran user code */

	/* Rights that the owner has lost since the seat last ran its code. */
	unsigned int pending;
	struct change {
		unsigned long start, end;
		int keep;
	} changes[MOST_CHANGES];
};

static struct {
	unsigned int count;
	unsigned int wasted;		/* mappings lost to taking over a seat */
	u64 moves;
	struct seat *next;		/* the seat the machine is going to, or none */
	struct seat seats[MOST_SEATS];
} host __lasting_state;

/* Where the machine stopped. It is in RAM, so that a copy can go on from there. */
static void *machine_sp;

/* A seat waits on a stack of its own. */
static struct seat *here __seat_state;
static void *lobby_sp __seat_state;
static char lobby_stack[SZ_8K] __aligned(16) __seat_state;

/* Before it is woken, so that it wakes on the right CPU. */
static void pin(struct seat *seat)
{
	int cpu = nl_channel->cpu;

	if (seat->pinned != cpu + 1 && cpu < NL_MOST_HOST_CPUS) {
		DECLARE_BITMAP(mask, NL_MOST_HOST_CPUS) = {};

		if (cpu < 0)
			bitmap_fill(mask, NL_MOST_HOST_CPUS);
		else
			__set_bit(cpu, mask);
		nl_host(sched_setaffinity, seat->pid, sizeof(mask), mask);
		seat->pinned = cpu + 1;
	}
}

static void become(struct seat *seat, long parent)
{
	/* The parent may have died before this could be asked for. */
	if (nl_host(prctl, PR_SET_PDEATHSIG, SIGKILL) || nl_host(getppid) != parent)
		nl_host(exit_group, 3);
	here = seat;
	nl_catch_signals();
	nl_reset_looks();
}

/* Returns in both processes, and says which is the new one. */
static bool start(struct seat *seat)
{
	long parent = nl_host(getppid), pid;

	nl_own_ram(true);
	pid = nl_host(clone, CLONE_PARENT | CLONE_FILES | SIGCHLD);
	if (pid < 0)
		nl_die("cannot start another process (error %ld): see ulimit -u and kernel.pid_max",
		       -pid);
	if (!pid) {
		become(seat, parent);
		return true;
	}
	seat->pid = pid;
	seat->pinned = here->pinned;
	return false;
}

static void lobby(void *unused)
{
	struct seat *next = NULL;

	for (;;) {
		if (next) {
			nl_await(&here->bell, 0);
			nl_sync_vmalloc();
		} else {
			nl_await_turn();
			pin(here);
			if (unlikely(nl_channel->task == NL_TASK_SURVEY))
				nl_own_ram(false);
		}
		nl_follow_write_epoch();
		if (!next && likely(nl_channel->task == NL_TASK_RUN))
			nl_warm_up(here->program);
		nl_switch_stack(&lobby_sp, machine_sp);
		if (unlikely(nl_tracing))
			nl_end_trace();

		next = host.next;
		if (!next) {
			if (unlikely(nl_channel->task == NL_TASK_GLANCE))
				nl_report_loans();
			nl_channel->waiter = here->pid;
			nl_end_turn();
		} else if (next->pid || !start(next)) {
			pin(next);
			nl_ring(&next->bell);
		}
	}
}

static void go_to(struct seat *next)
{
	host.next = next;
	nl_switch_stack(&machine_sp, lobby_sp);
}

/* Ends the turn, and returns in the next, perhaps in a copy of the machine. */
void nl_leave_for_turn(void)
{
	go_to(NULL);
}

static void __ref boot(void *unused)
{
	start_kernel();
}

void __noreturn nl_first_seat(void)
{
	struct seat *seat = &host.seats[host.count++];
	void *unused;

	seat->pid = nl_host(getpid);
	become(seat, nl_host(getppid));
	nl_follow_write_epoch();
	nl_trap_instructions();
	nl_catch_vsyscalls();
	nl_fpu_check();
	if (!machine_sp)
		machine_sp = nl_new_context(task_stack_page(&init_task) + THREAD_SIZE, boot, NULL);
	nl_switch_stack(&unused, nl_new_context(lobby_stack + sizeof(lobby_stack), lobby, NULL));
	unreachable();
}

static struct seat *seat_of(struct mm_struct *mm)
{
	struct seat *seat = &host.seats[mm->context.seat];

	return seat->owner == mm ? seat : NULL;
}

void arch_exit_mmap(struct mm_struct *mm)
{
	if (seat_of(mm))
		seat_of(mm)->owner = NULL;
}

void nl_vacate_seats(void)
{
	for (struct seat *seat = host.seats; seat < host.seats + host.count; seat++) {
		seat->owner = NULL;
		seat->new_machine = true;
	}
}

void nl_count_mapping(void)
{
	here->mappings++;
}

void nl_layout_changed(struct mm_struct *mm)
{
	if (seat_of(mm))
		seat_of(mm)->new_layout = true;
}

static unsigned long gap(const struct change *change, unsigned long start, unsigned long end)
{
	if (start > change->end)
		return start - change->end;
	return end < change->start ? change->start - end : 0;
}

static void narrow(const struct change *change)
{
	/* mprotect fails where part of the range is not mapped. */
	if (!change->keep || nl_host(mprotect, change->start, change->end - change->start, change->keep))
		nl_unmap(change->start, change->end);
}

/* Notes that a range keeps only the rights `keep`. Taking away more is always safe. */
void nl_withdraw(struct mm_struct *mm, unsigned long start, unsigned long end, int keep)
{
	struct seat *seat = seat_of(mm);
	struct change *change, *nearest;

	if (!seat)
		return;
	nearest = seat->changes;
	for (change = nearest; change < seat->changes + seat->pending; change++)
		if (gap(change, start, end) <= gap(nearest, start, end))
			nearest = change;

	if (!seat->pending || nearest->keep != keep || gap(nearest, start, end)) {
		if (seat->pending && !nearest->keep && start >= nearest->start && end <= nearest->end)
			return;
		if (seat->pending < MOST_CHANGES) {
			seat->changes[seat->pending++] = (struct change){ start, end, keep };
			return;
		}
		/* Merging would unmap all between, which costs far more to fault in than this call. */
		if (seat == here && keep == PROT_READ && nearest->keep == PROT_READ) {
			CLASS(nl_unmetered, meanwhile)();

			narrow(nearest);
			*nearest = (struct change){ start, end, keep };
			return;
		}
		nearest->keep = 0;
	}
	nearest->start = min(nearest->start, start);
	nearest->end = max(nearest->end, end);
}

static void apply_changes(struct mm_struct *mm)
{
	struct change *change;

	for (change = here->changes; here->pending; change++, here->pending--) {
		unsigned long start = change->start, end = change->end;

		if (change->keep == NL_KEEP_VIEWS)
			here->mappings = nl_keep_views(mm);
		else if (change->keep == NL_KEEP_FITTING)
			nl_check_views(mm, start, end);
		else
			narrow(change);
	}
}

/* Free seats come first, and then the one that has been idle longest. */
static bool is_cheaper(const struct seat *seat, const struct seat *other)
{
	return !seat->owner != !other->owner ? !seat->owner : seat->last_used < other->last_used;
}

/*
 * A free seat that last ran the same program, for choice. Failing that it takes
 * over another, until doing so has cost as much as a new seat would have.
 */
static struct seat *choose_seat(unsigned long program)
{
	struct seat *seat, *cheapest = here;
	unsigned int spare = 0;

	for (seat = host.seats; seat < host.seats + host.count; seat++) {
		if (!seat->owner && seat->program == program)
			return seat;
		spare += !seat->owner;
		if (is_cheaper(seat, cheapest))
			cheapest = seat;
	}

	host.wasted += cheapest->mappings;
	if (host.wasted < SEAT_PRICE || spare >= MOST_SPARE || host.count == MOST_SEATS)
		return cheapest;
	host.wasted = 0;
	return &host.seats[host.count++];
}

static noinline void move(struct mm_struct *mm)
{
	struct seat *seat = seat_of(mm);

	if (!seat) {
		struct file *executable = rcu_access_pointer(mm->exe_file);
		unsigned long program = executable ? file_inode(executable)->i_ino : 0;

		seat = choose_seat(program);
		seat->owner = mm;
		seat->new_program = seat->program != program;
		seat->new_layout = true;
		seat->program = program;
		seat->changes[0] = (struct change){ 0, TASK_SIZE, NL_KEEP_VIEWS };
		seat->pending = 1;
		mm->context.seat = seat - host.seats;
	}
	seat->last_used = ++host.moves;
	if (seat != here) {
		nl_fpu_release();
		go_to(seat);
		/* `here` is not what it was. */
		barrier();
	}
	nl_start_looking();
}

static noinline void settle(struct mm_struct *mm)
{
	if (unlikely(here->owner != mm))
		move(mm);
	/* The same burst may come again after a rewind, which has not lasted all that time. */
	if (unlikely(xchg(&here->new_machine, false)))
		nl_reset_stretch();
	/* Another run of the same program will soon want the patches that are here. */
	if (unlikely(here->new_program || (nl_is_counted() && !nl_seat_counts))) {
		nl_set_counting(nl_is_counted());
		here->new_program = false;
	}
	if (unlikely(here->pending))
		apply_changes(mm);
	if (unlikely(here->new_layout)) {
		nl_check_stubs(mm);
		here->new_layout = false;
	}
	nl_follow_loader(mm);
}

/* Returns in the seat of `mm`, with its mappings no wider than its page tables. */
void nl_take_seat(struct mm_struct *mm)
{
	if (unlikely(here->owner != mm || here->new_program || here->new_layout || here->pending ||
		     nl_is_loading || (nl_is_counted() && !nl_seat_counts)))
		settle(mm);
}
