// SPDX-License-Identifier: GPL-2.0
/*
 * hostroot: a read-only view of the host's files. It shows only what is the
 * same in every run. All that it knows comes from the catalog.
 */
#include <linux/fs_context.h>
#include <linux/init.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/siphash.h>
#include <linux/slab.h>
#include <linux/stat.h>
#include <linux/string.h>

#include "../devices.h"
#include "catalog.h"
#include "hostroot.h"

#define AGENT_NAME	".netlapse-agent"

/* The start of 2000: the time of everything whose real one must not show. */
#define FIXED_TIME	946684800

/* Leaves overlayfs its top bits, and fits a JavaScript number. */
#define INO_BITS	52

/* Raw answers stay out of RAM. */
static struct stat answer __host_state;
static char joined[PATH_MAX] __host_state;

/* The folders of `/` that are always there and always empty. */
static const char *const empty_folders[] = { "dev", "proc", "run", "sys", "tmp", NULL };

static const struct inode_operations hostroot_dir_inode_operations;

static enum hostroot_origin origin_of(const struct hostroot_node *dir, const char *name)
{
	if (!hostroot_is_top(dir))
		return HOSTROOT_REAL;
	if (match_string(empty_folders, -1, name) >= 0)
		return HOSTROOT_EMPTY;
	return strcmp(name, AGENT_NAME) ? HOSTROOT_REAL : HOSTROOT_AGENT;
}

const char *hostroot_join(const struct hostroot_node *dir, const char *name)
{
	size_t start = hostroot_is_top(dir) ? 0 : dir->length;
	size_t length = strlen(name);

	if (start + 1 + length >= sizeof(joined))
		return NULL;
	memcpy(joined, dir->path, start);
	joined[start] = '/';
	memcpy(joined + start + 1, name, length + 1);
	return joined;
}

u64 hostroot_ino(const char *path)
{
	static const siphash_key_t key;

	return siphash(path, strlen(path), &key) >> (64 - INO_BITS) ?: 1;
}

static struct hostroot_facts fixed_facts(umode_t mode, loff_t size)
{
	return (struct hostroot_facts){ .mode = mode, .size = size, .time.tv_sec = FIXED_TIME };
}

static bool ask(const char *path, struct hostroot_facts *facts)
{
	struct nl_facts known;
	size_t target = nl_ask(NL_ON_NAME, path, &known, NULL, 0);

	*facts = fixed_facts(known.mode, S_ISDIR(known.mode) ? PAGE_SIZE : target);
	facts->uid = known.uid;
	facts->gid = known.gid;
	if (S_ISREG(known.mode)) {
		facts->size = known.size;
		facts->time = ns_to_timespec64(known.modified);
	}
	return !known.error;
}

static bool find_facts(const struct hostroot_node *dir, const char *name,
		       struct hostroot_facts *facts)
{
	const char *path = hostroot_join(dir, name);

	if (!path || dir->origin == HOSTROOT_EMPTY)
		return false;

	switch (origin_of(dir, name)) {
	case HOSTROOT_EMPTY:
		*facts = fixed_facts(S_IFDIR | (strcmp(name, "tmp") ? 0755 : 01777), PAGE_SIZE);
		return true;
	case HOSTROOT_AGENT:
		if (nl_host(fstat, NL_FD_AGENT, &answer))
			nl_die("the agent's program is not open");
		*facts = fixed_facts(S_IFREG | 0755, answer.st_size);
		return true;
	default:
		return ask(path, facts);
	}
}

/* Leaves the path to the caller, who cannot hold a joined one while this sleeps. */
struct hostroot_node *hostroot_new_node(size_t length, enum hostroot_origin origin)
{
	static u64 last_key;
	struct hostroot_node *node = kzalloc_flex(*node, path, length + 1);

	if (node) {
		node->key = ++last_key;
		node->origin = origin;
		node->length = length;
	}
	return node;
}

static int read_link(struct inode *inode)
{
	struct nl_facts known;

	inode->i_link = kzalloc(inode->i_size + 1, GFP_KERNEL);
	if (!inode->i_link)
		return -ENOMEM;
	nl_ask(NL_ON_NAME, hostroot_node(inode)->path, &known, inode->i_link, inode->i_size);
	return 0;
}

void hostroot_describe(struct inode *inode, const struct hostroot_facts *facts)
{
	inode->i_mode = facts->mode;
	i_uid_write(inode, facts->uid);
	i_gid_write(inode, facts->gid);
	inode->i_size = facts->size;
	inode->i_blocks = DIV_ROUND_UP(facts->size, 512);
	inode_set_atime_to_ts(inode, facts->time);
	inode_set_mtime_to_ts(inode, facts->time);
	inode_set_ctime_to_ts(inode, facts->time);

	if (S_ISREG(facts->mode)) {
		inode->i_fop = &hostroot_file_operations;
		inode->i_mapping->a_ops = &hostroot_address_operations;
	} else if (S_ISLNK(facts->mode)) {
		inode->i_op = &simple_symlink_inode_operations;
	}
}

