// SPDX-License-Identifier: GPL-2.0
/*
 * Remembers where host files hold instructions that leak the host, so that a
 * run scans each file once. The notes are shared with guests that really run in
 * parallel and may be killed at any point. So nobody waits: two guests may scan
 * the same file, and both publish the same answer.
 */
#include <linux/hash.h>
#include <linux/stat.h>
#include <linux/string.h>

#include "../devices.h"
#include "../files/hostroot.h"
#include "leaks.h"

#define BUCKET_BITS	9

struct host_file {
	u64 device;
	u64 inode;
	u64 size;
	u64 modified;
};

/* Never changes once it is in a bucket. */
struct note {
	struct host_file file;
	u32 next;		/* offset in the notes, or 0 */
	u32 count;
	u64 offsets[];
};

struct notes {
	u64 taken;		/* bytes handed out after this header */
	u32 buckets[1 << BUCKET_BITS];
};

/* Saves the fstat. */
static struct {
	u64 key;
	const struct note *note;
} recent[32] __host_state;

/* Whether this guest does the scan is up to the host, so it must not touch RAM. */
static struct stat answer __host_state;
static u64 found[32] __host_state;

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

static u32 *bucket_of(const struct host_file *file)
{
	struct notes *notes = nl_notes();

	return &notes->buckets[hash_64(file->inode ^ file->device, BUCKET_BITS)];
}

static const struct note *find_note(const struct host_file *file)
{
	const struct note *note;

	for (u32 at = READ_ONCE(*bucket_of(file)); at; at = note->next) {
		note = nl_notes() + at;
		if (!memcmp(&note->file, file, sizeof(*file)))
			return note;
	}
	return NULL;
}

static struct note *new_note(const struct host_file *file, u32 count)
{
	struct notes *notes = nl_notes();
	size_t size = struct_size_t(struct note, offsets, count);
	u64 at = sizeof(*notes) + shared_fetch_add(&notes->taken, size);
	struct note *note = nl_notes() + at;

	if (at + size > NL_NOTES_SIZE)
		nl_die("the run has used too many different programs and libraries");
	note->file = *file;
	note->count = count;
	return note;
}

static void publish(struct note *note)
{
	u32 *bucket = bucket_of(&note->file);

	do {
		note->next = READ_ONCE(*bucket);
	} while (shared_cmpxchg(bucket, note->next, (void *)note - nl_notes()) != note->next);
}

static const struct note *scan(int fd, const struct host_file *file)
{
	void *image = nl_map_scratch(fd, file->size);
	struct note *note;

	if (!image)
		return NULL;
	note = new_note(file, nl_scan_for_leaks(image, file->size, found, ARRAY_SIZE(found)));
	if (note->count <= ARRAY_SIZE(found))
		memcpy(note->offsets, found, note->count * sizeof(*found));
	else
		nl_scan_for_leaks(image, file->size, note->offsets, note->count);
	nl_unmap_scratch(image, file->size);
	publish(note);
	return note;
}

/* NULL for a file that cannot be mapped, and so cannot run either. */
static const struct note *note_for(const struct inode *inode)
{
	int fd = nl_host_file_fd(inode);
	struct host_file file;

	if (fd < 0 || nl_host(fstat, fd, &answer))
		return NULL;
	file = (struct host_file){
		.device = answer.st_dev,
		.inode = answer.st_ino,
		.size = answer.st_size,
		.modified = answer.st_mtime * NSEC_PER_SEC + answer.st_mtime_nsec,
	};
	return find_note(&file) ?: scan(fd, &file);
}

const u64 *nl_host_file_leaks(const struct inode *inode, unsigned int *count)
{
	u64 key = hostroot_node(inode)->key;
	typeof(&recent[0]) slot = &recent[hash_64(key, ilog2(ARRAY_SIZE(recent)))];

	if (slot->key != key) {
		slot->note = note_for(inode);
		slot->key = key;
	}
	*count = slot->note ? slot->note->count : 0;
	return slot->note ? slot->note->offsets : NULL;
}
