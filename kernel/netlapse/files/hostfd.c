// SPDX-License-Identifier: GPL-2.0
/* The host descriptors and mappings that the file systems borrow. */
#include <linux/err.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/string.h>

#include "../devices.h"
#include "hostfs.h"

/* Room for the libraries of a large program, within a table of 256. */
#define SLOTS		200
#define LAST_FD		255

/* Off a 2 MiB boundary, so that a small use is not given a huge page. */
#define SCRATCH_AT	(NL_VMALLOC_END + PAGE_SIZE)

struct slot {
	u64 key;
	int fd;
};

/* The most recently used comes first. */
static struct slot slots[SLOTS] __host_state;
static unsigned int filled __host_state;

/* While one process has the table: to grow a shared one, the host waits milliseconds. */
void nl_grow_descriptor_table(void)
{
	int fd = nl_host(fcntl, NL_FD_RAM, F_DUPFD, LAST_FD);

	nl_host(close, fd);
}

/* Overwrites slot `index`. */
static void put_first(struct slot slot, unsigned int index)
{
	memmove(slots + 1, slots, index * sizeof(slot));
	slots[0] = slot;
}

int nl_fd_find(u64 key)
{
	for (unsigned int i = 0; i < filled; i++) {
		if (slots[i].key == key) {
			put_first(slots[i], i);
			return slots[0].fd;
		}
	}
	return -ENOENT;
}

void nl_fd_keep(u64 key, int fd)
{
	if (filled == SLOTS)
		nl_host(close, slots[--filled].fd);
	put_first((struct slot){ key, fd }, filled++);
}

void nl_fd_forget(u64 key)
{
	if (nl_fd_find(key) < 0)
		return;
	nl_host(close, slots[0].fd);
	memmove(slots, slots + 1, --filled * sizeof(*slots));
}

void nl_fd_forget_all(void)
{
	while (filled)
		nl_host(close, slots[--filled].fd);
}

long nl_check_shortage(long result)
{
	switch (result) {
	case -EMFILE:
		nl_die("the limit on open files (ulimit -n) is too low");
	case -ENFILE:
		nl_die("this machine's limit on open files (fs.file-max) is reached");
	case -ENOMEM:
		nl_die("this machine is out of memory, or of mappings (vm.max_map_count)");
	default:
		return result;
	}
}

void *nl_map_scratch(int fd, size_t size)
{
	int protection = fd < 0 ? PROT_READ | PROT_WRITE : PROT_READ;
	int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
	long at = nl_check_shortage(nl_host(mmap, SCRATCH_AT, size, protection, flags, fd, 0));

	return at < 0 ? NULL : (void *)at;
}

void nl_unmap_scratch(void *scratch, size_t size)
{
	nl_host(munmap, scratch, size);
}
