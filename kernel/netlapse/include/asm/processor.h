/* SPDX-License-Identifier: GPL-2.0 */
#ifndef NETLAPSE_ASM_PROCESSOR_H
#define NETLAPSE_ASM_PROCESSOR_H

struct mm_struct;
struct pt_regs;
struct task_struct;

#include <linux/prefetch.h>
#include <linux/types.h>
#include <asm/cpufeatures.h>
#include <asm/layout.h>
#include <asm/ptrace.h>
#include <asm/user.h>

struct arch_thread {
	unsigned long debugregs[8];
	struct faultinfo faultinfo;
};

struct thread_struct {
	void *sp;			/* of the kernel stack, while switched out */
	u64 used;			/* real CPU time of the burst so far */
	unsigned int cuts;		/* since the thread last entered by itself */
	bool stoppable;			/* the engine may end this process unasked */

	/* Pages that the last fault made, to be mapped on the way out. */
	unsigned long fresh_start, fresh_end;
	bool fresh_wanted;		/* they will be touched, so populate them */
	bool fresh_kept;		/* there is one, and it has the frame that it had */

	/* Adjacent frames set aside for the pages of the fault in progress. */
	struct page *stash;
	unsigned int stashed;

	struct arch_thread arch;
	struct pt_regs regs __aligned(64);	/* ends in the XSAVE area */
};

#define INIT_THREAD { }

#define TASK_SIZE		((unsigned long)NL_USER_END)
#define STACK_TOP		(TASK_SIZE - 2 * PAGE_SIZE)
#define STACK_TOP_MAX		STACK_TOP
#define TASK_UNMAPPED_BASE	PAGE_ALIGN(TASK_SIZE / 3)
#define HAVE_ARCH_PICK_MMAP_LAYOUT

#define task_pt_regs(t)		(&(t)->thread.regs)
#define KSTK_EIP(t)		PT_REGS_IP(task_pt_regs(t))
#define KSTK_ESP(t)		PT_REGS_SP(task_pt_regs(t))

/* No feature is ever set: the kernel leaves the vector registers to programs. */
struct cpuinfo_um {
	__u32 x86_capability[NCAPINTS + NBUGINTS] __aligned(8);
};

extern struct cpuinfo_um boot_cpu_data;

#define cache_line_size()	64

void start_thread(struct pt_regs *regs, unsigned long ip, unsigned long sp);
unsigned long __get_wchan(struct task_struct *task);

/* Lets virtual time pass, and with it the core that is being waited for. */
void cpu_relax(void);

#endif
