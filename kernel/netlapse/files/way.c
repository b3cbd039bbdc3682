// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the real path of a scenario under /tmp working. A link into NL_WAY
 * appears there when a program first asks for it. Made any earlier, it would
 * leave the path's trace in guests that never use it.
 */
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/namei.h>

#include "../devices.h"
#include "catalog.h"

static const char *const covered[] = { "/tmp", "/run", "/dev/shm" };
static struct inode_operations leading[ARRAY_SIZE(covered)];
static const struct inode_operations *plain;

static struct dentry *lead(struct inode *dir, struct dentry *dentry, unsigned int flags)
{
	struct dentry *other = plain->lookup(dir, dentry, flags);
	char target[sizeof(NL_WAY "/dev/shm/") + NAME_MAX];

	if (other)
		return other;
	snprintf(target, sizeof(target), NL_WAY "%s/%s", covered[dir->i_op - leading],
		 dentry->d_name.name);
	if (nl_is_given(target) && !plain->symlink(&nop_mnt_idmap, dir, dentry, target))
		d_inode(dentry)->i_uid = GLOBAL_ROOT_UID;
	return NULL;
}

void nl_lead_to_folder(void)
{
	for (int i = 0; i < ARRAY_SIZE(covered); i++) {
		struct inode *dir;
		struct path path;

		if (kern_path(covered[i], LOOKUP_DIRECTORY, &path))
			continue;
		dir = d_inode(path.dentry);
		if (dir->i_sb->s_magic == TMPFS_MAGIC && IS_ROOT(path.dentry) &&
		    dir->i_op->lookup != lead) {
			plain = dir->i_op;
			leading[i] = *plain;
			leading[i].lookup = lead;
			dir->i_op = &leading[i];
		}
		path_put(&path);
	}
}
