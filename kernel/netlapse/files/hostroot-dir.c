// SPDX-License-Identifier: GPL-2.0
/* The folders of hostroot. A listing is kept with its inode. */
#include <linux/slab.h>
#include <linux/string.h>

#include "catalog.h"
#include "hostroot.h"

#define DOTS		2

/* Each offset, from the start of this, leads to a DT_ byte and a name. */
struct hostroot_listing {
	u32 count;
	u32 offsets[];
};

static struct hostroot_listing *make_listing(const struct hostroot_node *dir)
{
	struct hostroot_listing *listing;
	struct nl_facts facts;
	size_t size = nl_ask(NL_ON_LISTING, dir->path, &facts, NULL, 0);
	size_t at = struct_size(listing, offsets, facts.size);

	if (facts.error == EOVERFLOW)
		return ERR_PTR(-EOVERFLOW);
	listing = kvmalloc(at + size, GFP_KERNEL);
	if (!listing)
		return ERR_PTR(-ENOMEM);
	nl_ask(NL_ON_LISTING, dir->path, &facts, (char *)listing + at, size);
	listing->count = facts.size;
	for (u32 i = 0; i < listing->count; i++) {
		listing->offsets[i] = at;
		at += strlen((char *)listing + at) + 1;
	}
	return listing;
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
		const char *path = hostroot_join(dir, name);

		if (path && !dir_emit(ctx, name, strlen(name), hostroot_ino(path), *entry))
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
