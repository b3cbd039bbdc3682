// SPDX-License-Identifier: GPL-2.0
/*
 * hostout: the guest's output folder. Names and metadata live in the dcache,
 * as in ramfs, and are never read back from the host. Each change is made in
 * the host's folder at once, and the contents of files are kept only there.
 */
#include <linux/backing-dev.h>
#include <linux/fs_context.h>
#include <linux/init.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/statfs.h>
#include <linux/string.h>

#include "hostout.h"

/* The largest file, and the room that is always said to be free. */
#define CAPACITY	SZ_1T

static const struct inode_operations hostout_dir_inode_operations;

static int hostout_setattr(struct mnt_idmap *idmap, struct dentry *dentry, struct iattr *change)
{
	struct inode *inode = d_inode(dentry);
	int error = setattr_prepare(idmap, dentry, change);

	if (error)
		return error;
	if (change->ia_valid & ATTR_SIZE && change->ia_size != inode->i_size) {
		hostout_resize_blocks(inode, change->ia_size);
		hostout_host_truncate(inode, change->ia_size);
		truncate_setsize(inode, change->ia_size);
		inode_set_mtime_to_ts(inode, inode_set_ctime_current(inode));
	}
	setattr_copy(idmap, inode, change);
	if (change->ia_valid & ATTR_MODE)
		hostout_host_chmod(inode);
	return 0;
}

static int hostout_getattr(struct mnt_idmap *idmap, const struct path *path, struct kstat *stat,
			   u32 mask, unsigned int flags)
{
	generic_fillattr(idmap, mask, d_inode(path->dentry), stat);
	/* With fewer blocks, archivers would take the file for a hole. */
	stat->blocks = DIV_ROUND_UP(stat->size, 512);
	return 0;
}

static const struct inode_operations hostout_file_inode_operations = {
	.setattr	= hostout_setattr,
	.getattr	= hostout_getattr,
};

static struct inode *make_inode(struct super_block *sb, const struct inode *dir, umode_t mode,
				dev_t device)
{
	static u64 last_ino;
	struct inode *inode = new_inode(sb);

	if (!inode)
		return NULL;
	inode->i_ino = ++last_ino;
	inode_init_owner(&nop_mnt_idmap, inode, dir, mode);
	simple_inode_init_ts(inode);
	hostout_take_room(dir && !special_file(mode));

	if (S_ISREG(mode)) {
		inode->i_op = &hostout_file_inode_operations;
		inode->i_fop = &hostout_file_operations;
		inode->i_mapping->a_ops = &hostout_address_operations;
		/* Writeback passes over inodes that are not hashed. */
		inode_fake_hash(inode);
	} else if (S_ISDIR(mode)) {
		inode->i_op = &hostout_dir_inode_operations;
		inode->i_fop = &simple_dir_operations;
		inc_nlink(inode);
	} else if (S_ISLNK(mode)) {
		inode->i_op = &simple_symlink_inode_operations;
	} else {
		init_special_inode(inode, mode, device);
	}
	return inode;
}

static int add_entry(struct inode *dir, struct dentry *dentry, struct inode *inode)
{
	if (!inode)
		return -ENOMEM;
	hostout_host_create(dentry, inode);
	d_make_persistent(dentry, inode);
	if (S_ISDIR(inode->i_mode))
		inc_nlink(dir);
	inode_set_mtime_to_ts(dir, inode_set_ctime_current(dir));
	return 0;
}

static struct dentry *hostout_lookup(struct inode *dir, struct dentry *dentry, unsigned int flags)
{
	if (IS_ROOT(dentry->d_parent) && str_has_prefix(dentry->d_name.name, HOSTOUT_NAMELESS))
		return ERR_PTR(-EPERM);
	return simple_lookup(dir, dentry, flags);
}

static int hostout_mknod(struct mnt_idmap *idmap, struct inode *dir, struct dentry *dentry,
			 umode_t mode, dev_t device)
{
	return add_entry(dir, dentry, make_inode(dir->i_sb, dir, mode, device));
}

static int hostout_create(struct mnt_idmap *idmap, struct inode *dir, struct dentry *dentry,
			  umode_t mode)
{
	return hostout_mknod(idmap, dir, dentry, mode | S_IFREG, 0);
}

static struct dentry *hostout_mkdir(struct mnt_idmap *idmap, struct inode *dir,
				    struct dentry *dentry, umode_t mode)
{
	return ERR_PTR(hostout_mknod(idmap, dir, dentry, mode | S_IFDIR, 0));
}

static int hostout_symlink(struct mnt_idmap *idmap, struct inode *dir, struct dentry *dentry,
			   const char *target)
{
	struct inode *inode = make_inode(dir->i_sb, dir, S_IFLNK | 0777, 0);

	if (!inode)
		return -ENOMEM;
	inode->i_size = strlen(target);
	inode->i_link = kstrdup(target, GFP_KERNEL_ACCOUNT);
	if (!inode->i_link) {
		iput(inode);
		return -ENOMEM;
	}
	return add_entry(dir, dentry, inode);
}

