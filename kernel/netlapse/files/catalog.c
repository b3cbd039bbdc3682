// SPDX-License-Identifier: GPL-2.0
/*
 * The catalog's table. Guests that really run in parallel share it, so nobody
 * waits: two may ask the host the same thing, and both take the first answer.
 */
#include <linux/mman.h>
#include <linux/sizes.h>
#include <linux/string.h>

#include "../devices.h"
#include "catalog.h"
#include "hostfs.h"

/* Past anything that nl_map_scratch() maps. */
#define CATALOG_AT	(NL_VMALLOC_END + 0x2000000000)
#define catalog		((struct nl_catalog *)CATALOG_AT)

static u8 side_stack[SZ_16K] __host_state __aligned(16);

void nl_map_catalog(u64 offset)
{
	int flags = MAP_SHARED | MAP_FIXED | MAP_NORESERVE | (offset ? 0 : MAP_ANONYMOUS);
	long at = nl_host(mmap, CATALOG_AT, NL_CATALOG_SIZE, PROT_READ | PROT_WRITE, flags,
			  NL_FD_BOARD, offset);

	if (at < 0)
		nl_die("cannot map the catalog of inputs (error %ld)", -at);
	nl_host(madvise, CATALOG_AT, NL_CATALOG_SIZE, MADV_NOHUGEPAGE);
}

/* Calls `work` on a stack outside RAM, and clears the registers that it may leave behind. */
long nl_aside(long (*work)(void *argument), void *argument)
{
	long result = (long)work;
	void *top = side_stack + sizeof(side_stack);

	asm volatile("xchg %%rsp, %%rbx\n\t"
		     "call *%%rax\n\t"
		     "xchg %%rsp, %%rbx\n\t"
		     ".irp name, ecx, edx, esi, edi, r8d, r9d, r10d, r11d\n\t"
		     "xor %%\\name, %%\\name\n\t"
		     ".endr"
		     : "+a" (result), "+D" (argument), "+b" (top)
		     : : "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11", "memory", "cc");
	return result;
}

const struct nl_catalog *nl_catalog(void)
{
	return catalog;
}

static struct nl_entry *entry_at(u32 offset)
{
	return (void *)catalog + offset;
}

static u32 offset_of(const struct nl_entry *entry)
{
	return (void *)entry - (void *)catalog;
}

static u32 *bucket_of(u32 subject, const u8 *key, size_t size)
{
	u32 hash = 2166136261 ^ subject;

	while (size--)
		hash = (hash ^ *key++) * 16777619;
	return &catalog->buckets[hash % NL_CATALOG_BUCKETS];
}

static struct nl_entry *find_from(u32 offset, u32 subject, const void *key, size_t size)
{
	for (; offset; offset = entry_at(offset)->next) {
		struct nl_entry *entry = entry_at(offset);

		if (entry->subject == subject && entry->key_size == size &&
		    !memcmp(entry + 1, key, size))
			return entry;
	}
	return NULL;
}

struct nl_entry *nl_find_entry(enum nl_subject subject, const void *key, size_t size)
{
	u32 first = __atomic_load_n(bucket_of(subject, key, size), __ATOMIC_ACQUIRE);

	return find_from(first, subject, key, size);
}

struct nl_entry *nl_new_entry(enum nl_subject subject, const void *key, size_t size,
			      size_t body_size)
{
	u64 room = ALIGN(sizeof(struct nl_entry) + size + body_size + 1, 8);
	u64 at = sizeof(*catalog) + __atomic_fetch_add(&catalog->taken, room, __ATOMIC_RELAXED);
	struct nl_entry *entry;

	if (at + room > NL_CATALOG_SIZE)
		nl_die("the run has looked at too many of this machine's files");
	entry = entry_at(at);
	*entry = (struct nl_entry){ .subject = subject, .key_size = size, .body_size = body_size };
	memcpy(entry + 1, key, size);
	return entry;
}

/* Makes `entry` the first of a list, unless that no longer starts with `*next`. */
static bool push(u32 *first, struct nl_entry *entry, u32 *next)
{
	return __atomic_compare_exchange_n(first, next, offset_of(entry), false, __ATOMIC_ACQ_REL,
					   __ATOMIC_ACQUIRE);
}

struct nl_entry *nl_add_entry(struct nl_entry *entry)
{
	u32 *bucket = bucket_of(entry->subject, (void *)(entry + 1), entry->key_size);
	struct nl_entry *other;

	while (!push(bucket, entry, &entry->next)) {
		other = find_from(entry->next, entry->subject, entry + 1, entry->key_size);
		if (other)
			return other;
	}
	return entry;
}

const struct nl_entry *nl_use_entry(struct nl_entry *entry)
{
	if (!READ_ONCE(entry->used) && !__atomic_exchange_n(&entry->used, 1, __ATOMIC_RELAXED)) {
		while (!push(&catalog->newest, entry, &entry->earlier))
			;
	}
	return entry;
}

struct cpuid_question {
	u32 key[2];
	u32 *result;
};

static long settle_cpuid(void *argument)
{
	const struct cpuid_question *question = argument;
	struct nl_entry *entry = nl_find_entry(NL_ON_CPUID, question->key, sizeof(question->key));
	const size_t size = 4 * sizeof(u32);

	if (!entry) {
		const struct nl_entry *lacking;
		u32 result[4], bits[4] = {};

		/* Even under a pack: zeros would describe no processor. */
		nl_host_cpuid(question->key[0], question->key[1], result);
		lacking = nl_find_entry(NL_ON_LACKING, question->key, sizeof(question->key));
		if (lacking)
			memcpy(bits, nl_entry_body(lacking), size);
		for (int i = 0; i < 4; i++)
			result[i] &= ~bits[i];
		entry = nl_new_entry(NL_ON_CPUID, question->key, sizeof(question->key), size);
		memcpy(nl_entry_body(entry), result, size);
		entry = nl_add_entry(entry);
	}
	memcpy(question->result, nl_entry_body(nl_use_entry(entry)), size);
	return 0;
}

/* Programs leave anything in the register that other leaves ignore. */
static bool has_subleaves(u32 leaf)
{
	switch (leaf) {
	case 4: case 7: case 0xb: case 0xd: case 0xf: case 0x10: case 0x12: case 0x14:
	case 0x17: case 0x18: case 0x1b: case 0x1d ... 0x29:
	case 0x8000001d: case 0x80000020: case 0x80000026:
		return true;
	default:
		return false;
	}
}

void nl_cpuid(u32 leaf, u32 subleaf, u32 result[4])
{
	nl_aside(settle_cpuid, &(struct cpuid_question){
		{ leaf, has_subleaves(leaf) ? subleaf : 0 }, result
	});
}
