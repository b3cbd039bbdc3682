/* SPDX-License-Identifier: GPL-2.0 */
/* The run's catalog of inputs, which channel.h describes. */
#ifndef NETLAPSE_CATALOG_H
#define NETLAPSE_CATALOG_H

#include "../channel.h"

/* Where the engine shows the folders that lead to the scenario's real path. */
#define NL_WAY	"/.netlapse-way"

/*
 * For the file systems. Paths are the guests'. These never sleep, and leave
 * nothing in RAM but their answer, whichever guest was the first to ask.
 */

/* Gives the size of the entry's body, which it copies only if there is room. */
size_t nl_ask(enum nl_subject subject, const char *path, struct nl_facts *facts, void *body,
	      size_t room);

/* Whether a name has an answer already, and exists. Only for the engine's own. */
bool nl_is_given(const char *path);

/* A new descriptor, or -EACCES or -EIO. */
int nl_open_input(const char *path);

/* Ends the guest unless the file is still as the run first found it. */
void nl_check_input(const char *path, int fd);

/* For catalog*.c. The rest must run under nl_aside(), as pointers to entries tell of other guests. */

long nl_aside(long (*work)(void *argument), void *argument);

const struct nl_catalog *nl_catalog(void);
struct nl_entry *nl_find_entry(enum nl_subject subject, const void *key, size_t size);

/* Nobody sees it until nl_add_entry(), which gives another guest's if that came first. */
struct nl_entry *nl_new_entry(enum nl_subject subject, const void *key, size_t size,
			      size_t body_size);
struct nl_entry *nl_add_entry(struct nl_entry *entry);

/* Puts it in the log, once. */
const struct nl_entry *nl_use_entry(struct nl_entry *entry);

static inline char *nl_entry_body(const struct nl_entry *entry)
{
	return (char *)(entry + 1) + entry->key_size;
}

/* Where a guest's path is on the host, good until the next call. */
struct nl_place {
	const char *path;	/* NULL if nowhere */
	bool is_root;
};

struct nl_place nl_locate(const char *path);

/* Whether guests see what is at that place. `type` is a DT_ value; an unknown one is looked up. */
bool nl_shows(const char *place, u8 *type);

struct nl_entry *nl_read_listing(const char *path);

#endif
