// SPDX-License-Identifier: GPL-2.0
/*
 * The regular files of hostroot. Reads go straight to the host, and the
 * machine maps the host's own pages where it can, so the page cache holds only
 * what a writable mapping or a pinned page needs.
 */
#include "../devices.h"
#include "catalog.h"
#include "hostroot.h"

bool nl_is_host_file(const struct inode *inode)
{
	return inode->i_fop == &hostroot_file_operations;
}

static int node_fd(const struct hostroot_node *node)
{
	int fd;

	if (node->origin == HOSTROOT_AGENT)
		return NL_FD_AGENT;
	fd = nl_fd_find(node->key);
	if (fd >= 0)
		return fd;
	fd = nl_open_input(node->path);
	if (fd >= 0)
		nl_fd_keep(node->key, fd);
	return fd;
}

int nl_host_file_fd(const struct inode *inode)
{
	return node_fd(hostroot_node(inode));
}

static int hostroot_open(struct inode *inode, struct file *file)
{
	int fd = nl_host_file_fd(inode);

	file->f_mode |= FMODE_CAN_ODIRECT;
	return min(fd, 0);
}

/* A write moves a file's time before its bytes, so the check comes after the read. */
ssize_t hostroot_read(const struct hostroot_node *node, void *to, size_t size, loff_t at)
{
	int fd = node_fd(node);
	ssize_t got;

	if (fd < 0)
		return -EIO;
	got = nl_read_fd(fd, to, size, at);
	nl_check_input(node->path, fd);
	return got;
}

static ssize_t read_host(struct inode *inode, void *to, size_t size, loff_t at)
{
	return hostroot_read(hostroot_node(inode), to, size, at);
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
