/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Text is shared by all guests. Everything writable comes last, so that it is
 * the start of the RAM file, bar the two sections that belong to the host.
 */
#define RO_AFTER_INIT_DATA
#include <asm-generic/vmlinux.lds.h>
#include <asm/layout.h>
#include <asm/page.h>
#include <asm/thread_info.h>

OUTPUT_FORMAT("elf64-x86-64")
OUTPUT_ARCH(i386:x86-64)
ENTRY(_start)
jiffies = jiffies_64;

PHDRS {
	text PT_LOAD FLAGS(5);
	host PT_LOAD FLAGS(6);
	data PT_LOAD FLAGS(6);
	stack PT_GNU_STACK FLAGS(6);
}

SECTIONS
{
	. = NL_TEXT_AT;
	_text = .;
	_stext = .;
	.text : {
		HEAD_TEXT
		TEXT_TEXT
		SCHED_TEXT
		LOCK_TEXT
		IRQENTRY_TEXT
		SOFTIRQENTRY_TEXT
		*(.fixup .altinstr_aux .altinstr_replacement)
	} :text
	_etext = .;
	INIT_TEXT_SECTION(16)
	.exit.text : { EXIT_TEXT }
	nl_code_end = .;
	RO_DATA(PAGE_SIZE)
	.modules : {
		nl_modinfo = .;
		KEEP(*(.modinfo))
		nl_modinfo_end = .;
	}
	.altinstructions : { *(.altinstructions) }
	.got : { *(.got .got.plt) }

	/* Whole huge pages, where the host can give them. */
	.fill : { BYTE(0) . = ALIGN(0x200000); }

	. = NL_RAM_AT - 0x900000;
	.host (NOLOAD) : {
		*(.bss..roomy)
		. = 0x800000;
		*(.bss..seat)
		. = ALIGN(PAGE_SIZE);
		nl_host_state = .;
		*(.bss..host)
		nl_lasting_state = .;
		*(.bss..lasting)
		. = ALIGN(PAGE_SIZE);
		nl_host_state_end = .;
	} :host

	. = NL_RAM_AT;
	_sdata = .;
	.data : {
		INIT_TASK_DATA(THREAD_SIZE)
		PAGE_ALIGNED_DATA(PAGE_SIZE)
		CACHE_HOT_DATA(64)
		CACHELINE_ALIGNED_DATA(64)
		READ_MOSTLY_DATA(64)
		__start_ro_after_init = .;
		*(.data..ro_after_init)
		__end_ro_after_init = .;
		DATA_DATA
		*(.exit.data)
	} :data
	EXCEPTION_TABLE(16)
	BUG_TABLE
	_edata = .;

	. = ALIGN(PAGE_SIZE);
	__init_begin = .;
	INIT_DATA_SECTION(16)
	PERCPU_SECTION(64)
	. = ALIGN(PAGE_SIZE);
	__init_end = .;

	BSS_SECTION(0, PAGE_SIZE, 0)
	. = ALIGN(PAGE_SIZE);
	_end = .;

	STABS_DEBUG
	DWARF_DEBUG
	.modinfo 0 (INFO) : { BYTE(0) }
	ELF_DETAILS
	DISCARDS
}

ASSERT(nl_clock_entry == NL_TEXT_AT, "the vDSO jumps to the start of the text")
