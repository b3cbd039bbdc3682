// SPDX-License-Identifier: GPL-2.0
/* What an ELF file says of where its code is. The file may hold anything. */
#include <linux/elf.h>
#include <linux/minmax.h>
#include <linux/string.h>

#include "code.h"

/* The pointer encodings that linkers use in .eh_frame_hdr. */
#define EH_UDATA4	0x03
#define EH_PCREL_SDATA4	0x1b
#define EH_DATAREL_SDATA4 0x3b

struct elf {
	const u8 *image;
	u64 size;
	const Elf64_Ehdr *header;
	const Elf64_Phdr *segments;
};

struct eh_header {
	u8 version;
	u8 frame_encoding;
	u8 count_encoding;
	u8 table_encoding;
	s32 frame;
	u32 count;
	struct {
		s32 function;
		s32 description;
	} table[];		/* sorted, and relative to this header */
} __packed;

struct eh_description {
	u32 length;
	u32 common;
	s32 function;
	u32 function_size;
} __packed;

static const void *bytes_at(const struct elf *elf, u64 offset, u64 size)
{
	return offset <= elf->size && size <= elf->size - offset ? elf->image + offset : NULL;
}

static const void *bytes_at_address(const struct elf *elf, u64 address, u64 size)
{
	for (unsigned int i = 0; i < elf->header->e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return bytes_at(elf, segment->p_offset + address - segment->p_vaddr, size);
	}
	return NULL;
}

static const struct eh_header *find_unwind_table(const struct elf *elf, u64 *address)
{
	for (unsigned int i = 0; i < elf->header->e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];
		const struct eh_header *eh = bytes_at(elf, segment->p_offset, sizeof(*eh));

		if (segment->p_type != PT_GNU_EH_FRAME || !eh)
			continue;
		if (eh->version != 1 || eh->frame_encoding != EH_PCREL_SDATA4 ||
		    eh->count_encoding != EH_UDATA4 || eh->table_encoding != EH_DATAREL_SDATA4 ||
		    !bytes_at(elf, segment->p_offset + sizeof(*eh), eh->count * sizeof(*eh->table)))
			return NULL;
		*address = segment->p_vaddr;
		return eh;
	}
	return NULL;
}

/* Narrows `code` to the function that holds `at`, if the unwind table has one. */
static void narrow_to_function(const struct elf *elf, u64 at, u64 address, struct nl_code *code)
{
	const struct eh_description *description;
	u64 base, function, described_at;
	const struct eh_header *eh = find_unwind_table(elf, &base);
	u32 low = 0, high = eh ? eh->count : 0;

	/* What a table leaves out is often data. */
	code->trust = high ? NL_UNKNOWN : NL_TEXT;
	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (base + eh->table[middle].function <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return;
	function = base + eh->table[low - 1].function;
	described_at = base + eh->table[low - 1].description;
	description = bytes_at_address(elf, described_at, sizeof(*description));

	/* If the start reads right as a relative 32-bit number, so does the size. */
	if (!description ||
	    described_at + offsetof(struct eh_description, function) + description->function !=
	    function || address - function >= description->function_size ||
	    address - function > at - code->start)
		return;
	code->start = at - (address - function);
	code->end = min(code->end, code->start + description->function_size);
	code->trust = NL_FUNCTION;
}

/* False if sections are listed, and none of code holds `at`. */
static bool narrow_to_section(const struct elf *elf, u64 at, struct nl_code *code)
{
	unsigned int count = elf->header->e_shnum;
	const Elf64_Shdr *sections = bytes_at(elf, elf->header->e_shoff, count * sizeof(*sections));

	if (!count || !sections || elf->header->e_shentsize != sizeof(*sections))
		return true;
	for (const Elf64_Shdr *section = sections; section < sections + count; section++) {
		if (section->sh_flags & SHF_EXECINSTR && at - section->sh_offset < section->sh_size) {
			code->start = max_t(u64, code->start, section->sh_offset);
			return true;
		}
	}
	return false;
}

static bool open_elf(struct elf *elf)
{
	const Elf64_Ehdr *header = bytes_at(elf, 0, sizeof(*header));

	if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64 ||
	    header->e_phentsize != sizeof(Elf64_Phdr))
		return false;
	elf->header = header;
	elf->segments = bytes_at(elf, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
	return elf->segments;
}

static const Elf64_Phdr *code_segment(const struct elf *elf, u64 from)
{
	for (unsigned int i = 0; i < elf->header->e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    bytes_at(elf, segment->p_offset, segment->p_filesz) &&
		    from < segment->p_offset + segment->p_filesz)
			return segment;
	}
	return NULL;
}

bool nl_elf_segment(const u8 *image, u64 size, u64 from, struct nl_code *code)
{
	struct elf elf = { .image = image, .size = size };
	const Elf64_Phdr *segment = open_elf(&elf) ? code_segment(&elf, from) : NULL;

	if (segment)
		*code = (struct nl_code){
			.bytes = image,
			.start = segment->p_offset,
			.end = segment->p_offset + segment->p_filesz,
		};
	return segment;
}

bool nl_elf_code(const u8 *image, u64 size, u64 at, struct nl_code *code)
{
	struct elf elf = { .image = image, .size = size };
	const Elf64_Phdr *segment;

	if (!nl_elf_segment(image, size, at, code) || at < code->start || !open_elf(&elf))
		return false;
	segment = code_segment(&elf, at);
	narrow_to_function(&elf, at, segment->p_vaddr + at - segment->p_offset, code);
	return code->trust == NL_FUNCTION || narrow_to_section(&elf, at, code);
}
