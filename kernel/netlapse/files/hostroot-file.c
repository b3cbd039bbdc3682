// SPDX-License-Identifier: GPL-2.0
/*
 * The regular files of hostroot. Reads go straight to the host, and the
 * machine maps the host's own pages where it can, so the page cache holds only
 * what a writable mapping or a pinned page needs.
 */
#include <linux/hashtable.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "../devices.h"
#include "hostroot.h"

/* A file that the guest has opened. Outlives its inode. */
struct used_file {
	struct hlist_node link;
	struct nl_used used;
	char path[];
};

static DEFINE_HASHTABLE(used_files, 7);

bool nl_is_host_file(const struct inode *inode)
{
	return inode->i_fop == &hostroot_file_operations;
}

int hostroot_node_fd(const struct hostroot_node *node)
{
	int fd;

	if (node->origin == HOSTROOT_AGENT)
		return NL_FD_AGENT;
	fd = nl_fd_find(node->key);
	if (fd >= 0)
		return fd;

	/* Something else may have taken the file's place, and must not hang the guest. */
	fd = nl_host_file_call(open, node->path,
			       O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (nl_check_shortage(fd) >= 0)
		nl_fd_keep(node->key, fd);
	return fd;
}

int nl_host_file_fd(const struct inode *inode)
{
	return hostroot_node_fd(hostroot_node(inode));
}

static int note_use(struct inode *inode)
{
	const struct hostroot_node *node = hostroot_node(inode);
	struct timespec64 modified = inode_get_mtime(inode);
	struct used_file *file;

	hash_for_each_possible(used_files, file, link, inode->i_ino) {
		if (!strcmp(file->path, node->path))
			return 0;
	}
	file = kmalloc_flex(*file, path, node->length + 1);
	if (!file)
		return -ENOMEM;
	file->used.size = inode->i_size;
	file->used.modified = timespec64_to_ns(&modified);
	memcpy(file->path, node->path, node->length + 1);
	hash_add(used_files, &file->link, inode->i_ino);
	return 0;
}

void nl_survey_host_files(void)
{
	const struct used_file *file;
	unsigned int bucket;

	hash_for_each(used_files, bucket, file, link) {
		size_t length = strlen(file->path);
		struct nl_used *record = nl_emit(NL_USED, 0, sizeof(*record) + length);

		*record = file->used;
		memcpy(record + 1, file->path, length);
	}
}

static int hostroot_open(struct inode *inode, struct file *file)
{
	struct hostroot_node *node = hostroot_node(inode);
	int error;

	file->f_mode |= FMODE_CAN_ODIRECT;
	if (node->origin == HOSTROOT_AGENT || node->surveyed)
		return 0;

	/* Only the first open asks, so later ones cannot depend on the descriptor cache. */
	error = nl_host_file_fd(inode);
	if (error < 0)
		return error == -EACCES || error == -EPERM ? -EACCES : -EIO;
	error = note_use(inode);
	node->surveyed = !error;
	return error;
}

static ssize_t read_host(struct inode *inode, void *to, size_t size, loff_t at)
{
	int fd = nl_host_file_fd(inode);

	return fd < 0 ? -EIO : nl_read_fd(fd, to, size, at);
}

static ssize_t hostroot_read_iter(struct kiocb *iocb, struct iov_iter *to)
{
	return nl_read_iter(iocb, to, read_host);
}

static int hostroot_read_folio(struct file *file, struct folio *folio)
{
	return nl_read_folio(folio, read_host);
}

const struct file_operations hostroot_file_operations = {
	.open		= hostroot_open,
	.read_iter	= hostroot_read_iter,
	.splice_read	= copy_splice_read,
	.mmap_prepare	= generic_file_readonly_mmap_prepare,
	.llseek		= generic_file_llseek,
	.fsync		= noop_fsync,
};

const struct address_space_operations hostroot_address_operations = {
	.read_folio	= hostroot_read_folio,
};
