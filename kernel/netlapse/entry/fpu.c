// SPDX-License-Identifier: GPL-2.0
/*
 * Vector registers and the FS and GS bases. The kernel uses none of them, so
 * they stay in the processor until another thread or host process needs it.
 */
#include <linux/sched/task.h>
#include <linux/uaccess.h>
#include <asm/sigcontext.h>

#include "../machine.h"

#define WANTED		0xe7		/* x87, SSE, AVX and AVX-512 */
#define LEGACY		0x03
#define WITH_AVX	0x07
#define LEGACY_SIZE	512
#define USUAL_SIZE	2688		/* of all that is wanted, as Intel lays it out */
#define MXCSR_RESERVED	0xffff0000

struct xsave_area {
	u16 control, status;
	u8 unused[20];
	u32 mxcsr, mxcsr_mask;
	u8 registers[LEGACY_SIZE - 80];
	union {				/* the processor leaves these bytes alone */
		u64 for_debugger;
		struct _fpx_sw_bytes for_handler;
	};
	u64 present;
	u64 reserved[7];
};

unsigned long host_fp_size;

/* Those of this processor, which are all saved, and those of the one that cpuid shows. */
static u32 features __host_state;
static u32 shown;

static struct {
	struct task_struct *owner;	/* whose state the processor holds */
	bool newer;			/* than the saved copy */
} live __seat_state;

static struct xsave_area *area(struct task_struct *task)
{
	return (void *)task_pt_regs(task)->regs.fp;
}

static u32 shown_features(void)
{
	u32 result[4];

	nl_cpuid(1, 0, result);
	if (!(result[2] & BIT(28)))
		return LEGACY;
	nl_cpuid(7, 0, result);
	return result[1] & BIT(16) ? WANTED : WITH_AVX;
}

void __init nl_fpu_setup(void)
{
	unsigned int feature;
	u32 result[4];

	BUILD_BUG_ON(offsetof(struct task_struct, thread.regs.regs.fp) % 64);
	shown = shown_features() & features;
	/* It shapes tasks and signal frames, which must be alike wherever a pack runs. */
	host_fp_size = USUAL_SIZE;
	for (feature = 2; feature < 8; feature++) {
		if (!(features & BIT(feature)))
			continue;
		nl_host_cpuid(0xd, feature, result);
		host_fp_size = max(host_fp_size, (unsigned long)result[1] + result[0]);
	}
	arch_task_struct_size = sizeof(struct task_struct) + ALIGN(host_fp_size, 64) +
				sizeof(struct nl_thread);
}

/* A resumed machine may find itself on another processor. */
void nl_fpu_check(void)
{
	asm volatile("xgetbv" : "=a" (features) : "c" (0) : "rdx");
	features &= WANTED;
	if (shown & ~features)
		nl_die("this processor lacks vector registers that the guest has used");
}

/* What the processor holds is of the last machine. Other seats gave theirs up as it left them. */
void nl_fpu_reload(void)
{
	live = (typeof(live)){};
	nl_fpu_check();
}

void nl_fpu_reset(struct task_struct *task)
{
	memset(area(task), 0, host_fp_size);
	area(task)->control = 0x37f;
	area(task)->mxcsr = 0x1f80;
	area(task)->for_debugger = shown;
}

static void restore(const void *from)
{
	asm volatile("xrstor64 (%0)" : : "r" (from), "a" (features), "d" (0) : "memory");
}

/* The host hands a signal handler clean registers, and the thread's in the frame. */
void nl_fpu_adopt(void *frame)
{
	restore(frame);
}

void nl_fpu_save(void)
{
	struct task_struct *task = live.owner;

	if (!live.newer)
		return;
	asm volatile("xsave64 (%0)" : : "r" (area(task)), "a" (features), "d" (0) : "memory");
	asm volatile("rdfsbase %0" : "=r" (nl_regs(task)[HOST_FS_BASE]));
	asm volatile("rdgsbase %0" : "=r" (nl_regs(task)[HOST_GS_BASE]));
	live.newer = false;
}

/* Before a switch to `next`, which needs no copy of its own registers. */
void nl_fpu_save_for(struct task_struct *next)
{
	if (live.owner != next)
		nl_fpu_save();
}

/* Makes the saved copy the only one. */
void nl_fpu_release(void)
{
	nl_fpu_save();
	live.owner = NULL;
}

/* As nl_fpu_release(), for a copy that programs will see. */
void nl_fpu_expose(void)
{
	nl_fpu_release();
	/*
	 * Whether unused parts are marked so depends on when the host last switched tasks. Those
	 * that cpuid hides must stay unused: a program's xsavec has no room for them.
	 */
	area(current)->present |= shown;
}

/* Writes out the exposed copy, with the marks that tell a handler its size. */
bool nl_fpu_to_frame(void __user *to)
{
	struct _fpx_sw_bytes marks = {
		.magic1 = FP_XSTATE_MAGIC1,
		.extended_size = host_fp_size + FP_XSTATE_MAGIC2_SIZE,
		.xfeatures = shown,
		.xstate_size = host_fp_size,
	};

	return !copy_to_user(to, area(current), host_fp_size) &&
	       !copy_to_user(to + offsetof(struct xsave_area, for_handler), &marks, sizeof(marks)) &&
	       !put_user(FP_XSTATE_MAGIC2, (u32 __user *)(to + host_fp_size));
}

/* A frame that a program has made may hold only the legacy part, or nothing. */
bool nl_fpu_from_frame(const void __user *from)
{
	struct xsave_area *saved = area(current);
	bool whole;

	nl_fpu_release();
	nl_fpu_reset(current);
	if (!from)
		return true;
	if (copy_from_user(saved, from, LEGACY_SIZE))
		return false;
	whole = saved->for_handler.magic1 == FP_XSTATE_MAGIC1;
	saved->for_debugger = shown;
	saved->present = LEGACY;
	return !whole || !copy_from_user((void *)saved + LEGACY_SIZE, from + LEGACY_SIZE,
					 host_fp_size - LEGACY_SIZE);
}

void nl_fpu_forget(struct task_struct *task)
{
	if (live.owner == task)
		live = (typeof(live)){};
}

static unsigned long canonical(unsigned long address)
{
	return sign_extend64(address, 47);
}

void nl_fpu_load(void)
{
	struct xsave_area *saved = area(current);

	if (unlikely(live.owner != current)) {
		nl_fpu_save();
		/* Signal handlers and debuggers can put anything here. */
		saved->present &= features;
		saved->mxcsr &= ~MXCSR_RESERVED;
		memset(saved->reserved, 0, sizeof(saved->reserved));
		restore(saved);
		asm volatile("wrfsbase %0" : : "r" (canonical(nl_regs(current)[HOST_FS_BASE])));
		asm volatile("wrgsbase %0" : : "r" (canonical(nl_regs(current)[HOST_GS_BASE])));
		live.owner = current;
	}
	live.newer = true;
}
