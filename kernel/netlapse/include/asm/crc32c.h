/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __NETLAPSE_CRC32C_H
#define __NETLAPSE_CRC32C_H

#include <linux/unaligned.h>

/* Every processor with FSGSBASE has this instruction, and it uses no vector register. */
static inline u32 crc32c_arch(u32 crc, const u8 *p, size_t len)
{
	u64 wide = crc;

	for (; len >= sizeof(u64); p += sizeof(u64), len -= sizeof(u64))
		asm("crc32q %1, %0" : "+r"(wide) : "rm"(get_unaligned((const u64 *)p)));
	return crc32c_base(wide, p, len);
}

#endif
