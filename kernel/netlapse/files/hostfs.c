// SPDX-License-Identifier: GPL-2.0
/* Reading host files without keeping copies, and freeing their inodes. */
#include <linux/pagemap.h>
#include <linux/slab.h>
#include <linux/uio.h>

#include "../devices/bounce.h"
#include "hostfs.h"

ssize_t nl_read_fd(int fd, void *to, size_t size, loff_t at)
{
	size_t done = 0;

	while (done < size) {
		long got = nl_host_file_call(pread64, fd, to + done, size - done, at + done);

		if (nl_check_shortage(got) < 0)
			return -EIO;
		if (!got)
			break;
		done += got;
	}
	return done;
}

/* The size that the guest knows is the one that counts, and it saves a call at the end. */
static ssize_t read_within(struct inode *inode, void *to, size_t size, loff_t at, nl_reader *read)
{
	loff_t left = i_size_read(inode) - at;

	return left > 0 ? read(inode, to, min_t(u64, size, left), at) : 0;
}

ssize_t nl_read_iter(struct kiocb *iocb, struct iov_iter *to, nl_reader *read)
{
	struct inode *inode = file_inode(iocb->ki_filp);
	CLASS(nl_bounce, bounce)();
	ssize_t done = 0;

	while (iov_iter_count(to)) {
		size_t wanted = min(iov_iter_count(to), bounce.size);
		ssize_t got = read_within(inode, bounce.data, wanted, iocb->ki_pos, read);
		size_t copied;

		if (got <= 0)
			return done ?: got;
		copied = copy_to_iter(bounce.data, got, to);
		iocb->ki_pos += copied;
		done += copied;
		if (copied < got)
			return done ?: -EFAULT;
	}
	return done;
}

int nl_read_folio(struct folio *folio, nl_reader *read)
{
	void *data = folio_address(folio);
	size_t size = folio_size(folio);
	ssize_t got = read_within(folio->mapping->host, data, size, folio_pos(folio), read);

	if (got >= 0)
		memset(data + got, 0, size - got);
	folio_end_read(folio, got >= 0);
	return got < 0 ? got : 0;
}

void nl_free_inode(struct inode *inode)
{
	if (S_ISLNK(inode->i_mode))
		kfree(inode->i_link);
	kfree(inode->i_private);
	free_inode_nonrcu(inode);
}
