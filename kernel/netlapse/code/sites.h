/* SPDX-License-Identifier: GPL-2.0 */
/* Between the parts that show programs their code with its sites marked and patched. */
#ifndef NETLAPSE_SITES_H
#define NETLAPSE_SITES_H

#include "../machine.h"
#include "code.h"

#define NL_JUMP_SIZE	5

/* notes.c. The keys of a host file's sites, in order. They neither sleep nor change RAM. */
#define NL_CHUNK_SIZE	(4 * PAGE_SIZE)
const u32 *nl_file_leaks(const struct inode *inode, unsigned int *count);
const u32 *nl_chunk_sites(const struct inode *inode, u64 offset, unsigned int *count);
bool nl_is_chunk_known(const struct inode *inode, u64 offset);
void nl_note_site_ran(const struct inode *inode, u64 offset, unsigned int lead);

/* Once a site has run in any guest, its key also holds one more than the bytes that lead it. */
#define NL_KEY_OFFSET(key)	((key) & (NL_UNSURE | (NL_CHUNK_SIZE - 1)))
#define NL_KEY_RAN(key)		(((key) & ~NL_UNSURE) / NL_CHUNK_SIZE)

/* doubts.c */
void nl_doubt_file(struct file *file, u64 offset, u8 key);
void nl_doubt_page(const u8 *frame, unsigned long page);
void nl_doubt_restless(const u8 *frame);

/* marks.c */
u8 nl_marked(u8 key);
bool nl_unmark(u8 *instruction, unsigned int size);

/* stubs.c. A jump's end, and what each byte of its distance must be. */
#define NL_ANY_BYTE	(-1)
#define NL_TRAP_BYTE	(-2)

/* The owner of a stub is a patch's number, or this. */
#define NL_CALL_STUB	U16_MAX

struct nl_jump {
	unsigned long from;
	s16 bytes[4];
};

bool nl_always_traps(u8 opcode);
unsigned long nl_place_stub(const struct nl_jump *jump, unsigned int size, u16 owner);
void nl_free_stub(unsigned long stub, unsigned int size);
u16 nl_stub_owner(unsigned long address);

/* sites.c */
bool nl_patch_open_site(unsigned long site);
void nl_revert_patch(u16 index);
bool nl_sites_overlap(unsigned long start, unsigned long end);

/* operand.c */
extern const u8 nl_register_slots[16];
unsigned long nl_operand_address(const struct insn *insn, const unsigned long *regs);

/* Gives how many of the bytes at `ip` could be read. They are the program's own, never marked. */
static inline unsigned int nl_read_code(u8 *to, unsigned long ip, unsigned int size)
{
	return size - copy_from_user(to, (void __user *)ip, size);
}

#endif
