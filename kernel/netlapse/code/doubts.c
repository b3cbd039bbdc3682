// SPDX-License-Identifier: GPL-2.0
/*
 * Leaks that cannot be marked: decoding does not confirm them, or their frame
 * changes too often. They would reach the processor, so the engine is told that
 * the run may not repeat. Nothing here changes what the guest does.
 */
#include <linux/fs.h>

#include "sites.h"

/* Of the pages on either side, enough to read up to a match and on from it. */
#define MARGIN	128

static bool has_told __host_state;

static __printf(2, 3) void tell(u8 key, const char *place, ...)
{
	static char text[400] __seat_roomy;
	va_list arguments;
	int size;

	if (xchg(&has_told, true))
		return;
	size = scnprintf(text, sizeof(text), "%s in ",
			 key == 0xa2 ? "`cpuid`" : "`rdrand`, `rdseed` or `rdpid`");
	va_start(arguments, place);
	size += vscnprintf(text + size, sizeof(text) - size, place, arguments);
	va_end(arguments);
	memcpy(nl_emit(NL_DOUBT, 0, size), text, size);
}

void nl_doubt_file(struct file *file, u64 offset, u8 key)
{
	tell(key, "%pD at offset %#llx, which `%s` loaded", file, offset - 1, current->comm);
}

static void copy_resident(u8 *to, unsigned long address, unsigned int size)
{
	const void *from = address < TASK_SIZE ? nl_resident(address) : NULL;

	if (from)
		memcpy(to, from, size);
	else
		memset(to, 0, size);
}

static bool is_marked(const u8 *frame, unsigned long offset)
{
	static u16 keys[NL_MOST_KEYS] __seat_roomy;

	for (unsigned int count = nl_scan_page(frame, NL_UNKNOWN, nl_leak_kinds(), keys); count--;)
		if (keys[count] == offset)
			return true;
	return false;
}

/* For a frame that is about to run at `page`. An instruction may reach into it, or out of it. */
void nl_doubt_page(const u8 *frame, unsigned long page)
{
	static u8 bytes[MARGIN + PAGE_SIZE + MARGIN] __seat_roomy;
	struct nl_code code = { .bytes = bytes, .end = sizeof(bytes) };
	u64 end = MARGIN + PAGE_SIZE + 1;

	if (has_told)
		return;
	copy_resident(bytes, page - MARGIN, MARGIN);
	memcpy(bytes + MARGIN, frame, PAGE_SIZE);
	copy_resident(bytes + MARGIN + PAGE_SIZE, page + PAGE_SIZE, MARGIN);
	for (u64 at = MARGIN - 1; (at = nl_find_suspect(&code, at, end, nl_leak_kinds())) < end; at++)
		if (!is_marked(frame, at - MARGIN))
			tell(bytes[at], "the memory of `%s` at %#llx", current->comm, page + at - MARGIN - 1);
}

void nl_doubt_restless(const u8 *frame)
{
	struct nl_code code = { .bytes = frame, .end = PAGE_SIZE };
	u64 at = has_told ? PAGE_SIZE : nl_find_suspect(&code, 0, PAGE_SIZE, nl_leak_kinds());

	if (at < PAGE_SIZE)
		tell(frame[at], "a page of generated code that keeps being rewritten");
}
