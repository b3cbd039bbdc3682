// SPDX-License-Identifier: GPL-2.0
/*
 * Remembers where host files have their sites, so that a run scans each part
 * once. The notes are shared with guests that really run in
 * parallel and may be killed at any point. So nobody waits: two guests may scan
 * the same file, and both publish the same answer.
 */
#include <linux/hash.h>
#include <linux/stat.h>
#include <linux/string.h>

#include "../files/hostroot.h"
#include "../memory/warm.h"
#include "sites.h"

#define BUCKET_BITS	14
#define WHOLE_FILE	U64_MAX

/* A whole file for its leaks, or a chunk for its counted sites. */
struct part {
	u64 device;
	u64 inode;
	u64 size;
	u64 modified;
	u64 offset;
};

/* Once it is in a bucket, only nl_note_site_ran() changes it. */
struct note {
	struct part part;
	u32 next;		/* offset in the notes, or 0 */
	u32 count;
	u32 keys[];
};

struct notes {
	u64 taken;		/* bytes handed out after this header */
	struct nl_untold untold;
	u32 buckets[1 << BUCKET_BITS];
};

/* Saves the fstat. */
static struct known {
	u64 key;
	struct part whole;
} recent[32] __host_state;

/* Whether this guest does the scan is up to the host, so it must not touch RAM. */
static struct stat answer __host_state;
static u32 found[SZ_64K] __seat_roomy;

/* The kernel's own atomics have no lock prefix here. */
static u64 shared_fetch_add(u64 *word, u64 amount)
{
	asm volatile("lock xaddq %0, %1" : "+r" (amount), "+m" (*word) : : "memory", "cc");
	return amount;
}

static u32 shared_cmpxchg(u32 *word, u32 old, u32 new)
{
	asm volatile("lock cmpxchgl %2, %1"
		     : "+a" (old), "+m" (*word) : "r" (new) : "memory", "cc");
	return old;
}

static u32 *bucket_of(const struct part *part)
{
	struct notes *notes = nl_notes();

	return &notes->buckets[hash_64(hash_64(part->inode ^ part->device, 64) + part->offset,
				       BUCKET_BITS)];
}

static struct note *find_note(const struct part *part)
{
	struct note *note;

	for (u32 at = READ_ONCE(*bucket_of(part)); at; at = note->next) {
		note = nl_notes() + at;
		if (!memcmp(&note->part, part, sizeof(*part)))
			return note;
	}
	return NULL;
}

/* Once the notes are full, a part is scanned each time. */
static void publish(const struct part *part, u32 count)
{
	struct notes *notes = nl_notes();
	size_t size = ALIGN(struct_size_t(struct note, keys, count), sizeof(u64));
	u64 at = sizeof(*notes) + shared_fetch_add(&notes->taken, size);
	struct note *note = nl_notes() + at;
	u32 *bucket = bucket_of(part);

	if (at + size > NL_NOTES_ROOM)
		return;
	note->part = *part;
	note->count = count;
	memcpy(note->keys, found, count * sizeof(*found));
	do {
		note->next = READ_ONCE(*bucket);
	} while (shared_cmpxchg(bucket, note->next, at) != note->next);
}

/* A file that cannot be mapped cannot run either. */
static unsigned int scan(const struct inode *inode, const struct part *part)
{
	int fd = nl_host_file_fd(inode);
	void *image = fd < 0 ? NULL : nl_map_scratch(fd, part->size);
	bool whole = part->offset == WHOLE_FILE;
	unsigned int count;

	if (!image)
		return 0;
	count = nl_scan_file(image, part->size, whole ? 0 : part->offset,
			     whole ? S32_MAX : part->offset + NL_CHUNK_SIZE,
			     whole ? nl_leak_kinds() : NL_COUNTED, found, ARRAY_SIZE(found));
	nl_unmap_scratch(image, part->size);
	publish(part, count);
	return count;
}

static bool name_part(const struct inode *inode, u64 offset, struct part *part)
{
	u64 key = hostroot_node(inode)->key;
	struct known *known = &recent[hash_64(key, ilog2(ARRAY_SIZE(recent)))];

	if (known->key != key) {
		int fd = nl_host_file_fd(inode);

		if (fd < 0 || nl_host(fstat, fd, &answer))
			return false;
		known->key = key;
		known->whole = (struct part){
			.device = answer.st_dev,
			.inode = answer.st_ino,
			.size = answer.st_size,
			.modified = answer.st_mtime * NSEC_PER_SEC + answer.st_mtime_nsec,
		};
	}
	*part = known->whole;
	part->offset = offset;
	return true;
}

static const u32 *keys_of(const struct inode *inode, u64 offset, unsigned int *count)
{
	const struct note *note;
	struct part part;

	*count = 0;
	if (!name_part(inode, offset, &part))
		return NULL;
	note = find_note(&part);
	*count = note ? note->count : scan(inode, &part);
	return note ? note->keys : found;
}

bool nl_is_chunk_known(const struct inode *inode, u64 offset)
{
	struct part part;

	return name_part(inode, offset, &part) && find_note(&part);
}

/* For the site whose key is at `offset`. Guests that race here write the same. */
void nl_note_site_ran(const struct inode *inode, u64 offset, unsigned int lead)
{
	struct note *note;
	struct part part;

	if (!name_part(inode, ALIGN_DOWN(offset, NL_CHUNK_SIZE), &part) || !(note = find_note(&part)))
		return;
	for (u32 *key = note->keys; key < note->keys + note->count; key++)
		if (*key == NL_KEY_OFFSET(offset))
			WRITE_ONCE(*key, NL_KEY_OFFSET(offset) + (lead + 1) * NL_CHUNK_SIZE);
}

const u32 *nl_file_leaks(const struct inode *inode, unsigned int *count)
{
	return keys_of(inode, WHOLE_FILE, count);
}

const u32 *nl_chunk_sites(const struct inode *inode, u64 offset, unsigned int *count)
{
	return keys_of(inode, offset, count);
}

struct nl_untold *nl_untold_standstill(void)
{
	return &((struct notes *)nl_notes())->untold;
}
