/* Windows of one lookahead, with a blocking reduction between two; and the sequential reference. */
#include "netlapse_cosched.h"
#include "pdes.h"

static void keep_or_post(const struct event *event)
{
	(is_ours(event->lp) ? push : post)(event);
}

static uint64_t run_until(double horizon)
{
	uint64_t events = 0;

	while (next_time() < horizon) {
		netlapse_cosched_publish(next_time());
		for (int i = 0; i < options.batch && next_time() < horizon; i++, events++) {
			struct event event = pop();

			execute(&event, &states[event.lp - first_lp]);
		}
	}
	return events;
}

struct totals run_sequential(void)
{
	route = keep_or_post;
	start_lps();
	uint64_t events = run_until(INFINITY);

	return (struct totals){events, finish_lps(), 0};
}

struct totals run_conservative(void)
{
	struct tally *tally = new_tally();
	uint64_t events = 0;

	route = keep_or_post;
	open_post(push);
	start_lps();
	for (;;) {
		flush();
		tally->least = fmin(next_time(), least_sent);
		memcpy(tally->counts, sent[colour], ranks * sizeof(int64_t));
		reduce(tally);
		while (received[colour] < tally->counts[rank])
			receive();
		if (tally->least == INFINITY)
			break;
		colour ^= 1;
		least_sent = INFINITY;
		events += run_until(tally->least + options.lookahead);
		netlapse_cosched_publish(tally->least + options.lookahead);
	}
	close_post();
	free(tally);
	return (struct totals){events, finish_lps(), 0};
}
