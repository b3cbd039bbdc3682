/* SPDX-License-Identifier: GPL-2.0 */
/* What `hostroot` and `hostout` have in common. */
#ifndef NETLAPSE_HOSTFS_H
#define NETLAPSE_HOSTFS_H

#include <linux/errno.h>
#include <linux/fs.h>
#include <asm/layout.h>

#include "../host.h"

/* Like nl_host(), for calls that a signal can interrupt on some file systems. */
#define nl_host_file_call(...)				\
({							\
	long __result;					\
							\
	do {						\
		__result = nl_host(__VA_ARGS__);	\
	} while (__result == -EINTR);			\
	__result;					\
})

/*
 * Host descriptors are a cache, which a resumed guest finds empty. A key is
 * never zero and never reused. A descriptor stays open through the next
 * nl_fd_keep(), but not while time passes.
 */
#define NL_KEY_OUT	BIT_ULL(63)	/* set in the keys of `hostout` */

int nl_fd_find(u64 key);		/* negative if there is none */
void nl_fd_keep(u64 key, int fd);
void nl_fd_forget(u64 key);

/* Ends the guest if `result` says that the host is short of something. */
long nl_check_shortage(long result);

/*
 * Maps `size` bytes of a host file, or of fresh memory if `fd` is negative,
 * outside RAM. There is one such mapping, and it must go before time passes.
 */
void *nl_map_scratch(int fd, size_t size);
void nl_unmap_scratch(void *scratch, size_t size);

/* These give the bytes read, fewer only at the file's end, or -EIO. */
typedef ssize_t nl_reader(struct inode *inode, void *to, size_t size, loff_t at);
ssize_t nl_read_fd(int fd, void *to, size_t size, loff_t at);

/* ->read_iter that bypasses the page cache, and ->read_folio. */
ssize_t nl_read_iter(struct kiocb *iocb, struct iov_iter *to, nl_reader *read);
int nl_read_folio(struct folio *folio, nl_reader *read);

/* ->free_inode that frees i_private and a symbolic link's i_link. */
void nl_free_inode(struct inode *inode);

#endif
