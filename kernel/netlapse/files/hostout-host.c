// SPDX-License-Identifier: GPL-2.0
/*
 * Mirrors hostout in the host's folder. Every call names one component within a
 * folder that is already open, never "..", and follows no link, so nothing that
 * the guest makes can lead outside.
 *
 * The dcache is read without locks or references: nothing else runs meanwhile,
 * and how often it is read depends on the descriptor cache.
 */
#include <linux/dcache.h>
#include <linux/sprintf.h>

#include "../channel.h"
#include "../time/events.h"
#include "hostout.h"

#define OPEN_FLAGS	(O_NOFOLLOW | O_NOCTTY | O_CLOEXEC)

/* A name in a host folder. */
struct place {
	int dir;
	const char *name;
};

static u64 key_of(const struct inode *inode)
{
	return NL_KEY_OUT | inode->i_ino;
}

/* Sockets, FIFOs and device nodes exist only in the guest. */
static bool is_mirrored(const struct inode *inode)
{
	return !special_file(inode->i_mode);
}

/* The caller can always clear the folder, and nobody else can write to it. */
static umode_t host_mode(const struct inode *inode)
{
	return (inode->i_mode & 0755) | (S_ISDIR(inode->i_mode) ? 0700 : 0600);
}

/* One of the names that the inode still has. */
static const struct dentry *name_of(const struct inode *inode)
{
	const struct dentry *alias;

	for_each_alias(alias, inode) {
		if (alias->d_flags & DCACHE_PERSISTENT || IS_ROOT(alias))
			return alias;
	}
	return NULL;
}

static const char *reason_for(long error)
{
	switch (error) {
	case -ENOSPC:
	case -EDQUOT:
		return "the disk is full";
	case -EIO:
		return "the disk is full or failing";
	case -EFBIG:
		return "the file is too large for this machine";
	case -EACCES:
	case -EPERM:
	case -EROFS:
	case -EOPNOTSUPP:
		return "the output folder's file system does not allow it";
	case -ENOENT:
	case -EEXIST:
	case -ENOTEMPTY:
	case -ENOTDIR:
	case -EISDIR:
	case -ELOOP:
		return "something else has changed the output folder";
	default:
		return NULL;
	}
}

/* To hand the error to the program would let the host steer the guest. */
static long check(long result, const struct dentry *dentry)
{
	char buffer[256];
	const char *path = " (a deleted file)";

	if (nl_check_shortage(result) >= 0)
		return result;
	if (dentry) {
		path = dentry_path_raw(dentry, buffer, sizeof(buffer));
		if (IS_ERR(path))
			path = " (a long path)";
	}
	if (reason_for(result))
		nl_die("cannot write /out%s: %s", path, reason_for(result));
	nl_die("cannot write /out%s: error %ld", path, -result);
}

static int open_folder_fd(const struct dentry *dir)
{
	return IS_ROOT(dir) ? NL_FD_OUT : nl_fd_find(key_of(d_inode(dir)));
}

/* Keeps one new descriptor at most, so the one before it stays open. */
static int folder_fd(const struct dentry *dir)
{
	const struct dentry *reached = dir;
	bool passing = false;
	int fd;

	while ((fd = open_folder_fd(reached)) < 0)
		reached = reached->d_parent;
	if (reached == dir)
		return fd;

	do {
		const struct dentry *next = dir;
		int above = fd;

		while (next->d_parent != reached)
			next = next->d_parent;
		fd = check(nl_host_file_call(openat, above, next->d_name.name,
					     O_RDONLY | O_DIRECTORY | OPEN_FLAGS), next);
		if (passing)
			nl_host(close, above);
		passing = true;
		reached = next;
	} while (reached != dir);
	nl_fd_keep(key_of(d_inode(dir)), fd);
	return fd;
}

static struct place place_of(const struct dentry *dentry)
{
	return (struct place){ folder_fd(dentry->d_parent), dentry->d_name.name };
}

/* Good until the next call. */
static struct place nameless_place(const struct inode *inode)
{
	static char name[sizeof(HOSTOUT_NAMELESS) + 20] __host_state;

	snprintf(name, sizeof(name), HOSTOUT_NAMELESS "%llu", inode->i_ino);
	return (struct place){ NL_FD_OUT, name };
}

/* `dentry` is NULL for a file without a name. */
static int open_file(const struct inode *inode, const struct dentry *dentry, int flags)
{
	struct place place = dentry ? place_of(dentry) : nameless_place(inode);
	int fd = check(nl_host_file_call(openat, place.dir, place.name, O_RDWR | OPEN_FLAGS | flags,
					 host_mode(inode)), dentry);

	nl_fd_keep(key_of(inode), fd);
	return fd;
}

