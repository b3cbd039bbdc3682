// SPDX-License-Identifier: GPL-2.0
/*
 * Holds /out to `output_limit`. Room is counted in blocks of a page, as a disk
 * would count it: one at least for each name, and none for a file's holes.
 */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "../time/events.h"
#include "hostout.h"

#define GROUP	32
#define SURELY	(GFP_NOFS | __GFP_NOFAIL)

/* A file has its first `i_blocks` blocks. Only one that has others needs this, in i_private. */
struct scattered {
	struct xarray groups;	/* a bit for each block */
	u64 count;
	u64 inherited;		/* from an earlier boot, which did not say where they are */
};

static u64 room = U64_MAX;

void hostout_set_limit(u64 bytes)
{
	room = bytes / PAGE_SIZE + !PAGE_ALIGNED(bytes);
}

void hostout_take_room(s64 blocks)
{
	if (blocks > 0 && blocks > room)
		nl_die("it wrote more than its `output_limit` under /out");
	room -= blocks;
}

static u64 blocks_in(loff_t size)
{
	return DIV_ROUND_UP(size, PAGE_SIZE);
}

static u64 held(const struct inode *inode)
{
	const struct scattered *more = inode->i_private;

	return inode->i_blocks + (more ? more->count + more->inherited : 0);
}

/* The first block comes with the name. */
static void settle(const struct inode *inode, u64 before)
{
	hostout_take_room(max(held(inode), 1ULL) - max(before, 1ULL));
}

static struct scattered *scattered_of(struct inode *inode)
{
	struct scattered *more = inode->i_private;

	if (!more) {
		more = kzalloc(sizeof(*more), SURELY);
		xa_init(&more->groups);
		/* That may have slept. */
		if (inode->i_private)
			kfree(more);
		else
			inode->i_private = more;
	}
	return inode->i_private;
}

/* Of a file that will have `size` blocks, holes included. */
static void add_block(struct inode *inode, u64 block, u64 size)
{
	struct scattered *more = inode->i_private;
	unsigned long bits;
	u64 before;

	if (!more && block == inode->i_blocks) {
		settle(inode, inode->i_blocks++);
		return;
	}
	more = scattered_of(inode);
	if (xa_reserve(&more->groups, block / GROUP, SURELY))
		nl_die("out of memory");
	bits = xa_to_value(xa_load(&more->groups, block / GROUP));
	if (block < inode->i_blocks || bits & BIT(block % GROUP))
		return;

	before = held(inode);
	xa_store(&more->groups, block / GROUP, xa_mk_value(bits | BIT(block % GROUP)), SURELY);
	more->count++;
	if (more->inherited && before >= size)
		more->inherited--;
	settle(inode, before);
}

void hostout_fill_blocks(struct inode *inode, loff_t start, loff_t end)
{
	u64 size = blocks_in(max(end, inode->i_size));

	for (u64 block = max_t(u64, start / PAGE_SIZE, inode->i_blocks); block < blocks_in(end); block++)
		add_block(inode, block, size);
}

void hostout_resize_blocks(struct inode *inode, loff_t size)
{
	struct scattered *more = inode->i_private;
	u64 before = held(inode), kept = blocks_in(size);
	unsigned long group;
	void *entry;

	inode->i_blocks = min(inode->i_blocks, kept);
	if (more) {
		xa_for_each_start(&more->groups, group, entry, kept / GROUP) {
			unsigned long bits = xa_to_value(entry);
			unsigned long left = group == kept / GROUP ? bits & (BIT(kept % GROUP) - 1) : 0;

			more->count -= hweight_long(bits ^ left);
			xa_store(&more->groups, group, left ? xa_mk_value(left) : NULL, SURELY);
		}
		more->inherited = min(more->inherited, kept - inode->i_blocks - more->count);
	} else if (nl_past.adopting) {
		/* How this machine stores the file decides only when the limit is met. */
		scattered_of(inode)->inherited = min(blocks_in(hostout_host_data(inode)), kept);
	}
	settle(inode, before);
}
