/* SPDX-License-Identifier: GPL-2.0 */
#ifndef NETLAPSE_LEAKS_H
#define NETLAPSE_LEAKS_H

#include <linux/types.h>

/*
 * Counts the rdrand, rdseed and rdpid instructions in the image of a file,
 * which may hold anything, and stores the first `room` of their opcodes' offsets.
 */
unsigned int nl_scan_for_leaks(const u8 *image, u64 size, u64 *offsets, unsigned int room);

#endif
