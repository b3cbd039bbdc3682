// SPDX-License-Identifier: GPL-2.0
/*
 * Room for the code that patched sites jump to. It has to be within 2 GiB of
 * the site, at a distance whose bytes suit the jump. Above the guest's address
 * space there is a band for it. Elsewhere it borrows addresses that lie far from
 * all that the guest has mapped, and gives them back when the guest maps them.
 */
#include <linux/mman.h>

#include "sites.h"

#define AREA_SIZE	SZ_16K
#define GRAIN		32
#define GRAINS		(AREA_SIZE / GRAIN)
#define MOST_AREAS	2048
#define CLEARANCE	SZ_1M
#define BAND_START	(NL_CHANNEL_AT + NL_CHANNEL_SIZE + NL_WRITTEN_SIZE)
#define BAND_END	NL_TEXT_AT

/* Leaves a stub in reach of the data around the site too. */
#define REACH		(0x80000000L - SZ_256M)

struct area {
	unsigned long start;
	u16 free;		/* grains */
	u16 map;		/* its row of `owners` */
};

static unsigned int count __seat_state;

/* In order of address. */
static struct area areas[MOST_AREAS] __seat_roomy;
static u16 owners[MOST_AREAS][GRAINS] __seat_roomy;
static DECLARE_BITMAP(maps_taken, MOST_AREAS) __seat_roomy;

/* Opcodes that user code cannot run: invalid ones, and port I/O. */
bool nl_always_traps(u8 opcode)
{
	switch (opcode) {
	case 0x06: case 0x07: case 0x0e: case 0x16: case 0x17: case 0x1e: case 0x1f: case 0x27:
	case 0x2f: case 0x37: case 0x3f: case 0x60: case 0x61: case 0x6c ... 0x6f: case 0xce:
	case 0xec ... 0xef: case 0xf4: case 0xfa: case 0xfb:
		return true;
	default:
		return false;
	}
}

static struct area *first_past(unsigned long address)
{
	unsigned int low = 0, high = count;

	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (areas[middle].start + AREA_SIZE > address)
			high = middle;
		else
			low = middle + 1;
	}
	return &areas[low];
}

static struct area *area_at(unsigned long address)
{
	struct area *area = first_past(address);

	return area < areas + count && area->start <= address ? area : NULL;
}

u16 nl_stub_owner(unsigned long address)
{
	struct area *area = area_at(address);

	return area ? owners[area->map][(address - area->start) / GRAIN] : 0;
}

static void set_owner(struct area *area, unsigned long stub, unsigned int size, u16 owner)
{
	for (unsigned long at = ALIGN_DOWN(stub, GRAIN); at < stub + size; at += GRAIN) {
		owners[area->map][(at - area->start) / GRAIN] = owner;
		area->free += owner ? -1 : 1;
	}
}

void nl_free_stub(unsigned long stub, unsigned int size)
{
	set_owner(area_at(stub), stub, size, 0);
}

/* The least address from `least` on that the jump can have, or 0. Without a jump, any can. */
static unsigned long next_fit(const struct nl_jump *jump, unsigned long least)
{
	long distance;
	int byte = 3;

	if (!jump)
		return least;
	for (distance = max_t(long, least - jump->from, -REACH); byte >= 0 && distance < REACH;) {
		long unit = 1L << 8 * byte;
		u8 has = distance >> 8 * byte;
		s16 wanted = jump->bytes[byte];

		if (wanted == NL_ANY_BYTE || (wanted < 0 ? nl_always_traps(has) : wanted == has)) {
			byte--;
			continue;
		}
		distance = (distance & -unit) + unit * (wanted < 0 ? 1 : (u8)(wanted - has));
		byte = 3;
	}
	return distance < REACH ? jump->from + distance : 0;
}

/* The end of the last grain in use that a stub would touch, or 0. It may start in mid grain. */
static unsigned long past_owned(const struct area *area, unsigned long stub, unsigned int size)
{
	for (unsigned long end = ALIGN(stub + size, GRAIN); end > stub; end -= GRAIN)
		if (owners[area->map][(end - area->start) / GRAIN - 1])
			return end;
	return 0;
}

