/* A small parallel discrete-event simulator over MPI, and what it asks of a model. */
#ifndef PDES_H
#define PDES_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* It has no padding, because events of one time are ordered by their bytes. */
struct event {
	double time;
	uint64_t key; /* random, so that no two events are equal */
	double data[2];
	uint32_t lp;
	uint16_t kind;
	uint16_t anti; /* it cancels the event that it otherwise equals */
};

/* A logical process. It is copied before each optimistic event, and copied back to undo it. */
struct state {
	uint64_t random;
	uint64_t history; /* a hash of every event that it took, in order */
	double data[4];
};

struct options {
	int regions; /* one for each rank */
	double lookahead;
	double locality; /* the share of moves that stay in their region */
	double end;
	int batch; /* events between two calls that publish, and between two optimistic polls */
};

struct model {
	const char *name;
	struct options defaults;
	uint32_t (*count)(void);
	void (*start)(uint32_t lp, struct state *state);
	/* It may depend only on its arguments, because a rollback calls it again. An event for another
	 * logical process must lie at least the lookahead ahead. */
	void (*handle)(const struct event *event, struct state *state);
};

struct totals {
	uint64_t events, checksum, undone;
};

extern const struct model phold, disease, road;
extern const struct model *model;
extern struct options options;

/* lps.c: this rank's logical processes */

extern int rank, ranks;
extern uint32_t first_lp, own_lps;
extern struct state *states;
extern void (*route)(const struct event *event);

void *allocate(size_t count, size_t size);
void *resize(void *memory, size_t count, size_t size);
int owner(uint32_t lp);
void schedule(struct state *from, struct event event);
void start_lps(void);
void execute(const struct event *event, struct state *state);
uint64_t finish_lps(void);

/* queue.c: their pending events */

void push(const struct event *event);
double next_time(void);
struct event pop(void);

/* post.c: messages between ranks. Each has one of two colours, by which it is counted. */

struct message {
	struct event event;
	int colour;
};

/* What a reduction combines: the least time, and a sum for each rank. */
struct tally {
	double least;
	int64_t counts[];
};

extern int colour;
extern int64_t *sent[2], received[2];
extern double least_sent;

void open_post(void (*deliver)(const struct event *event));
void post(const struct event *event);
void flush(void);
bool receive(void);
struct tally *new_tally(void);
void reduce(struct tally *tally);
void begin_reduction(struct tally *tally);
bool reduction_ended(void);
void close_post(void);

struct totals run_sequential(void);
struct totals run_conservative(void);
struct totals run_optimistic(void);

/* The same order in every run. An anti-event comes just before the event that it cancels. */
static inline bool precedes(const struct event *a, const struct event *b)
{
	return a->time != b->time ? a->time < b->time : memcmp(a, b, sizeof(*a)) > 0;
}

static inline bool is_ours(uint32_t lp)
{
	return lp - first_lp < own_lps;
}

/* The finalizer of SplitMix64. */
static inline uint64_t mix(uint64_t x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

static inline uint64_t draw(struct state *state)
{
	return mix(state->random += 0x9e3779b97f4a7c15);
}

static inline double uniform(struct state *state)
{
	return (draw(state) >> 11) * 0x1p-53;
}

static inline double exponential(struct state *state, double mean)
{
	return -mean * log(1 - uniform(state));
}

/* One of the `size` logical processes of this region or, beyond the locality, of another. */
static inline uint32_t destination(struct state *state, uint32_t lp, uint32_t size)
{
	uint32_t region = lp / size;

	if (options.regions > 1 && uniform(state) >= options.locality)
		region = (region + 1 + draw(state) % (options.regions - 1)) % options.regions;
	return region * size + draw(state) % size;
}

#endif
