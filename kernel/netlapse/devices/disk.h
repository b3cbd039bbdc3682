/* SPDX-License-Identifier: GPL-2.0 */
#ifndef NETLAPSE_DISK_H
#define NETLAPSE_DISK_H

#include <linux/types.h>

/* Moves bytes to or from the engine's file. */
void nl_disk_transfer(void *data, size_t size, loff_t at, bool write);

/* The volatile cache. Writes are numbered, and a flush covers those before the number it began at. */
int nl_cache_open(void);
void nl_cache_note(loff_t at, size_t size, bool starts_request);
u64 nl_cache_mark(void);
void nl_cache_flush(u64 mark);

#endif
