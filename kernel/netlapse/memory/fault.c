// SPDX-License-Identifier: GPL-2.0
/* Page faults that the guest's kernel has to answer. */
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "../machine.h"

/* A read of a new page in a mapping this small is soon followed by a write. */
#define SMALL_MAPPING SZ_2M

static bool vma_allows(struct vm_area_struct *vma, unsigned int access)
{
	if (access & NL_FAULT_WRITE)
		return vma->vm_flags & VM_WRITE;
	return vma->vm_flags & (access & NL_FAULT_FETCH ? VM_EXEC : VM_ACCESS_FLAGS);
}

static bool is_private_data(struct vm_area_struct *vma)
{
	return (vma->vm_flags & (VM_WRITE | VM_SHARED)) == VM_WRITE &&
	       (vma_is_anonymous(vma) || nl_maps_host_file(vma));
}

static bool fault_ahead(struct vm_area_struct *vma, unsigned long address, unsigned int flags)
{
	flags &= FAULT_FLAG_USER | FAULT_FLAG_WRITE;
	if (vma->vm_end - vma->vm_start <= SMALL_MAPPING)
		flags |= FAULT_FLAG_WRITE;
	return (flags & FAULT_FLAG_WRITE || vma_is_anonymous(vma)) && nl_fault_ahead(vma, address, flags);
}

/* Gives 0 if the access is worth trying again, NL_FAULT_BUS, or minus a SIGSEGV code. */
int nl_fault(unsigned long address, unsigned int access, bool user)
{
	unsigned int flags = FAULT_FLAG_DEFAULT | (user ? FAULT_FLAG_USER : 0);
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	vm_fault_t result;

	if (access & NL_FAULT_WRITE)
		flags |= FAULT_FLAG_WRITE;
	do {
		vma = lock_mm_and_find_vma(mm, address, NULL);
		if (!vma)
			return -SEGV_MAPERR;
		if (!vma_allows(vma, access)) {
			mmap_read_unlock(mm);
			return -SEGV_ACCERR;
		}
		if (is_private_data(vma) && fault_ahead(vma, address, flags)) {
			mmap_read_unlock(mm);
			return 0;
		}

		result = handle_mm_fault(vma, address, flags, NULL);
		if (result & VM_FAULT_COMPLETED)
			return 0;
		if (result & VM_FAULT_RETRY && fatal_signal_pending(current))
			return user ? 0 : -SEGV_MAPERR;
		flags |= FAULT_FLAG_TRIED;
	} while (result & VM_FAULT_RETRY);
	mmap_read_unlock(mm);

	if (result & VM_FAULT_OOM && user) {
		pagefault_out_of_memory();
		return 0;
	}
	if (result & VM_FAULT_SIGBUS)
		return NL_FAULT_BUS;
	return result & VM_FAULT_ERROR ? -SEGV_MAPERR : 0;
}

void nl_user_fault(unsigned long address, unsigned int access)
{
	struct thread_struct *thread = &current->thread;
	void *frame;
	int error;

	access &= NL_FAULT_WRITE | NL_FAULT_FETCH;
	if (address < TASK_SIZE && nl_refill(address, access))
		return;

	frame = nl_resident(address);
	error = address < TASK_SIZE ? nl_fault(address, access, true) : -SEGV_MAPERR;
	if (!error) {
		if (unlikely(nl_schedule.random) && access & NL_FAULT_WRITE) {
			nl_thread(current)->occasion = NL_BEFORE_STORE;
			nl_thread(current)->fault = address;
		}
		if (!thread->fresh_end) {
			thread->fresh_start = address & PAGE_MASK;
			thread->fresh_end = thread->fresh_start + PAGE_SIZE;
			thread->fresh_wanted = true;
			thread->fresh_kept = frame && frame == nl_resident(address);
		}
		return;
	}

	/* Whether the host had the page mapped is left out of the error code. */
	thread->arch.faultinfo = (struct faultinfo){ access | 4, address, 14 };
	if (error == NL_FAULT_BUS)
		force_sig_fault(SIGBUS, BUS_ADRERR, (void __user *)address);
	else
		force_sig_fault(SIGSEGV, -error, (void __user *)address);
	nl_end_burst(NL_END_SIGNAL, NL_SYSCALL_NS);
	if (!(access & NL_FAULT_FETCH))
		nl_note_fault();
}
