// SPDX-License-Identifier: GPL-2.0
/*
 * hostimage: a container image that netlapse has unpacked on the host. Names,
 * owners and modes come from its index, which crates/image writes and checks.
 * Contents are numbered host files, read and mapped as hostroot's are.
 */
#include <linux/bsearch.h>
#include <linux/fs_context.h>
#include <linux/init.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/unaligned.h>
#include <linux/xattr.h>

#include "hostroot.h"

#define INDEX_NAME	"/index"
#define ROOT_AT		40
#define DOTS		2

/*
 * A link's body is its target. A folder's is a struct child for each name, in
 * order, and then the names. After the body come the extended attributes, each
 * a name with its NUL, a u32 length and a value.
 */
struct hostimage_record {
	u64 size;
	u32 mode, uid, gid, time, device, links;
	u32 number;		/* names the contents */
	u32 children;
	u32 body_size, attributes_size;
	char body[];
};

struct child {
	u32 record_at;		/* in the index */
	u32 name_at;		/* in the body */
	u32 mode;
};

struct wanted {
	const char *name;
	const char *body;
};

static const struct inode_operations folder_inode_operations, file_inode_operations;
static const struct file_operations folder_operations;

static bool read_index(struct super_block *sb, void *to, size_t size, loff_t at)
{
	return hostroot_read(sb->s_fs_info, to, size, at) == size;
}

static struct hostimage_record *read_record(struct super_block *sb, u32 at)
{
	struct hostimage_record head, *record;
	size_t rest;

	if (!read_index(sb, &head, sizeof(head), at))
		return ERR_PTR(-EIO);
	rest = (size_t)head.body_size + head.attributes_size;
	record = kvmalloc(sizeof(head) + rest, GFP_KERNEL);
	if (!record)
		return ERR_PTR(-ENOMEM);
	*record = head;
	if (read_index(sb, record->body, rest, at + sizeof(head)))
		return record;
	kvfree(record);
	return ERR_PTR(-EIO);
}

static struct hostroot_node *contents_node(struct super_block *sb, u32 number)
{
	const struct hostroot_node *index = sb->s_fs_info;
	int folder = index->length - strlen(INDEX_NAME);
	size_t length = folder + snprintf(NULL, 0, "/files/%u", number);
	struct hostroot_node *node = hostroot_new_node(length, HOSTROOT_REAL);

	if (node)
		snprintf(node->path, length + 1, "%.*s/files/%u", folder, index->path, number);
	return node;
}

/* Nothing here changes, so the names of one file need only agree on its number. */
static struct inode *make_inode(struct super_block *sb, u32 at)
{
	struct hostimage_record *record = read_record(sb, at);
	struct hostroot_node *node;
	struct inode *inode;

	if (IS_ERR(record))
		return ERR_CAST(record);
	node = contents_node(sb, record->number);
	inode = node ? new_inode(sb) : NULL;
	if (!inode) {
		kfree(node);
		kvfree(record);
		return ERR_PTR(-ENOMEM);
	}
	node->record = record;
	inode->i_private = node;
	inode->i_ino = at;
	set_nlink(inode, record->links);
	hostroot_describe(inode, &(struct hostroot_facts){
		.mode = record->mode, .uid = record->uid, .gid = record->gid,
		.size = record->size, .time.tv_sec = record->time,
	});

	if (S_ISDIR(record->mode)) {
		inode->i_op = &folder_inode_operations;
		inode->i_fop = &folder_operations;
	} else if (S_ISREG(record->mode)) {
		inode->i_op = &file_inode_operations;
	} else if (S_ISLNK(record->mode)) {
		inode->i_link = kmemdup_nul(record->body, record->body_size, GFP_KERNEL);
		if (!inode->i_link) {
			iput(inode);
			return ERR_PTR(-ENOMEM);
		}
	} else {
		init_special_inode(inode, record->mode, record->device);
	}
	return inode;
}

static int compare_child(const void *key, const void *element)
{
	const struct wanted *wanted = key;
	const struct child *child = element;

	return strcmp(wanted->name, wanted->body + child->name_at);
}

static struct dentry *hostimage_lookup(struct inode *parent, struct dentry *dentry,
				       unsigned int flags)
{
	const struct hostimage_record *dir = hostroot_node(parent)->record;
	struct wanted wanted = { dentry->d_name.name, dir->body };
	const struct child *child;

	if (dentry->d_name.len > NAME_MAX)
		return ERR_PTR(-ENAMETOOLONG);
	child = bsearch(&wanted, dir->body, dir->children, sizeof(*child), compare_child);
	return d_splice_alias(child ? make_inode(parent->i_sb, child->record_at) : NULL, dentry);
}

