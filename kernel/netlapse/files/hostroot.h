/* SPDX-License-Identifier: GPL-2.0 */
#ifndef NETLAPSE_HOSTROOT_H
#define NETLAPSE_HOSTROOT_H

#include <linux/fs.h>

#include "hostfs.h"

enum hostroot_origin {
	HOSTROOT_REAL,		/* the host's file at that path */
	HOSTROOT_EMPTY,		/* a folder that shows nothing of the host's */
	HOSTROOT_AGENT,		/* NL_FD_AGENT */
};

/* An inode's i_private. */
struct hostroot_node {
	u64 key;		/* of its host descriptor */
	union {
		struct hostroot_listing *listing;	/* a folder's, once it has been read */
		struct hostimage_record *record;	/* in an image */
	};
	enum hostroot_origin origin;
	unsigned int length;
	char path[];		/* as the catalog knows it */
};

/* All that the guest learns about a file. */
struct hostroot_facts {
	umode_t mode;
	uid_t uid;
	gid_t gid;
	loff_t size;
	struct timespec64 time;
};

static inline struct hostroot_node *hostroot_node(const struct inode *inode)
{
	return inode->i_private;
}

/* Whether `dir` is the host's `/`. */
static inline bool hostroot_is_top(const struct hostroot_node *dir)
{
	return dir->length == 1;
}

/* The path of `name` in `dir`, good until the next call or sleep; NULL if too long. */
const char *hostroot_join(const struct hostroot_node *dir, const char *name);

u64 hostroot_ino(const char *path);

/* What hostimage shares. */
struct hostroot_node *hostroot_new_node(size_t length, enum hostroot_origin origin);
ssize_t hostroot_read(const struct hostroot_node *node, void *to, size_t size, loff_t at);
void hostroot_describe(struct inode *inode, const struct hostroot_facts *facts);
void hostroot_set_up_super(struct super_block *sb);
int hostroot_get_tree_with(struct fs_context *fc,
			   int (*fill)(struct super_block *sb, struct fs_context *fc));
int hostroot_reconfigure(struct fs_context *fc);

extern const struct file_operations hostroot_dir_operations;
extern const struct file_operations hostroot_file_operations;
extern const struct address_space_operations hostroot_address_operations;

#endif
