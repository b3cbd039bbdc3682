/* Loops whose calls keep finding nothing. */
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include "cases.h"

#define US 1000L
#define SOCKETS 12

static int ends[SOCKETS][2];

static int64_t now(void)
{
	return nanoseconds(CLOCK_MONOTONIC);
}

static void open_sockets(void)
{
	for (int i = 0; i < SOCKETS; i++)
		CHECK(!socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends[i]));
}

/* Gives the turns that it took to wait, with so many calls to a reading of the clock. */
static int wait_for(int64_t length, int calls)
{
	int64_t end = now() + length, seen;
	int turns = 0;

	for (; (seen = now()) < end; turns++)
		for (int i = 0; i < calls; i++)
			CHECK(!poll(NULL, 0, 0));
	CHECK(seen - end <= 20 * US + (calls - 1) * 500);
	return turns;
}

CASE(a_deadline_is_passed_by_little)
{
	for (int64_t length = 3 * US; length < 3000 * US; length += length / 7)
		for (int calls = 1; calls < 30; calls *= 3)
			wait_for(length, calls);
}

CASE(rare_readings_of_the_clock_are_not_held_up)
{
	int64_t start = now();

	CHECK(!access("/", F_OK));
	for (int i = 0; i < 1000; i++)
		CHECK(!poll(NULL, 0, 0));
	CHECK(now() - start < 525 * US);
}

CASE(a_long_wait_takes_few_turns)
{
	CHECK(wait_for(100000 * US, 1) < 100000 / 10);
}

CASE(a_loop_that_acts_is_not_slowed)
{
	int64_t start = now();

	for (int i = 0; i < 1000; i++)
		CHECK(!poll(NULL, 0, 0) && !access("/", F_OK));
	CHECK(now() - start < 1001 * US);
}

static void *send_times(void *unused)
{
	for (int i = 0; i < HOT; i++) {
		int64_t time;

		usleep(300 + i);
		time = now();
		CHECK(write(ends[i % SOCKETS][1], &time, sizeof(time)) == sizeof(time));
	}
	return NULL;
}

/* With two cores. */
CASE(what_arrives_is_seen_at_once)
{
	pthread_attr_t attributes;
	pthread_t thread;
	cpu_set_t core = {};
	int64_t sent;

	open_sockets();
	CPU_SET(0, &core);
	CHECK(!pthread_attr_init(&attributes));
	CHECK(!pthread_attr_setaffinity_np(&attributes, sizeof(core), &core));
	CHECK(!pthread_create(&thread, &attributes, send_times, NULL));
	CPU_ZERO(&core);
	CPU_SET(1, &core);
	CHECK(!sched_setaffinity(0, sizeof(core), &core));
	for (int i = 0, got = 0; got < HOT; i = (i + 1) % SOCKETS)
		if (read(ends[i][0], &sent, sizeof(sent)) > 0 && got++)
			CHECK(now() - sent <= (SOCKETS + 3) * 500);
}
