/* SPDX-License-Identifier: GPL-2.0 */
#ifndef NETLAPSE_HOSTOUT_H
#define NETLAPSE_HOSTOUT_H

#include <linux/fs.h>

#include "hostfs.h"

/*
 * A regular file without a name lives on at the top of the host's folder, under
 * this prefix and its inode number, so that a checkpoint has its contents.
 */
#define HOSTOUT_NAMELESS	".netlapse-unlinked-"

/*
 * The host's side. None of it sleeps or fails: a failure ends the guest. A
 * change of names comes just before the same change in the dcache.
 */
void hostout_host_create(const struct dentry *dentry, const struct inode *inode);
void hostout_host_create_nameless(const struct inode *inode);
void hostout_host_link(const struct inode *inode, const struct dentry *dentry);
void hostout_host_remove(const struct dentry *dentry);
void hostout_host_rename(const struct dentry *from, const struct dentry *to);
void hostout_host_chmod(const struct inode *inode);
void hostout_host_truncate(const struct inode *inode, loff_t size);
void hostout_host_write(const struct inode *inode, const void *from, size_t size, loff_t at);
ssize_t hostout_host_read(struct inode *inode, void *to, size_t size, loff_t at);
loff_t hostout_host_data(const struct inode *inode);
void hostout_host_evict(const struct inode *inode);

/* The guest ends when it would take more room than the limit. A negative count gives some back. */
void hostout_set_limit(u64 bytes);
void hostout_take_room(s64 blocks);

/* These come before the change to a regular file, and may sleep. */
void hostout_fill_blocks(struct inode *inode, loff_t start, loff_t end);
void hostout_resize_blocks(struct inode *inode, loff_t size);

/* Set once it has been mounted. */
extern struct super_block *hostout_super;

extern const struct file_operations hostout_file_operations;
extern const struct address_space_operations hostout_address_operations;

#endif
