// SPDX-License-Identifier: GPL-2.0
/*
 * The folders of hostroot. Entries are gathered and sorted outside RAM, so the
 * host's order leaves no trace, and the result is kept with the inode.
 */
#include <linux/types.h>
#include <linux/dirent.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/sort.h>
#include <linux/string.h>

#include "../devices/bounce.h"
#include "hostroot.h"

/* Room for the host's entries, a million or so, and for a pointer to each. */
#define ENTRIES_ROOM	SZ_32M
#define SCRATCH_SIZE	(ENTRIES_ROOM + SZ_16M)

/* The made-up folders of `/`, or one entry of any length, fit in this. */
#define SLACK		SZ_4K

#define DOTS		2

/* Each offset, from the start of this, leads to a DT_ byte and a name. */
struct hostroot_listing {
	u32 count;
	u32 offsets[];
};

/* Gives the end of what it wrote, or NULL. A folder that cannot be read is empty. */
static void *read_entries(const struct hostroot_node *dir, void *to)
{
	void *limit = to + ENTRIES_ROOM - SLACK;
	long fd, got;

	fd = nl_host_file_call(open, dir->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (nl_check_shortage(fd) < 0)
		return to;
	while (to < limit) {
		got = nl_host_file_call(getdents64, fd, to, limit + SLACK / 2 - to);
		if (nl_check_shortage(got) <= 0)
			break;
		to += got;
	}
	nl_host(close, fd);
	return to < limit ? to : NULL;
}

static bool is_listed(const struct hostroot_node *dir, struct linux_dirent64 *entry)
{
	const char *name = entry->d_name;

	return strcmp(name, ".") && strcmp(name, "..") &&
	       hostroot_origin_of(dir, name) == HOSTROOT_REAL &&
	       hostroot_shows(dir, name, &entry->d_type);
}

static void *add_empty_folders(void *to)
{
	for (const char *const *name = hostroot_empty_folders; *name; name++) {
		struct linux_dirent64 *entry = to;

		entry->d_reclen = ALIGN(sizeof(*entry) + strlen(*name) + 1, 8);
		entry->d_type = DT_DIR;
		memcpy(entry->d_name, *name, strlen(*name) + 1);
		to += entry->d_reclen;
	}
	return to;
}

static int compare_entries(const void *a, const void *b)
{
	const struct linux_dirent64 *const *left = a, *const *right = b;

	return strcmp((*left)->d_name, (*right)->d_name);
}

/* Gives the listing's size, and writes it only if there is room. */
static size_t pack(struct linux_dirent64 **entries, u32 count, struct hostroot_listing *listing,
		   size_t room)
{
	size_t at = struct_size(listing, offsets, count), size = at;
	char *bytes = (char *)listing;

	for (u32 i = 0; i < count; i++)
		size += 1 + strlen(entries[i]->d_name) + 1;
	if (size > room)
		return size;

	sort(entries, count, sizeof(*entries), compare_entries, NULL);
	listing->count = count;
	for (u32 i = 0; i < count; i++) {
		size_t length = strlen(entries[i]->d_name) + 1;

		listing->offsets[i] = at;
		bytes[at] = entries[i]->d_type;
		memcpy(bytes + at + 1, entries[i]->d_name, length);
		at += 1 + length;
	}
	return size;
}

static ssize_t list_with(void *scratch, const struct hostroot_node *dir, void *to, size_t room)
{
	void *real_end = read_entries(dir, scratch), *end;
	struct linux_dirent64 **entries, *entry;
	u32 count = 0;

	if (!real_end)
		return -EOVERFLOW;
	end = hostroot_is_top(dir) ? add_empty_folders(real_end) : real_end;
	entries = end;
	for (void *at = scratch; at < end; at += entry->d_reclen) {
		entry = at;
		if (at >= real_end || is_listed(dir, entry))
			entries[count++] = entry;
	}
	return pack(entries, count, to, room);
}

static ssize_t list(const struct hostroot_node *dir, void *to, size_t room)
{
	void *scratch = nl_map_scratch(-1, SCRATCH_SIZE);
	ssize_t size;

	if (!scratch)
		nl_die("cannot map memory to list %s", dir->path);
	size = list_with(scratch, dir, to, room);
	nl_unmap_scratch(scratch, SCRATCH_SIZE);
	return size;
}

/*
 * Allocating may sleep, which the scratch mapping would not survive. So a
 * listing goes through the bounce buffer, or is made again if that is too small.
 */
static struct hostroot_listing *make_listing(const struct hostroot_node *dir)
{
	CLASS(nl_bounce, bounce)();
	ssize_t size = list(dir, bounce.data, bounce.size);

	while (size > 0) {
		void *listing = kvmalloc(size, GFP_KERNEL);
		size_t room = size;

		if (!listing)
			return ERR_PTR(-ENOMEM);
		if (size <= bounce.size)
			return memcpy(listing, bounce.data, size);
		size = list(dir, listing, room);
		if (size > 0 && size <= room)
			return listing;
		kvfree(listing);
	}
	return ERR_PTR(size);
}

static int hostroot_iterate(struct file *file, struct dir_context *ctx)
{
	struct hostroot_node *dir = hostroot_node(file_inode(file));
	struct hostroot_listing *listing = dir->listing;

	if (!dir_emit_dots(file, ctx) || dir->origin == HOSTROOT_EMPTY)
		return 0;
	if (!listing) {
		listing = make_listing(dir);
		if (IS_ERR(listing))
			return PTR_ERR(listing);
		/* Another reader may have got there while this one slept. */
		if (cmpxchg(&dir->listing, NULL, listing))
			kvfree(listing);
		listing = dir->listing;
	}

	for (; ctx->pos - DOTS < listing->count; ctx->pos++) {
		const char *entry = (char *)listing + listing->offsets[ctx->pos - DOTS];
		const char *name = entry + 1;
		u64 ino = hostroot_ino(hostroot_join(dir, name));

		if (!dir_emit(ctx, name, strlen(name), ino, *entry))
			break;
	}
	return 0;
}

const struct file_operations hostroot_dir_operations = {
	.read		= generic_read_dir,
	.iterate_shared	= hostroot_iterate,
	.llseek		= generic_file_llseek,
	.fsync		= noop_fsync,
};