static int hostimage_iterate(struct file *file, struct dir_context *ctx)
{
	const struct hostimage_record *dir = hostroot_node(file_inode(file))->record;

	if (!dir_emit_dots(file, ctx))
		return 0;
	for (; ctx->pos - DOTS < dir->children; ctx->pos++) {
		const struct child *child = (const struct child *)dir->body + (ctx->pos - DOTS);
		const char *name = dir->body + child->name_at;

		if (!dir_emit(ctx, name, strlen(name), child->record_at,
			      fs_umode_to_dtype(child->mode)))
			break;
	}
	return 0;
}

static const char *attribute_value(const char *name, u32 *size)
{
	const char *length = name + strlen(name) + 1;

	*size = get_unaligned_le32(length);
	return length + sizeof(*size);
}

#define for_each_attribute(record, name, value, size)					\
	for (name = (record)->body + (record)->body_size;				\
	     name < (record)->body + (record)->body_size + (record)->attributes_size &&	\
	     (value = attribute_value(name, &size));					\
	     name = value + size)

static int hostimage_get_attribute(const struct xattr_handler *handler, struct dentry *dentry,
				   struct inode *inode, const char *wanted, void *to, size_t room)
{
	const struct hostimage_record *record = hostroot_node(inode)->record;
	const char *name, *value;
	u32 size;

	for_each_attribute(record, name, value, size) {
		if (strcmp(name, wanted))
			continue;
		if (room && size > room)
			return -ERANGE;
		if (room)
			memcpy(to, value, size);
		return size;
	}
	return -ENODATA;
}

static ssize_t hostimage_list_attributes(struct dentry *dentry, char *to, size_t room)
{
	const struct hostimage_record *record = hostroot_node(d_inode(dentry))->record;
	const char *name, *value;
	size_t done = 0;
	u32 size;

	for_each_attribute(record, name, value, size) {
		size_t length = strlen(name) + 1;

		if (room && done + length > room)
			return -ERANGE;
		if (room)
			memcpy(to + done, name, length);
		done += length;
	}
	return done;
}

static const struct xattr_handler any_attribute = { .prefix = "", .get = hostimage_get_attribute };
static const struct xattr_handler *const attribute_handlers[] = { &any_attribute, NULL };

static const struct inode_operations folder_inode_operations = {
	.lookup		= hostimage_lookup,
	.listxattr	= hostimage_list_attributes,
};

static const struct inode_operations file_inode_operations = {
	.listxattr	= hostimage_list_attributes,
};

static const struct file_operations folder_operations = {
	.read		= generic_read_dir,
	.iterate_shared	= hostimage_iterate,
	.llseek		= generic_file_llseek,
	.fsync		= noop_fsync,
};

static int hostimage_fill_super(struct super_block *sb, struct fs_context *fc)
{
	size_t length = strlen(fc->source) + strlen(INDEX_NAME);
	struct hostroot_node *index = hostroot_new_node(length, HOSTROOT_REAL);
	struct inode *root;

	if (!index)
		return -ENOMEM;
	snprintf(index->path, length + 1, "%s" INDEX_NAME, fc->source);
	hostroot_set_up_super(sb);
	sb->s_fs_info = index;
	sb->s_xattr = attribute_handlers;
	root = make_inode(sb, ROOT_AT);
	if (IS_ERR(root))
		return PTR_ERR(root);
	sb->s_root = d_make_root(root);
	return sb->s_root ? 0 : -ENOMEM;
}

static void hostimage_kill_super(struct super_block *sb)
{
	struct hostroot_node *index = sb->s_fs_info;

	kill_anon_super(sb);
	if (index)
		nl_fd_forget(index->key);
	kfree(index);
}

static int hostimage_get_tree(struct fs_context *fc)
{
	return hostroot_get_tree_with(fc, hostimage_fill_super);
}

static const struct fs_context_operations hostimage_context_operations = {
	.get_tree	= hostimage_get_tree,
	.reconfigure	= hostroot_reconfigure,
};

static int hostimage_init_fs_context(struct fs_context *fc)
{
	fc->ops = &hostimage_context_operations;
	return 0;
}

static struct file_system_type hostimage_type = {
	.name			= "hostimage",
	.init_fs_context	= hostimage_init_fs_context,
	.kill_sb		= hostimage_kill_super,
};

static int __init hostimage_init(void)
{
	return register_filesystem(&hostimage_type);
}
fs_initcall(hostimage_init);
