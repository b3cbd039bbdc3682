// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel's access to user memory. It walks the page tables, since the
 * current host process may hold another address space.
 */
#include <linux/futex.h>
#include <linux/uaccess.h>
#include <asm/futex.h>

#include "../code/sites.h"

#define EXCERPT 256

static __always_inline void *resident(unsigned long address, unsigned int access)
{
	pte_t *entry = nl_find_pte(current->mm, address);

	if (!entry || !nl_pte_allows(*entry, access))
		return NULL;
	return (void *)NL_RAM_AT + (pte_val(*entry) & PAGE_MASK) + offset_in_page(address);
}

static noinline void *fault_in(unsigned long address, unsigned int access)
{
	void *kernel = NULL;

	while (!kernel && !faulthandler_disabled() && !nl_fault(address, access, false))
		kernel = resident(address, access);
	return kernel;
}

static __always_inline bool is_user(unsigned long address)
{
	return address < TASK_SIZE && current->mm;
}

void *nl_resident(unsigned long address)
{
	return is_user(address) ? resident(address, 0) : NULL;
}

static __always_inline void *writable(unsigned long address)
{
	void *kernel;

	if (!is_user(address))
		return NULL;
	kernel = resident(address, NL_FAULT_WRITE) ?: fault_in(address, NL_FAULT_WRITE);
	if (unlikely(nl_code_end_pfn) && kernel)
		nl_page_written(virt_to_page(kernel), current->mm, address);
	return kernel;
}

static void read_file(struct vm_area_struct *vma, void *to, size_t size, u64 offset)
{
	long got = nl_host_file_fd(file_inode(vma->vm_file));

	/* The host cannot fault in a vmalloc page for us. */
	memset(to, 0, size);
	if (got >= 0)
		got = nl_host(pread64, got, to, size, offset);
	if (got < 0)
		nl_die("cannot read %pD from this machine's files (error %ld)", vma->vm_file, -got);
}

/* A thread that is stepped has its code read one instruction at a time. */
static const u8 *instruction_at(struct vm_area_struct *vma, u64 offset)
{
	static struct excerpt {
		u64 file, start;
		u8 bytes[EXCERPT + MAX_INSN_SIZE];
	} excerpts[1024] __seat_roomy;
	struct excerpt *excerpt = &excerpts[offset / EXCERPT % ARRAY_SIZE(excerpts)];
	u64 file = file_inode(vma->vm_file)->i_ino, start = ALIGN_DOWN(offset, EXCERPT);

	if (excerpt->file != file || excerpt->start != start) {
		read_file(vma, excerpt->bytes, sizeof(excerpt->bytes), start);
		excerpt->file = file;
		excerpt->start = start;
	}
	return excerpt->bytes + offset % EXCERPT;
}

/* Reads from the file, so that the view still needs no page table entries. */
static bool read_view(void *to, unsigned long address, size_t size)
{
	struct vm_area_struct *vma = nl_find_view(current->mm, address);

	if (!vma)
		return false;
	if (nl_view_is_at_hand(vma, address))
		memcpy(to, (void *)address, size);
	else if (size <= MAX_INSN_SIZE && vma->vm_flags & VM_EXEC)
		memcpy(to, instruction_at(vma, nl_file_offset(vma, address)), size);
	else
		read_file(vma, to, size, nl_file_offset(vma, address));
	return true;
}

static __always_inline size_t in_page(unsigned long address, size_t size)
{
	return min(size, PAGE_SIZE - offset_in_page(address));
}

/* Within one page. */
static __always_inline bool read_part(void *to, unsigned long address, size_t size)
{
	void *from;

	if (!is_user(address))
		return false;
	from = resident(address, 0);
	if (unlikely(!from)) {
		if (read_view(to, address, size))
			return true;
		from = fault_in(address, 0);
		if (!from)
			return false;
	}
	memcpy(to, from, size);
	return true;
}

unsigned long raw_copy_from_user(void *to, const void __user *from, unsigned long size)
{
	unsigned long address = (unsigned long)from;

	while (size) {
		size_t part = in_page(address, size);

		if (!read_part(to, address, part))
			break;
		to += part;
		address += part;
		size -= part;
	}
	return size;
}

/* Writes zeros if there is no source. */
static __always_inline unsigned long write_user(void __user *to, const void *from, unsigned long size)
{
	unsigned long address = (unsigned long)to, done = 0;

	while (done < size) {
		size_t part = in_page(address + done, size - done);
		void *kernel = writable(address + done);

		if (!kernel)
			break;
		if (from)
			memcpy(kernel, from + done, part);
		else
			nl_clear(kernel, part);
		done += part;
	}
	return size - done;
}

unsigned long raw_copy_to_user(void __user *to, const void *from, unsigned long size)
{
	return write_user(to, from, size);
}

unsigned long __clear_user(void __user *to, unsigned long size)
{
	return write_user(to, NULL, size);
}

/* Gives the length without the NUL, `most` if there is none by then, or -EFAULT. */
static long scan_string(char *to, const char __user *from, long most)
{
	long done = 0;

	while (done < most) {
		unsigned long address = (unsigned long)from + done;
		char part[128];
		size_t size = min(in_page(address, most - done), sizeof(part)), length;

		if (!read_part(part, address, size))
			return -EFAULT;
		length = strnlen(part, size);
		if (to)
			memcpy(to + done, part, min(length + 1, size));
		done += length;
		if (length < size)
			break;
	}
	return done;
}

long strncpy_from_user(char *to, const char __user *from, long most)
{
	return scan_string(to, from, most);
}

long strnlen_user(const char __user *text, long most)
{
	long length = scan_string(NULL, text, most);

	return length < 0 || most <= 0 ? 0 : length + 1;
}

/* No other thread runs meanwhile, so these need no atomic instructions. */
int arch_futex_atomic_op_inuser(int op, u32 argument, int *old, u32 __user *address)
{
	u32 *word = writable((unsigned long)address);

	if (!word)
		return -EFAULT;
	*old = *word;
	switch (op) {
	case FUTEX_OP_SET:
		*word = argument;
		return 0;
	case FUTEX_OP_ADD:
		*word += argument;
		return 0;
	case FUTEX_OP_OR:
		*word |= argument;
		return 0;
	case FUTEX_OP_ANDN:
		*word &= ~argument;
		return 0;
	case FUTEX_OP_XOR:
		*word ^= argument;
		return 0;
	}
	return -ENOSYS;
}

int futex_atomic_cmpxchg_inatomic(u32 *found, u32 __user *address, u32 old, u32 new)
{
	u32 *word = writable((unsigned long)address);

	if (!word)
		return -EFAULT;
	*found = *word;
	if (*found == old)
		*word = new;
	return 0;
}
