// SPDX-License-Identifier: GPL-2.0
/* Puts the vDSO in the last page of each address space. */
#include <linux/binfmts.h>
#include <linux/mm.h>
#include <asm/elf.h>

#include "../machine.h"

extern const char nl_vdso[], nl_vdso_end[];

unsigned long um_vdso_addr = TASK_SIZE - PAGE_SIZE;
unsigned long nl_vdso_pfn;

static struct page *pages[2];
static const struct vm_special_mapping mapping = { .name = "[vdso]", .pages = pages };

static int __init copy_vdso(void)
{
	pages[0] = alloc_page(GFP_KERNEL | __GFP_ZERO | __GFP_NOFAIL);
	nl_vdso_pfn = page_to_pfn(pages[0]);
	BUG_ON(nl_vdso_end - nl_vdso > PAGE_SIZE);
	memcpy(page_address(pages[0]), nl_vdso, nl_vdso_end - nl_vdso);
	return 0;
}
subsys_initcall(copy_vdso);

int arch_setup_additional_pages(struct linux_binprm *program, int has_interpreter)
{
	vm_flags_t flags = VM_READ | VM_EXEC | VM_MAYREAD | VM_MAYWRITE | VM_MAYEXEC;
	struct vm_area_struct *vma;

	if (mmap_write_lock_killable(current->mm))
		return -EINTR;
	vma = _install_special_mapping(current->mm, um_vdso_addr, PAGE_SIZE, flags, &mapping);
	mmap_write_unlock(current->mm);
	return PTR_ERR_OR_ZERO(vma);
}