static unsigned long fit_in(const struct area *area, const struct nl_jump *jump, unsigned int size)
{
	unsigned long from = area->start, stub;

	while ((stub = next_fit(jump, from)) && stub + size <= area->start + AREA_SIZE) {
		from = past_owned(area, stub, size);
		if (!from)
			return stub;
	}
	return 0;
}

/* The least address from `start` on where the guest would not mind an area, or 0. */
static unsigned long next_room(unsigned long start)
{
	while (start < TASK_SIZE) {
		unsigned long from = start - CLEARANCE;
		struct vm_area_struct *next = mt_find(&current->mm->mm_mt, &from, ULONG_MAX);

		if (!next || (next->vm_start >= start + AREA_SIZE + CLEARANCE &&
			      !(next->vm_flags & VM_GROWSDOWN)))
			return start;
		start = ALIGN(next->vm_end + CLEARANCE, AREA_SIZE);
	}
	return start < BAND_END ? max_t(unsigned long, start, BAND_START) : 0;
}

static struct area *add_area(unsigned long start)
{
	struct area *area = first_past(start);
	u16 map = find_first_zero_bit(maps_taken, MOST_AREAS);

	memmove(area + 1, area, (void *)(areas + count++) - (void *)area);
	*area = (struct area){ .start = start, .free = GRAINS, .map = map };
	__set_bit(map, maps_taken);
	return area;
}

static struct area *new_area(const struct nl_jump *jump, unsigned int size, unsigned long from)
{
	unsigned long stub;

	while (count < MOST_AREAS && from && (stub = next_fit(jump, from))) {
		unsigned long start = ALIGN_DOWN(stub, AREA_SIZE);
		long result;

		from = next_room(start);
		if (from != start)
			continue;
		from += AREA_SIZE;
		if (stub + size > from || area_at(start))
			continue;
		result = nl_host(mmap, start, AREA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
		if (result != -EEXIST)
			return result < 0 ? NULL : add_area(start);
	}
	return NULL;
}

/* Gives 0 if there is no such place. */
unsigned long nl_place_stub(const struct nl_jump *jump, unsigned int size, u16 owner)
{
	struct area *area = first_past(jump ? jump->from - min_t(u64, jump->from, REACH) : BAND_START);
	unsigned long stub = 0;

	for (; area < areas + count; area++)
		if (area->free * GRAIN >= size && (stub = fit_in(area, jump, size)))
			break;
	if (!stub) {
		/* Mappings are handed out downward, so the lowest place lasts longest. */
		area = new_area(jump, size, BAND_START);
		area = area || !jump ? area : new_area(jump, size, CLEARANCE);
		if (!area)
			return 0;
		stub = fit_in(area, jump, size);
	}
	set_owner(area, stub, size, owner);
	return stub;
}

/* It may stop short, after a step that can change any area. */
static void vacate(struct area *area)
{
	for (unsigned int grain = 0; grain < GRAINS && area->free < GRAINS; grain++) {
		u16 owner = owners[area->map][grain];

		if (owner == NL_CALL_STUB)
			return nl_drop_call_stub(area->start + grain * GRAIN);
		if (owner)
			nl_revert_patch(owner);
	}
	nl_host(munmap, area->start, AREA_SIZE);
	__clear_bit(area->map, maps_taken);
	memmove(area, area + 1, (void *)(areas + --count) - (void *)area);
}

void nl_evict_stubs(unsigned long start, unsigned long end)
{
	struct area *area;

	while ((area = first_past(start)) < areas + count && area->start < end)
		vacate(area);
}

/* Gives back the addresses that `mm` has come to use. */
void nl_check_stubs(struct mm_struct *mm)
{
	struct area *area = areas;

	while (area < areas + count && area->start < TASK_SIZE) {
		unsigned long from = area->start;

		if (mt_find(&mm->mm_mt, &from, area->start + AREA_SIZE - 1))
			vacate(area);
		else
			area++;
	}
}

long nl_unmap_around_stubs(unsigned long start, unsigned long end)
{
	long error = 0;

	for (struct area *area = first_past(start); area < areas + count && area->start < end; area++) {
		if (start < area->start)
			error |= nl_host(munmap, start, area->start - start);
		start = area->start + AREA_SIZE;
	}
	return start < end ? error | nl_host(munmap, start, end - start) : error;
}
