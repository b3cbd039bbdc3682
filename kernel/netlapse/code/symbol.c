// SPDX-License-Identifier: GPL-2.0
/*
 * Names a code address, for the report of a cut. It is done here, and not by a
 * library in the engine, because only the guest can read a program that it wrote.
 */
#include <linux/elf.h>
#include <linux/file.h>
#include <linux/fs.h>

#include "../machine.h"

#define LONGEST_NAME	200
#define BATCH		16

static bool read_at(struct file *file, void *to, size_t size, loff_t at)
{
	return at >= 0 && kernel_read(file, to, size, &at) == size;
}

#define read_entry(file, to, table, index) read_at(file, to, sizeof(*(to)), (table) + (index) * sizeof(*(to)))

/* The address that the file's own tables have for one of its offsets. */
static u64 linked_address(struct file *file, const Elf64_Ehdr *header, u64 offset)
{
	Elf64_Phdr segment;

	for (unsigned int i = 0; i < header->e_phnum && read_entry(file, &segment, header->e_phoff, i); i++)
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
			return segment.p_vaddr + offset - segment.p_offset;
	return offset;
}

static bool find_in_table(struct file *file, const Elf64_Shdr *table, u64 address, Elf64_Sym *found)
{
	Elf64_Sym symbols[BATCH];

	for (u64 done = 0; done < table->sh_size; done += sizeof(symbols)) {
		size_t size = min_t(u64, sizeof(symbols), table->sh_size - done);

		if (!read_at(file, symbols, size, table->sh_offset + done))
			break;
		for (unsigned int i = 0; i < size / sizeof(*symbols); i++) {
			*found = symbols[i];
			if (ELF64_ST_TYPE(found->st_info) == STT_FUNC &&
			    address - found->st_value < found->st_size)
				return true;
		}
	}
	return false;
}

static int name_function(struct file *file, const Elf64_Ehdr *header, u64 address, char *text,
			 size_t room)
{
	char name[LONGEST_NAME + 1] = {};
	Elf64_Shdr table, names;
	Elf64_Sym symbol;
	loff_t at;

	for (unsigned int i = 0; i < header->e_shnum && read_entry(file, &table, header->e_shoff, i); i++) {
		if ((table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) ||
		    !find_in_table(file, &table, address, &symbol) ||
		    !read_entry(file, &names, header->e_shoff, table.sh_link))
			continue;
		at = names.sh_offset + symbol.st_name;
		if (at >= 0 && kernel_read(file, name, LONGEST_NAME, &at) > 0)
			return scnprintf(text, room, "%s+%#llx, ", name, address - symbol.st_value);
	}
	return 0;
}

/* As "main+0x1c, program+0x116c", or with less where less is known. Gives its length. It may sleep. */
int nl_describe_address(unsigned long address, char *text, size_t room)
{
	struct file *file __free(fput) = NULL;
	struct vm_area_struct *vma = vma_lookup(current->mm, address);
	Elf64_Ehdr header;
	u64 place;
	int size = 0;

	if (!vma || !vma->vm_file)
		return 0;
	file = get_file(vma->vm_file);
	place = nl_file_offset(vma, address);
	if (read_entry(file, &header, 0, 0) && !memcmp(header.e_ident, ELFMAG, SELFMAG)) {
		place = linked_address(file, &header, place);
		size = name_function(file, &header, place, text, room);
	}
	return size + scnprintf(text + size, room - size, "%s+%#llx",
				file_user_path(file)->dentry->d_name.name, place);
}
