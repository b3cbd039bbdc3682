// SPDX-License-Identifier: GPL-2.0
/*
 * Views: read-only mappings of host files. They have no page table entries in
 * the guest. The seat maps the file itself, so all guests share its pages.
 *
 * A seat keeps its views when its owner exits. Libraries load at the same
 * addresses each time, so the next run of a program finds them mapped already,
 * call sites patched and all. Until its loader is done, a view may stay where
 * the guest has nothing mapped yet; from then on each must match exactly.
 */
#include <linux/mman.h>
#include <asm/cacheflush.h>

#include "../machine.h"

#define MOST_VIEWS 4096

struct view {
	unsigned long start, end;
	unsigned long origin;		/* the address that offset 0 would have */
	unsigned long file;		/* its inode number, which is a hash of its path */
	int prot;
	bool is_doubted;		/* so each owner maps it anew, and tells of that */
};

/* In order of address. */
static struct {
	unsigned int count;
	struct view list[MOST_VIEWS];
} views __seat_state;

/* The owner has made only the calls that a loader makes. */
bool nl_is_loading __seat_state;

static bool is_view(struct vm_area_struct *vma)
{
	return (vma->vm_flags & (VM_READ | VM_WRITE)) == VM_READ && !vma->anon_vma &&
	       nl_maps_host_file(vma);
}

/* The mapping at `address`, if that is a view of something the file holds. */
struct vm_area_struct *nl_find_view(struct mm_struct *mm, unsigned long address)
{
	/* No lock: a core that changes the tree is not stopped halfway. */
	struct vm_area_struct *vma = vma_lookup(mm, address);

	if (!vma || !is_view(vma) ||
	    nl_file_offset(vma, address) >= PAGE_ALIGN(i_size_read(file_inode(vma->vm_file))))
		return NULL;
	return vma;
}

static struct view view_of(struct vm_area_struct *vma)
{
	struct inode *inode = file_inode(vma->vm_file);
	unsigned long origin = vma->vm_start - nl_file_offset(vma, vma->vm_start);

	return (struct view){
		.start = vma->vm_start,
		.end = min(vma->vm_end, origin + PAGE_ALIGN(i_size_read(inode))),
		.origin = origin,
		.file = inode->i_ino,
		.prot = PROT_READ | (vma->vm_flags & VM_EXEC ? PROT_EXEC : 0),
	};
}

static struct view *first_past(unsigned long address)
{
	unsigned int low = 0, high = views.count;

	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (views.list[middle].end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return &views.list[low];
}

/* For a range about to be unmapped, which grows to take whole views. True if it has any. */
bool nl_forget_views(unsigned long *start, unsigned long *end)
{
	struct view *first = first_past(*start), *last = first, *limit = views.list + views.count;

	while (last < limit && last->start < *end)
		last++;
	if (last == first)
		return false;
	*start = min(*start, first->start);
	*end = max(*end, last[-1].end);
	memmove(first, last, (void *)limit - (void *)last);
	views.count -= last - first;
	nl_forget_call_sites(*start, *end);
	return true;
}

static void map_view(struct vm_area_struct *vma)
{
	struct inode *inode = file_inode(vma->vm_file);
	struct view view = view_of(vma), *place;
	unsigned long start = view.start, end = view.end;
	int prot = nl_seat_counts ? PROT_READ : view.prot;
	long result;

	/* All go, since any one may be what the same instruction needs. */
	if (views.count == MOST_VIEWS)
		nl_unmap(0, TASK_SIZE);
	if (nl_forget_views(&start, &end))
		nl_unmap(start, end);
	nl_forget_sites(view.start, view.end);

	result = nl_host_file_fd(inode);
	if (result >= 0)
		result = nl_map(view.start, view.end, prot, MAP_PRIVATE, result,
				view.start - view.origin);
	if (result < 0)
		nl_die("cannot map %pD from this machine's files (error %ld%s)", vma->vm_file, -result,
		       result == -EPERM ? ": its file system is mounted noexec" : "");
	view.is_doubted = view.prot & PROT_EXEC &&
			  !nl_plug_leaks(vma->vm_file, view.start, view.end, view.start - view.origin, prot);

	place = first_past(view.start);
	memmove(place + 1, place, (void *)(views.list + views.count++) - (void *)place);
	*place = view;
}

/* The view that this process has at `address`, if it shows the same bytes as `wanted`. */
static struct view *view_like(const struct view *wanted, unsigned long address)
{
	struct view *view = first_past(address);