static int hostout_tmpfile(struct mnt_idmap *idmap, struct inode *dir, struct file *file,
			   umode_t mode)
{
	struct inode *inode = make_inode(dir->i_sb, dir, mode, 0);

	if (!inode)
		return -ENOMEM;
	hostout_host_create_nameless(inode);
	d_tmpfile(file, inode);
	return finish_open_simple(file, 0);
}

static int hostout_link(struct dentry *old, struct inode *dir, struct dentry *dentry)
{
	hostout_take_room(!!d_inode(old)->i_nlink);
	hostout_host_link(d_inode(old), dentry);
	return simple_link(old, dir, dentry);
}

/* The room of a file's last name goes with the file. */
static void free_name(const struct dentry *dentry)
{
	if (d_really_is_positive(dentry) && !d_is_dir(dentry) && d_inode(dentry)->i_nlink > 1)
		hostout_take_room(-1);
}

static int hostout_unlink(struct inode *dir, struct dentry *dentry)
{
	free_name(dentry);
	hostout_host_remove(dentry);
	return simple_unlink(dir, dentry);
}

static int hostout_rmdir(struct inode *dir, struct dentry *dentry)
{
	if (!simple_empty(dentry))
		return -ENOTEMPTY;
	hostout_host_remove(dentry);
	return simple_rmdir(dir, dentry);
}

/* Not every host can exchange two names, and the guest must not learn which. */
static int hostout_rename(struct mnt_idmap *idmap, struct inode *old_dir, struct dentry *old,
			  struct inode *new_dir, struct dentry *new, unsigned int flags)
{
	if (flags & ~RENAME_NOREPLACE)
		return -EINVAL;
	if (!simple_empty(new))
		return -ENOTEMPTY;
	free_name(new);
	hostout_host_rename(old, new);
	return simple_rename(idmap, old_dir, old, new_dir, new, flags);
}

static const struct inode_operations hostout_dir_inode_operations = {
	.lookup		= hostout_lookup,
	.create		= hostout_create,
	.mknod		= hostout_mknod,
	.mkdir		= hostout_mkdir,
	.symlink	= hostout_symlink,
	.tmpfile	= hostout_tmpfile,
	.link		= hostout_link,
	.unlink		= hostout_unlink,
	.rmdir		= hostout_rmdir,
	.rename		= hostout_rename,
	.setattr	= hostout_setattr,
};

static int hostout_statfs(struct dentry *dentry, struct kstatfs *stat)
{
	stat->f_blocks = CAPACITY / PAGE_SIZE;
	stat->f_bfree = stat->f_blocks;
	stat->f_bavail = stat->f_blocks;
	return simple_statfs(dentry, stat);
}

static void hostout_evict_inode(struct inode *inode)
{
	truncate_inode_pages_final(inode->i_mapping);
	clear_inode(inode);
	hostout_host_evict(inode);
	if (S_ISREG(inode->i_mode))
		hostout_resize_blocks(inode, 0);
	hostout_take_room(-!special_file(inode->i_mode));
}

static const struct super_operations hostout_super_operations = {
	.statfs		= hostout_statfs,
	.drop_inode	= inode_just_drop,
	.evict_inode	= hostout_evict_inode,
	.free_inode	= nl_free_inode,
};

struct super_block *hostout_super;

static int hostout_fill_super(struct super_block *sb, struct fs_context *fc)
{
	/* Lets the kernel write back, and so reclaim, pages dirtied through mappings. */
	int error = super_setup_bdi(sb);

	if (error)
		return error;
	sb->s_bdi->ra_pages = 0;
	sb->s_flags |= SB_NOATIME;
	sb->s_op = &hostout_super_operations;
	sb->s_d_flags = DCACHE_DONTCACHE;
	sb->s_magic = HOSTFS_SUPER_MAGIC;
	sb->s_blocksize = PAGE_SIZE;
	sb->s_blocksize_bits = PAGE_SHIFT;
	sb->s_maxbytes = CAPACITY;
	sb->s_time_gran = 1;
	sb->s_root = d_make_root(make_inode(sb, NULL, S_IFDIR | 01777, 0));
	if (!sb->s_root)
		return -ENOMEM;

	/* The host's files outlive an unmount, so their names must too. */
	atomic_inc(&sb->s_active);
	hostout_super = sb;
	return 0;
}

static int hostout_get_tree(struct fs_context *fc)
{
	return get_tree_single(fc, hostout_fill_super);
}

static int hostout_parse_param(struct fs_context *fc, struct fs_parameter *param)
{
	u64 limit;
	int error;

	if (strcmp(param->key, "limit") || param->type != fs_value_is_string)
		return -ENOPARAM;
	error = kstrtoull(param->string, 10, &limit);
	/* A later mount shows the same files, and cannot make more room. */
	if (!error && !hostout_super)
		hostout_set_limit(limit);
	return error;
}

static const struct fs_context_operations hostout_context_operations = {
	.parse_param	= hostout_parse_param,
	.get_tree	= hostout_get_tree,
};

static int hostout_init_fs_context(struct fs_context *fc)
{
	fc->ops = &hostout_context_operations;
	return 0;
}

static struct file_system_type hostout_type = {
	.name			= "hostout",
	.init_fs_context	= hostout_init_fs_context,
	.kill_sb		= kill_anon_super,
};

static int __init hostout_init(void)
{
	return register_filesystem(&hostout_type);
}
fs_initcall(hostout_init);
