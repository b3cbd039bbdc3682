/* This rank's pending events: a binary heap, in which an event and its anti-event annihilate. */
#include "pdes.h"

#define SLOTS_A_BLOCK 256

static union slot {
	struct event event;
	union slot *next_spare;
} *spare;
static struct entry {
	double time;
	union slot *slot;
} *heap;
static size_t length, room;

static void release(union slot *slot)
{
	slot->next_spare = spare;
	spare = slot;
}

static bool is_before(struct entry a, struct entry b)
{
	return a.time != b.time ? a.time < b.time : precedes(&a.slot->event, &b.slot->event);
}

static void rise(size_t at, struct entry entry)
{
	for (; at && is_before(entry, heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = entry;
}

void push(const struct event *event)
{
	if (length == room)
		heap = resize(heap, room = 2 * room + 1024, sizeof(*heap));
	if (!spare) {
		union slot *block = allocate(SLOTS_A_BLOCK, sizeof(*block));

		for (int i = 0; i < SLOTS_A_BLOCK; i++)
			release(&block[i]);
	}
	union slot *slot = spare;

	spare = slot->next_spare;
	slot->event = *event;
	rise(length++, (struct entry){event->time, slot});
}

struct event pop(void)
{
	struct event first = heap[0].slot->event;
	size_t at = 0;

	release(heap[0].slot);
	length--;
	for (size_t child; (child = 2 * at + 1) < length; at = child) {
		child += is_before(heap[child + 1], heap[child]);
		heap[at] = heap[child];
	}
	rise(at, heap[length]);
	/* One of these two comes after the next event. */
	for (size_t i = 1; i <= 2 && i < length; i++) {
		__builtin_prefetch(heap[i].slot);
		__builtin_prefetch(&heap[i].slot->event.anti);
	}
	return first;
}

/* An event may have been sent and cancelled several times, and then all its anti-events come first. */
double next_time(void)
{
	for (int owed = 0; owed || (length && heap[0].slot->event.anti);)
		owed += pop().anti ? 1 : -1;
	return length ? heap[0].time : INFINITY;
}