	return view < views.list + views.count && view->start <= address &&
	       view->file == wanted->file && view->origin == wanted->origin ? view : NULL;
}

/* Whether the code that runs at `address` is a view's. A frame may outlast the guest's right to write. */
bool nl_runs_view(unsigned long address)
{
	struct view *view = first_past(address);

	return view < views.list + views.count && view->start <= address && nl_find_view(current->mm, address);
}

/* For a seat that begins to count. False if the host refuses. */
bool nl_close_views(void)
{
	for (struct view *view = views.list; view < views.list + views.count; view++)
		if (view->prot & PROT_EXEC && nl_host(mprotect, view->start, view->end - view->start, PROT_READ))
			return false;
	return true;
}

/* In a seat that counts, code may run only once its page has been marked. */
void nl_map_view(struct vm_area_struct *vma, unsigned long address, unsigned int access)
{
	struct view wanted = view_of(vma), *view = view_like(&wanted, address);

	if (!nl_seat_counts || !(access & NL_FAULT_FETCH)) {
		map_view(vma);
		return;
	}
	if (!view || view->prot != wanted.prot) {
		map_view(vma);
		view = &wanted;
	}
	nl_open_page(file_inode(vma->vm_file), address & PAGE_MASK, view->origin, view->start,
		     view->end);
}

/* Whether this process has the file's own bytes at `address`, whoever it has them for. */
bool nl_view_is_at_hand(struct vm_area_struct *vma, unsigned long address)
{
	struct view wanted = view_of(vma), *view = view_like(&wanted, address);

	return view && !(view->prot & PROT_EXEC);
}

static bool fits(const struct view *view, struct mm_struct *mm)
{
	unsigned long from = view->start;
	struct vm_area_struct *vma = mt_find(&mm->mm_mt, &from, view->end - 1);
	struct view wanted;

	if (!vma)
		return nl_is_loading;
	if (!is_view(vma))
		return false;
	wanted = view_of(vma);
	return wanted.file == view->file && wanted.origin == view->origin &&
	       wanted.start <= view->start && wanted.end >= view->end &&
	       (wanted.prot == view->prot || nl_is_loading);
}

/* Unmaps the views in a range that `mm` should not have. */
void nl_check_views(struct mm_struct *mm, unsigned long start, unsigned long end)
{
	struct view *view = first_past(start);

	while (view < views.list + views.count && view->start < end) {
		struct view *last = view;

		if (fits(view, mm)) {
			view++;
			continue;
		}
		/* Whatever lies between misfits can be mapped again. */
		while (last + 1 < views.list + views.count && last[1].start < end && !fits(last + 1, mm))
			last++;
		nl_unmap(view->start, last->end);
	}
}

/* For a new owner: unmaps everything but the views that suit it. Gives their number. */
unsigned int nl_keep_views(struct mm_struct *mm)
{
	unsigned long from = 0;
	unsigned int i = 0;

	nl_is_loading = PT_REGS_SYSCALL_NR(current_pt_regs()) == __NR_execve &&
			!nl_regs(current)[HOST_AX];
	while (i < views.count) {
		struct view kept = views.list[i++];

		if (kept.is_doubted || !fits(&kept, mm))
			continue;
		if (from < kept.start) {
			nl_unmap(from, kept.start);
			i = first_past(kept.end) - views.list;
		}
		from = kept.end;
	}
	nl_unmap(from, TASK_SIZE);
	return views.count;
}

/* Unmaps everything but the views. */
void nl_unmap_frames(void)
{
	unsigned long from = 0;

	/* All views go if the host runs out of mappings. */
	for (unsigned int i = 0; i < views.count; i++) {
		if (from < views.list[i].start)
			nl_unmap(from, views.list[i].start);
		from = views.list[i].end;
	}
	nl_unmap(from, TASK_SIZE);
}

/* Before user code runs: follows what a loader does to the address space. */
void nl_follow_loader(struct mm_struct *mm)
{
	const unsigned long *regs = nl_regs(current);
	unsigned long start = regs[HOST_DI];

	if (likely(!nl_is_loading))
		return;
	switch (PT_REGS_SYSCALL_NR(current_pt_regs())) {
	case -1:
	case __NR_access:
	case __NR_close:
	case __NR_execve:
	case __NR_fstat:
	case __NR_newfstatat:
	case __NR_openat:
	case __NR_pread64:
	case __NR_read:
	case __NR_readlink:
	case __NR_readlinkat:
		return;
	case __NR_brk:
		nl_check_views(mm, mm->start_brk, PAGE_ALIGN(mm->brk));
		return;
	case __NR_mmap:
		start = regs[HOST_AX];
		fallthrough;
	case __NR_mprotect:
	case __NR_munmap:
		if (IS_ERR_VALUE(regs[HOST_AX]))
			break;
		nl_check_views(mm, start, start + PAGE_ALIGN(regs[HOST_SI]));
		return;
	}
	nl_is_loading = false;
	nl_check_views(mm, 0, TASK_SIZE);
}

void flush_cache_range(struct vm_area_struct *vma, unsigned long start, unsigned long end)
{
	if (nl_maps_host_file(vma))
		nl_withdraw(vma->vm_mm, start, end, NL_KEEP_FITTING);
}

/* A debugger's write has put a private copy where there may be a view. */
void nl_ptes_filled(struct vm_area_struct *vma, unsigned long address, unsigned int count)
{
	if (!(vma->vm_flags & VM_WRITE) && vma->anon_vma && nl_maps_host_file(vma))
		nl_withdraw(vma->vm_mm, vma->vm_start, vma->vm_end, NL_KEEP_FITTING);
}
