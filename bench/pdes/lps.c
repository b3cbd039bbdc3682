/* This rank's logical processes. */
#include "pdes.h"

int rank, ranks = 1;
uint32_t first_lp, own_lps;
struct state *states;
void (*route)(const struct event *event);

static uint32_t all_lps;

static void *or_die(void *memory)
{
	if (!memory) {
		fputs("pdes: out of memory\n", stderr);
		exit(1);
	}
	return memory;
}

void *allocate(size_t count, size_t size)
{
	return or_die(calloc(count, size));
}

void *resize(void *memory, size_t count, size_t size)
{
	return or_die(realloc(memory, count * size));
}

int owner(uint32_t lp)
{
	return (uint64_t)lp * ranks / all_lps;
}

static uint32_t first_of(int which)
{
	return ((uint64_t)which * all_lps + ranks - 1) / ranks;
}

void schedule(struct state *from, struct event event)
{
	event.key = draw(from);
	if (event.time < options.end)
		route(&event);
}

void start_lps(void)
{
	all_lps = model->count();
	first_lp = first_of(rank);
	own_lps = first_of(rank + 1) - first_lp;
	states = allocate(own_lps, sizeof(*states));
	for (uint32_t i = 0; i < own_lps; i++) {
		states[i].random = mix(first_lp + i + 1);
		model->start(first_lp + i, &states[i]);
	}
}

void execute(const struct event *event, struct state *state)
{
	state->history = mix(state->history ^ event->key);
	model->handle(event, state);
}

/* A sum, so that it does not depend on which rank had which logical process. */
uint64_t finish_lps(void)
{
	uint64_t sum = 0;

	for (uint32_t i = 0; i < own_lps; i++) {
		uint64_t words[sizeof(*states) / 8], hash = 0;

		memcpy(words, &states[i], sizeof(words));
		for (size_t w = 0; w < sizeof(words) / 8; w++)
			hash = mix(hash ^ words[w]);
		sum += hash;
	}
	free(states);
	return sum;
}