static int file_fd(const struct inode *inode)
{
	int fd = nl_fd_find(key_of(inode));

	return fd >= 0 ? fd : open_file(inode, name_of(inode), 0);
}

static long move(struct place from, struct place to)
{
	return nl_host_file_call(renameat, from.dir, from.name, to.dir, to.name);
}

void hostout_host_create(const struct dentry *dentry, const struct inode *inode)
{
	struct place place;

	if (nl_past.adopting)
		return;
	if (S_ISREG(inode->i_mode)) {
		open_file(inode, dentry, O_CREAT | O_EXCL);
	} else if (S_ISDIR(inode->i_mode)) {
		place = place_of(dentry);
		check(nl_host_file_call(mkdirat, place.dir, place.name, host_mode(inode)), dentry);
	} else if (S_ISLNK(inode->i_mode)) {
		place = place_of(dentry);
		check(nl_host_file_call(symlinkat, inode->i_link, place.dir, place.name), dentry);
	}
}

void hostout_host_create_nameless(const struct inode *inode)
{
	open_file(inode, NULL, O_CREAT | O_EXCL);
}

void hostout_host_link(const struct inode *inode, const struct dentry *dentry)
{
	struct place from, to;

	if (!is_mirrored(inode) || nl_past.adopting)
		return;
	to = place_of(dentry);
	if (inode->i_nlink) {
		from = place_of(name_of(inode));
		check(nl_host_file_call(linkat, from.dir, from.name, to.dir, to.name, 0), dentry);
	} else {
		check(move(nameless_place(inode), to), dentry);
	}
}

void hostout_host_remove(const struct dentry *dentry)
{
	const struct inode *inode = d_inode(dentry);
	struct place place;

	if (!is_mirrored(inode))
		return;
	place = place_of(dentry);
	if (S_ISREG(inode->i_mode) && inode->i_nlink == 1)
		check(move(place, nameless_place(inode)), dentry);
	else
		check(nl_host_file_call(unlinkat, place.dir, place.name,
					S_ISDIR(inode->i_mode) ? AT_REMOVEDIR : 0), dentry);
}

void hostout_host_rename(const struct dentry *from, const struct dentry *to)
{
	if (d_really_is_positive(to))
		hostout_host_remove(to);
	if (is_mirrored(d_inode(from)))
		check(move(place_of(from), place_of(to)), to);
}

/* Only for the eyes of the folder's owner, so a host without modes may refuse. */
void hostout_host_chmod(const struct inode *inode)
{
	const struct dentry *name = name_of(inode);

	if (S_ISREG(inode->i_mode))
		nl_host_file_call(fchmod, file_fd(inode), host_mode(inode));
	else if (S_ISDIR(inode->i_mode) && name && !IS_ROOT(name))
		nl_host_file_call(fchmod, folder_fd(name), host_mode(inode));
}

void hostout_host_truncate(const struct inode *inode, loff_t size)
{
	int fd = file_fd(inode);

	check(nl_host_file_call(ftruncate, fd, size), name_of(inode));
}

void hostout_host_write(const struct inode *inode, const void *from, size_t size, loff_t at)
{
	int fd = file_fd(inode);

	for (size_t done = 0; done < size;) {
		long wrote = nl_host_file_call(pwrite64, fd, from + done, size - done, at + done);

		done += check(wrote ?: -ENOSPC, name_of(inode));
	}
}

ssize_t hostout_host_read(struct inode *inode, void *to, size_t size, loff_t at)
{
	ssize_t got = nl_read_fd(file_fd(inode), to, size, at);

	/* The guest knows that these bytes are there. */
	return check(got >= 0 && got < size ? -ENOENT : got, name_of(inode));
}

/* How much of the file is not holes. */
loff_t hostout_host_data(const struct inode *inode)
{
	int fd = file_fd(inode);
	loff_t total = 0, start, end = 0;

	while ((start = nl_host_file_call(lseek, fd, end, SEEK_DATA)) >= 0) {
		end = check(nl_host_file_call(lseek, fd, start, SEEK_HOLE), name_of(inode));
		total += end - start;
	}
	return total;
}

void hostout_host_evict(const struct inode *inode)
{
	nl_fd_forget(key_of(inode));
	if (S_ISREG(inode->i_mode) && !inode->i_nlink)
		nl_host_file_call(unlinkat, NL_FD_OUT, nameless_place(inode).name, 0);
}
