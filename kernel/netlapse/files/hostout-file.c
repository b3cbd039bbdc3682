// SPDX-License-Identifier: GPL-2.0
/*
 * The regular files of hostout. Reads and writes go straight to the host. The
 * page cache holds only pages that have been mapped, and those are the truth
 * where they exist: a write updates them and a read takes from them. No lock is
 * needed for that, as nothing sleeps between the host's part and the cache's.
 */
#include <linux/fs.h>
#include <linux/falloc.h>
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <linux/uio.h>
#include <linux/writeback.h>

#include "../devices.h"
#include "../devices/bounce.h"
#include "hostout.h"

enum direction { FROM_CACHE, TO_CACHE };

static void copy_cached(struct inode *inode, void *data, size_t size, loff_t at,
			enum direction direction)
{
	while (size && inode->i_mapping->nrpages) {
		struct folio *folio = filemap_get_folio(inode->i_mapping, at >> PAGE_SHIFT);
		size_t part = min_t(size_t, size, PAGE_SIZE - offset_in_page(at));

		if (!IS_ERR(folio)) {
			void *cached = folio_address(folio) + offset_in_folio(folio, at);

			/* One that is yet to be read will get the host's bytes. */
			if (direction == TO_CACHE) {
				memcpy(cached, data, part);
				nl_page_written(virt_to_page(cached), NULL, 0);
			} else if (folio_test_uptodate(folio)) {
				memcpy(data, cached, part);
			}
			folio_put(folio);
		}
		data += part;
		size -= part;
		at += part;
	}
}

static ssize_t read_latest(struct inode *inode, void *to, size_t size, loff_t at)
{
	hostout_host_read(inode, to, size, at);
	copy_cached(inode, to, size, at, FROM_CACHE);
	return size;
}

static ssize_t hostout_read_iter(struct kiocb *iocb, struct iov_iter *to)
{
	return nl_read_iter(iocb, to, read_latest);
}

static ssize_t write_through(struct inode *inode, struct kiocb *iocb, struct iov_iter *from)
{
	CLASS(nl_bounce, bounce)();
	ssize_t written = 0;

	while (iov_iter_count(from)) {
		size_t size = copy_from_iter(bounce.data, bounce.size, from);

		if (!size)
			return written ?: -EFAULT;
		hostout_fill_blocks(inode, iocb->ki_pos, iocb->ki_pos + size);
		hostout_host_write(inode, bounce.data, size, iocb->ki_pos);
		copy_cached(inode, bounce.data, size, iocb->ki_pos, TO_CACHE);
		iocb->ki_pos += size;
		written += size;
		i_size_write(inode, max(inode->i_size, iocb->ki_pos));
	}
	return written;
}

static ssize_t hostout_write_iter(struct kiocb *iocb, struct iov_iter *from)
{
	struct inode *inode = file_inode(iocb->ki_filp);
	ssize_t result;

	inode_lock(inode);
	result = generic_write_checks(iocb, from);
	if (result > 0)
		result = kiocb_modified(iocb) ?: write_through(inode, iocb, from);
	inode_unlock(inode);
	return result;
}

/* Reserves nothing on the host: running out of room there ends the guest anyway. */
static long hostout_fallocate(struct file *file, int mode, loff_t at, loff_t size)
{
	struct inode *inode = file_inode(file);
	loff_t end = at + size;
	int error = 0;

	if (mode & ~FALLOC_FL_KEEP_SIZE)
		return -EOPNOTSUPP;
	inode_lock(inode);
	if (!mode && end > inode->i_size) {
		error = inode_newsize_ok(inode, end) ?: file_modified(file);
		if (!error) {
			hostout_host_truncate(inode, end);
			truncate_setsize(inode, end);
		}
	}
	if (!error && at < inode->i_size)
		hostout_fill_blocks(inode, at, min(end, inode->i_size));
	inode_unlock(inode);
	return error;
}

/* The host's own cache outlives the run, so there is no need to sync that. */
static int hostout_fsync(struct file *file, loff_t start, loff_t end, int datasync)
{
	return file_write_and_wait_range(file, start, end);
}

static int hostout_open(struct inode *inode, struct file *file)
{
	file->f_mode |= FMODE_CAN_ODIRECT;
	return 0;
}

/* Comes after the last mapping of `file` is gone. */
static int hostout_release(struct inode *inode, struct file *file)
{
	if (file->f_mode & FMODE_WRITE && inode->i_nlink)
		filemap_write_and_wait(inode->i_mapping);
	return 0;
}

static vm_fault_t hostout_page_mkwrite(struct vm_fault *fault)
{
	struct inode *inode = file_inode(fault->vma->vm_file);
	loff_t at = (loff_t)fault->pgoff << PAGE_SHIFT;

	if (at < inode->i_size)
		hostout_fill_blocks(inode, at, at + 1);
	return filemap_page_mkwrite(fault);
}

static const struct vm_operations_struct hostout_mapping_operations = {
	.fault		= filemap_fault,
	.map_pages	= filemap_map_pages,
	.page_mkwrite	= hostout_page_mkwrite,
};

static int hostout_mmap_prepare(struct vm_area_desc *mapping)
{
	int error = generic_file_mmap_prepare(mapping);

	mapping->vm_ops = &hostout_mapping_operations;
	return error;
}

const struct file_operations hostout_file_operations = {
	.open		= hostout_open,
	.release	= hostout_release,
	.read_iter	= hostout_read_iter,
	.write_iter	= hostout_write_iter,
	.splice_read	= copy_splice_read,
	.splice_write	= iter_file_splice_write,
	.mmap_prepare	= hostout_mmap_prepare,
	.llseek		= generic_file_llseek,
	.fallocate	= hostout_fallocate,
	.fsync		= hostout_fsync,
};

static int hostout_read_folio(struct file *file, struct folio *folio)
{
	return nl_read_folio(folio, hostout_host_read);
}

static void write_folio(struct inode *inode, struct folio *folio)
{
	loff_t left = i_size_read(inode) - folio_pos(folio);

	if (left > 0)
		hostout_host_write(inode, folio_address(folio), min_t(u64, left, folio_size(folio)),
				   folio_pos(folio));
}

/* The machine is parked, so this may take no lock that a stopped core could hold. */
void nl_flush_out(void)
{
	struct inode *inode;
	struct folio *folio;
	unsigned long index;

	if (!hostout_super)
		return;
	list_for_each_entry(inode, &hostout_super->s_inodes, i_sb_list) {
		if (!S_ISREG(inode->i_mode) || !inode->i_nlink)
			continue;
		xa_for_each(&inode->i_mapping->i_pages, index, folio)
			if (!xa_is_value(folio) && folio_test_dirty(folio))
				write_folio(inode, folio);
	}
}

static int hostout_writepages(struct address_space *mapping, struct writeback_control *wbc)
{
	struct folio *folio = NULL;
	int error = 0;

	while ((folio = writeback_iter(mapping, wbc, folio, &error))) {
		folio_start_writeback(folio);
		write_folio(mapping->host, folio);
		folio_unlock(folio);
		folio_end_writeback(folio);
	}
	return error;
}

const struct address_space_operations hostout_address_operations = {
	.read_folio	= hostout_read_folio,
	.writepages	= hostout_writepages,
	.dirty_folio	= filemap_dirty_folio,
};
