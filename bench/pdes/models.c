/* The three models of Yoginath, "Virtual Time-Aware Virtual Machine Systems", 1.2.3 and 6.5. */
#include "pdes.h"

/* PHOLD: each region has 100 logical processes, each of which starts 100 messages. */

#define REGION 100
#define POPULATION 100

static uint32_t count_by_region(void)
{
	return options.regions * REGION;
}

static void phold_start(uint32_t lp, struct state *state)
{
	for (int i = 0; i < POPULATION; i++)
		schedule(state, (struct event){.time = exponential(state, 1), .lp = lp});
}

static void phold_handle(const struct event *event, struct state *state)
{
	double time = event->time + options.lookahead + exponential(state, 1);
	uint32_t to = destination(state, event->lp, REGION);

	schedule(state, (struct event){.time = time, .lp = to});
}

const struct model phold = {
	"phold", {.lookahead = 1, .locality = 0.95, .end = 100},
	count_by_region, phold_start, phold_handle,
};

/* Disease, in hours: each region has 100 locations of 100 people, who stay a while and travel on.
 * The chance of infection grows with the hours of infectious company. */

enum { ARRIVE, DEPART, DEPART_INFECTIOUS };
enum { INFECTED_AT, DOSE_AT_ARRIVAL };        /* a person */
enum { INFECTIOUS, DOSE, UPDATED, INFECTIONS }; /* a location */

#define MEAN_STAY 4.0
#define MEAN_DETOUR 0.5
#define LATENT 6.0
#define RECOVERED 96.0
#define CONTAGION 0.004

static void disease_start(uint32_t lp, struct state *state)
{
	for (int i = 0; i < POPULATION; i++) {
		double infected_at = uniform(state) < 0.02 ? -LATENT : INFINITY;

		schedule(state, (struct event){uniform(state), 0, {infected_at}, lp, ARRIVE, false});
	}
}

static void disease_handle(const struct event *event, struct state *state)
{
	double *place = state->data, now = event->time;
	struct event next = *event;

	place[DOSE] += place[INFECTIOUS] * (now - place[UPDATED]);
	place[UPDATED] = now;
	if (event->kind == ARRIVE) {
		double ill_for = now - event->data[INFECTED_AT];
		bool infectious = ill_for >= LATENT && ill_for < RECOVERED;

		place[INFECTIOUS] += infectious;
		next.kind = infectious ? DEPART_INFECTIOUS : DEPART;
		next.data[DOSE_AT_ARRIVAL] = place[DOSE];
		next.time = now + 0.1 + exponential(state, MEAN_STAY);
	} else {
		double dose = place[DOSE] - event->data[DOSE_AT_ARRIVAL];

		place[INFECTIOUS] -= event->kind == DEPART_INFECTIOUS;
		if (event->data[INFECTED_AT] == INFINITY && exponential(state, 1) < CONTAGION * dose) {
			next.data[INFECTED_AT] = now;
			place[INFECTIONS]++;
		}
		next.kind = ARRIVE;
		next.lp = destination(state, event->lp, REGION);
		next.time = now + options.lookahead + exponential(state, MEAN_DETOUR);
	}
	schedule(state, next);
}

const struct model disease = {
	"disease", {.lookahead = 0.25, .locality = 0.9, .end = 7 * 24},
	count_by_region, disease_start, disease_handle,
};

/* Roads, in seconds: for an hour, vehicles enter a grid on the left and right, and take a shortest
 * path to a sink at the top or bottom. They queue at lights. A road takes one lookahead to drive. */

enum { SOURCE, VEHICLE };
enum { EAST, WEST, SOUTH, NORTH }; /* a crossing holds the time at which each exit is next free */

#define SIDE 128
#define VEHICLES_AN_HOUR (50.0 * 2 * SIDE) /* from one source: 50 for each sink */
#define HEADWAY 2.0
#define GREEN 20.0

static uint32_t road_count(void)
{
	return SIDE * SIDE;
}

static void next_vehicle(uint32_t lp, struct state *state, double now)
{
	double time = now + 1e-6 + exponential(state, 3600 / VEHICLES_AN_HOUR);

	if (time < 3600)
		schedule(state, (struct event){.time = time, .lp = lp, .kind = SOURCE});
}

static void road_start(uint32_t lp, struct state *state)
{
	if (lp % SIDE == 0 || lp % SIDE == SIDE - 1)
		next_vehicle(lp, state, 0);
}

static void road_handle(const struct event *event, struct state *state)
{
	static const int step[] = {1, -1, SIDE, -SIDE};
	int here = event->lp, sink = event->data[0];

	if (event->kind == SOURCE) {
		sink = draw(state) % SIDE;
		sink += draw(state) % 2 * SIDE * (SIDE - 1);
		next_vehicle(here, state, event->time);
	}
	if (sink == here)
		return;
	int across = sink % SIDE - here % SIDE, down = sink / SIDE - here / SIDE;
	bool sideways = (int)(draw(state) % (abs(across) + abs(down))) < abs(across);
	int way = sideways ? (across > 0 ? EAST : WEST) : (down > 0 ? SOUTH : NORTH);
	double leaves = fmax(event->time, state->data[way]);
	double phase = fmod(leaves + mix(here) % 1000 * GREEN / 500 + sideways * GREEN, 2 * GREEN);

	if (phase >= GREEN)
		leaves += 2 * GREEN - phase;
	state->data[way] = leaves + HEADWAY;
	schedule(state, (struct event){leaves + options.lookahead, 0, {sink}, here + step[way], VEHICLE,
				       false});
}

const struct model road = {
	"road", {.lookahead = 10, .end = INFINITY}, road_count, road_start, road_handle,
};