/*
 * Takes over `node`. Every name has its own inode with one link, which for a
 * folder tells `find` not to guess at its subfolders.
 */
static struct inode *make_inode(struct super_block *sb, struct hostroot_node *node,
				const struct hostroot_facts *facts)
{
	struct inode *inode = new_inode(sb);
	int error;

	if (!inode) {
		kfree(node);
		return ERR_PTR(-ENOMEM);
	}
	inode->i_private = node;
	inode->i_ino = hostroot_ino(node->path);
	hostroot_describe(inode, facts);

	if (S_ISDIR(facts->mode)) {
		inode->i_op = &hostroot_dir_inode_operations;
		inode->i_fop = &hostroot_dir_operations;
	} else if (S_ISLNK(facts->mode)) {
		error = read_link(inode);
		if (error) {
			iput(inode);
			return ERR_PTR(error);
		}
	}
	return inode;
}

static struct dentry *hostroot_lookup(struct inode *parent, struct dentry *dentry,
				      unsigned int flags)
{
	const struct hostroot_node *dir = hostroot_node(parent);
	const char *name = dentry->d_name.name;
	struct hostroot_node *node;
	struct hostroot_facts facts;

	if (dentry->d_name.len > NAME_MAX)
		return ERR_PTR(-ENAMETOOLONG);
	if (!find_facts(dir, name, &facts))
		return d_splice_alias(NULL, dentry);

	node = hostroot_new_node(strlen(hostroot_join(dir, name)), origin_of(dir, name));
	if (!node)
		return ERR_PTR(-ENOMEM);
	memcpy(node->path, hostroot_join(dir, name), node->length);
	return d_splice_alias(make_inode(parent->i_sb, node, &facts), dentry);
}

static const struct inode_operations hostroot_dir_inode_operations = {
	.lookup		= hostroot_lookup,
};

static void hostroot_evict_inode(struct inode *inode)
{
	struct hostroot_node *node = hostroot_node(inode);

	truncate_inode_pages_final(inode->i_mapping);
	clear_inode(inode);
	nl_fd_forget(node->key);
	kvfree(node->listing);
}

static const struct super_operations hostroot_super_operations = {
	.statfs		= simple_statfs,
	.evict_inode	= hostroot_evict_inode,
	.free_inode	= nl_free_inode,
};

void hostroot_set_up_super(struct super_block *sb)
{
	sb->s_flags |= SB_RDONLY | SB_NOATIME;
	sb->s_op = &hostroot_super_operations;
	sb->s_magic = HOSTFS_SUPER_MAGIC;
	sb->s_blocksize = PAGE_SIZE;
	sb->s_blocksize_bits = PAGE_SHIFT;
	sb->s_maxbytes = MAX_LFS_FILESIZE;
	sb->s_time_gran = 1;
}

static int hostroot_fill_super(struct super_block *sb, struct fs_context *fc)
{
	size_t length = strlen(fc->source);
	struct hostroot_node *node;
	struct hostroot_facts facts;
	struct inode *root;

	hostroot_set_up_super(sb);
	while (length > 1 && fc->source[length - 1] == '/')
		length--;
	node = hostroot_new_node(length, HOSTROOT_REAL);
	if (!node)
		return -ENOMEM;
	memcpy(node->path, fc->source, length);
	if (!ask(node->path, &facts) || !S_ISDIR(facts.mode)) {
		kfree(node);
		return facts.mode ? -ENOTDIR : -ENOENT;
	}
	root = make_inode(sb, node, &facts);
	if (IS_ERR(root))
		return PTR_ERR(root);
	sb->s_root = d_make_root(root);
	return sb->s_root ? 0 : -ENOMEM;
}

int hostroot_get_tree_with(struct fs_context *fc,
			   int (*fill)(struct super_block *sb, struct fs_context *fc))
{
	if (!fc->source || fc->source[0] != '/')
		return invalfc(fc, "the source must be an absolute host path");
	return get_tree_nodev(fc, fill);
}

static int hostroot_get_tree(struct fs_context *fc)
{
	return hostroot_get_tree_with(fc, hostroot_fill_super);
}

int hostroot_reconfigure(struct fs_context *fc)
{
	return fc->sb_flags_mask & ~fc->sb_flags & SB_RDONLY ? -EROFS : 0;
}

static const struct fs_context_operations hostroot_context_operations = {
	.get_tree	= hostroot_get_tree,
	.reconfigure	= hostroot_reconfigure,
};

static int hostroot_init_fs_context(struct fs_context *fc)
{
	fc->ops = &hostroot_context_operations;
	return 0;
}

static struct file_system_type hostroot_type = {
	.name			= "hostroot",
	.init_fs_context	= hostroot_init_fs_context,
	.kill_sb		= kill_anon_super,
};

static int __init hostroot_init(void)
{
	return register_filesystem(&hostroot_type);
}
fs_initcall(hostroot_init);
