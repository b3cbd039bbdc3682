/* Time Warp: copied state, rollback of single logical processes, anti-messages, and Mattern's
 * global virtual time over reductions that do not block. */
#include <assert.h>

#include "netlapse_cosched.h"
#include "pdes.h"

/* With this many events not yet committed, a rank takes only those that are safe. */
#define MOST_UNCOMMITTED (1 << 16)
#define EVENTS_A_ROUND 1024
/* Sent after every batch, most parcels would hold one event. */
#define EVENTS_A_FLUSH 256

/* An event's place in the history. Its time spares most checks a look there. */
struct link {
	double time;
	uint64_t index;
};

/* The history is a ring in the order of execution. It outgrows the caches, so it is written and
 * committed in sequence: lists of linked events spent a third of a run on cache misses. */
static struct record {
	struct event event; /* `anti` is set once it is undone */
	struct state before;
	struct link earlier; /* of the same logical process */
} *history;
static uint64_t oldest, next, room;
static struct link *newest;
static struct totals totals;
static double gvt;

static void keep_or_post(const struct event *event);

static struct record *record_at(uint64_t index)
{
	return &history[index & (room - 1)];
}

static struct record *new_record(void)
{
	if (next - oldest == room) {
		history = resize(history, room ? 2 * room : 1, sizeof(*history));
		memcpy(history + room, history, room * sizeof(*history));
		room = room ? 2 * room : 1;
	}
	return record_at(next++);
}

static void cancel(const struct event *event)
{
	struct event anti = *event;

	anti.anti = true;
	keep_or_post(&anti);
}

/* Running the event again on a copy of its state yields the events to cancel. */
static void undo(struct record *record)
{
	void (*outer)(const struct event *) = route;
	struct event event = record->event;
	struct state copy = record->before;

	states[event.lp - first_lp] = record->before;
	newest[event.lp - first_lp] = record->earlier;
	record->event.anti = true;
	totals.undone++;
	push(&event);
	route = cancel;
	execute(&event, &copy);
	route = outer;
}

/* A rollback that this sets off reaches only later events, so never one that is running. */
static void accept(const struct event *event)
{
	const struct link *last = &newest[event->lp - first_lp];

	assert(event->time >= gvt);
	while (event->time <= last->time && precedes(event, &record_at(last->index)->event))
		undo(record_at(last->index));
	push(event);
}

static void keep_or_post(const struct event *event)
{
	(is_ours(event->lp) ? accept : post)(event);
}

static void run_next(void)
{
	struct event event = pop();
	uint32_t lp = event.lp - first_lp;

	*new_record() = (struct record){event, states[lp], newest[lp]};
	newest[lp] = (struct link){event.time, next - 1};
	execute(&event, &states[lp]);
}

static void commit(void)
{
	for (; oldest < next; oldest++) {
		const struct event *event = &record_at(oldest)->event;

		if (!event->anti && event->time >= gvt)
			break;
		totals.events += !event->anti;
	}
}

static int run_batch(void)
{
	int done = 0;

	for (; done < options.batch; done++) {
		double limit = next - oldest < MOST_UNCOMMITTED ? INFINITY : gvt + options.lookahead;

		if (next_time() >= limit)
			break;
		run_next();
	}
	return done;
}

/* A round ends with the first reduction that finds no message of the old colour under way. */
static void count_old_messages(struct tally *tally)
{
	tally->least = fmin(next_time(), least_sent);
	tally->counts[0] = -received[!colour];
	for (int to = 0; to < ranks; to++)
		tally->counts[0] += sent[!colour][to];
	begin_reduction(tally);
}

struct totals run_optimistic(void)
{
	struct tally *tally = new_tally();
	uint32_t most_lps = model->count() / ranks + 1;
	uint64_t since_round = 0;
	int done = 0, since_flush = 0;
	bool in_round = false;

	totals = (struct totals){0};
	gvt = 0;
	newest = allocate(most_lps, sizeof(*newest));
	for (uint32_t lp = 0; lp < most_lps; lp++)
		newest[lp].time = -INFINITY;
	route = keep_or_post;
	open_post(accept);
	start_lps();
	while (gvt < INFINITY) {
		if (!done || since_flush >= EVENTS_A_FLUSH) {
			flush();
			since_flush = 0;
		}
		/* Before receiving, a sleep leaves nothing stale. */
		netlapse_cosched_publish(next_time());
		while (receive())
			;
		done = run_batch();
		since_flush += done;
		since_round += done;
		if (!in_round && (!done || since_round >= EVENTS_A_ROUND + own_lps)) {
			in_round = true;
			since_round = 0;
			flush();
			colour ^= 1;
			least_sent = INFINITY;
			count_old_messages(tally);
		} else if (in_round && reduction_ended()) {
			if (tally->counts[0]) {
				count_old_messages(tally);
			} else {
				in_round = false;
				gvt = tally->least;
				commit();
			}
		}
	}
	close_post();
	free(newest);
	free(tally);
	totals.checksum = finish_lps();
	return totals;
}
