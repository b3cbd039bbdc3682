// SPDX-License-Identifier: GPL-2.0
/* Lists a folder for the catalog. Entries are sorted, so the host's order leaves no trace. */
#include <linux/types.h>
#include <linux/dirent.h>
#include <linux/sizes.h>
#include <linux/sort.h>
#include <linux/string.h>

#include "catalog.h"
#include "hostfs.h"

/* Room for the host's entries, a million or so, and for a pointer to each. */
#define ENTRIES_ROOM	SZ_32M
#define SCRATCH_SIZE	(ENTRIES_ROOM + SZ_16M)

/* One entry of any length fits in this. */
#define SLACK		SZ_4K

/* An item is a DT_ byte and a name. */
#define for_each_item(item, entry)							\
	for (item = nl_entry_body(entry); item < nl_entry_body(entry) + (entry)->body_size;	\
	     item += 1 + strlen(item + 1) + 1)

static char joined[PATH_MAX] __host_state;

/* Gives the end of what it wrote, or NULL. A folder that cannot be read is empty. */
static void *read_entries(const char *place, void *to)
{
	void *limit = to + ENTRIES_ROOM - SLACK;
	long fd, got;

	if (!place)
		return to;
	fd = nl_host_file_call(open, place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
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

static bool is_listed(const char *place, struct linux_dirent64 *entry,
		      const struct nl_entry *amendment)
{
	const char *name = entry->d_name, *item;

	if (!strcmp(name, ".") || !strcmp(name, ".."))
		return false;
	if (amendment) {
		for_each_item(item, amendment)
			if (!strcmp(item + 1, name))
				return false;
	}
	return snprintf(joined, sizeof(joined), "%s/%s", place[1] ? place : "", name) < sizeof(joined) &&
	       nl_shows(joined, &entry->d_type);
}

static int compare_items(const void *a, const void *b)
{
	const char *const *left = a, *const *right = b;

	return strcmp(*left + 1, *right + 1);
}

static struct nl_entry *entry_of(const char *path, const char **items, u32 count)
{
	struct nl_entry *entry;
	size_t size = 0;
	char *to;

	sort(items, count, sizeof(*items), compare_items, NULL);
	for (u32 i = 0; i < count; i++)
		size += strlen(items[i]) + 1;
	entry = nl_new_entry(NL_ON_LISTING, path, strlen(path), size);
	entry->facts.size = count;
	to = nl_entry_body(entry);
	for (u32 i = 0; i < count; i++) {
		size = strlen(items[i]) + 1;
		to = memcpy(to, items[i], size) + size;
	}
	return entry;
}

struct nl_entry *nl_read_listing(const char *path)
{
	const struct nl_entry *amendment = nl_find_entry(NL_ON_AMENDMENT, path, strlen(path));
	const char *place = nl_locate(path).path, *item, **items;
	void *scratch = nl_map_scratch(-1, SCRATCH_SIZE), *end;
	struct linux_dirent64 *real;
	struct nl_entry *entry;
	u32 count = 0;

	if (!scratch)
		nl_die("cannot map memory to list %s", path);
	items = end = read_entries(place, scratch);
	for (void *at = scratch; at < end; at += real->d_reclen) {
		real = at;
		if (is_listed(place, real, amendment))
			items[count++] = (char *)real + offsetof(struct linux_dirent64, d_type);
	}
	if (amendment && end) {
		for_each_item(item, amendment)
			if (*item != DT_UNKNOWN)
				items[count++] = item;
	}
	entry = entry_of(path, items, count);
	if (!end)
		entry->facts.error = EOVERFLOW;
	else if (nl_catalog()->sealed)
		entry->facts.error = ENODATA;
	nl_unmap_scratch(scratch, SCRATCH_SIZE);
	return entry;
}
