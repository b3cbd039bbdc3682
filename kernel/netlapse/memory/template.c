// SPDX-License-Identifier: GPL-2.0
/*
 * Frames that a clone borrows from its template. They are a private mapping of
 * the template's file, so the host shares each among all clones until one
 * writes it. Such a mapping cannot be shown at a second address or in a second
 * seat, so a frame moves to the guest's own RAM file before it is.
 */
#include <linux/mman.h>
#include <uapi/linux/fs.h>

#include "../machine.h"

#define MOST_LOANS	128
#define DENSE_START	SZ_4M

/* In no order. A guest that has any has one seat. */
static struct {
	unsigned int count;
	struct loan { u64 start, end; } list[MOST_LOANS];
} loans __seat_state;

/* __va() reads a variable, which is in RAM. */
static void *ram(u64 offset)
{
	return (void *)NL_RAM_AT + offset;
}

static void map(u64 start, u64 end, int flags, int fd)
{
	long result = nl_map_over(ram(start), end - start, nl_fresh_rights(), flags | MAP_NORESERVE, fd,
				  start);

	if (result < 0)
		nl_die("cannot map the guest's memory (error %ld)", -result);
}

void nl_borrow_template(void)
{
	long start, end = 0;

	while ((start = nl_host(lseek, NL_FD_TEMPLATE, end, SEEK_DATA)) >= 0) {
		end = nl_host(lseek, NL_FD_TEMPLATE, start, SEEK_HOLE);
		/* The last loan takes in all that does not fit. */
		if (loans.count == MOST_LOANS)
			start = loans.list[--loans.count].start;
		loans.list[loans.count++] = (struct loan){ start, end };
		map(start, end, MAP_PRIVATE, NL_FD_TEMPLATE);
	}
	nl_host(close, NL_FD_TEMPLATE);
}

bool nl_is_borrowed(u64 start, u64 end)
{
	for (struct loan *loan = loans.list; loan < loans.list + loans.count; loan++)
		if (loan->start < end && start < loan->end)
			return true;
	return false;
}

static bool is_blank(u64 at)
{
	return !memchr_inv(ram(at), 0, PAGE_SIZE);
}

static void each_filled(u64 start, u64 end, void (*act)(u64 start, u64 end))
{
	for (u64 at = start; start < end; start = at += PAGE_SIZE) {
		while (at < end && !is_blank(at))
			at += PAGE_SIZE;
		if (at > start)
			act(start, at);
	}
}

static void write_out(u64 start, u64 end)
{
	if (nl_host(pwrite64, NL_FD_RAM, ram(start), end - start, start) != end - start)
		nl_die("the machine has no memory left for the guest");
}

/* Blank pages stay holes. */
static void copy(u64 start, u64 end)
{
	each_filled(start, end, write_out);
}

static void report(u64 start, u64 end)
{
	*(struct nl_span *)nl_emit_more(NL_BORROWED, sizeof(struct nl_span)) =
		(struct nl_span){ start, end - start };
}

/* On a stack outside RAM. It leaves out what a copy would, but for the start, where holes count too. */
void nl_report_loans(void)
{
	for (struct loan *loan = loans.list; loan < loans.list + loans.count; loan++) {
		u64 middle = clamp_t(u64, DENSE_START, loan->start, loan->end);

		if (middle > loan->start)
			report(loan->start, middle);
		each_filled(middle, loan->end, report);
	}
}

/* Not for the frames of the stack that it runs on. */
void nl_own_frames(u64 start, u64 end)
{
	for (unsigned int i = loans.count; i--;) {
		struct loan *loan = &loans.list[i];
		u64 from = max(start, loan->start), to = min(end, loan->end);

		if (from >= to)
			continue;
		/* With no room to split the loan, the side that lacks our stack goes too. */
		if (loans.count == MOST_LOANS && __pa(__builtin_frame_address(0)) < from)
			to = loan->end;
		else if (loans.count == MOST_LOANS)
			from = loan->start;
		copy(from, to);
		map(from, to, MAP_SHARED, NL_FD_RAM);
		if (to < loan->end && from > loan->start)
			loans.list[loans.count++] = (struct loan){ to, loan->end };
		if (from > loan->start)
			loan->end = from;
		else if (to < loan->end)
			loan->start = to;
		else
			*loan = loans.list[--loans.count];
	}
}

/* On a stack outside RAM. Afterwards the RAM file is the whole machine. A busy one gets huge pages. */
void nl_own_ram(bool is_busy)
{
	if (likely(!loans.count))
		return;
	while (loans.count) {
		struct loan loan = loans.list[--loans.count];

		copy(loan.start, loan.end);
	}
	map(0, nl_channel->memory, MAP_SHARED, NL_FD_RAM);
	if (is_busy)
		nl_host(madvise, ram(0), DENSE_START, MADV_COLLAPSE);
}
