/*
 * A counter that must not lose a step, with one planted bug at a time: `planted BUG` serves it,
 * and `planted client SECONDS` exits with 1 if it sees a wrong count.
 */
#include "bench.h"

#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>

enum verb { GET, ADD, COPY };

struct request {
	long verb;
	/* The count that an `ADD` leads to, so that it can be sent again. */
	long number;
};

static int wire;
static struct sockaddr_in asker;

static void write_synced(int file, long value)
{
	CHECK(write(file, &value, sizeof(value)));
	CHECK(fsync(file));
	close(file);
}

/* Durable, and whole or not at all. */
static void store(const char *name, long value)
{
	int folder = CHECK(open(".", O_RDONLY));

	write_synced(CHECK(creat("draft", 0600)), value);
	CHECK(rename("draft", name));
	CHECK(fsync(folder));
	close(folder);
}

static long load(const char *name)
{
	int file = open(name, O_RDONLY);
	long value = 0;

	if (file >= 0 && read(file, &value, sizeof(value)) != sizeof(value))
		errx(1, "%s is damaged", name);
	close(file);
	return value;
}

/* Returns -1 if there is no answer. */
static long ask(const char *host, enum verb verb, long number)
{
	struct pollfd own = { CHECK(socket(AF_INET, SOCK_DGRAM, 0)), POLLIN, 0 };
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	struct request request = { verb, number };
	long value = -1;

	memcpy(&to.sin_addr, gethostbyname(host)->h_addr, sizeof(to.sin_addr));
	sendto(own.fd, &request, sizeof(request), 0, (void *)&to, sizeof(to));
	if (poll(&own, 1, 300) == 1)
		recv(own.fd, &value, sizeof(value), 0);
	close(own.fd);
	return value;
}

static struct request take(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	socklen_t size = sizeof(asker);
	struct request request;

	if (!wire) {
		wire = CHECK(socket(AF_INET, SOCK_DGRAM, 0));
		CHECK(bind(wire, (void *)&any, sizeof(any)));
		puts("serving");
	}
	while (recvfrom(wire, &request, sizeof(request), 0, (void *)&asker, &size) < 0)
		;
	return request;
}

static void answer(void)
{
	long count = load("count");

	sendto(wire, &count, sizeof(count), 0, (void *)&asker, sizeof(asker));
}

static bool is_next(struct request request)
{
	long count = load("count");

	return request.verb == ADD ? request.number == count + 1 : request.number > count;
}

/* Returns the new count, or 0 if the request changed nothing. */
static long serve_one(void)
{
	struct request request = take();
	bool is_new = is_next(request);

	if (is_new)
		store("count", request.number);
	answer();
	return is_new ? request.number : 0;
}

static bool is_primary(void)
{
	char name[64];

	CHECK(gethostname(name, sizeof(name)));
	return !strcmp(name, "server1");
}

static void sound(void)
{
	for (;;)
		serve_one();
}

/* Needs a crash between an answer and its sync. */
static void early_answer(void)
{
	for (;;) {
		struct request request = take();

		answer();
		if (is_next(request))
			store("count", request.number);
	}
}

/* Needs a kill within every tenth write, which empties its file first. */
static void rewrite_in_place(void)
{
	for (;;) {
		struct request request = take();

		if (is_next(request) && request.number % 10) {
			store("count", request.number);
		} else if (is_next(request)) {
			int file = CHECK(creat("count", 0600));

			CHECK(fsync(file));
			write_synced(file, request.number);
		}
		answer();
	}
}

/* Needs a restart between a sync and its answer, since only memory knows what was done. */
static void forgotten_request(void)
{
	for (long done = 0;;) {
		struct request request = take();

		if (request.number > done) {
			store("count", load("count") + 1);
			done = request.number;
		}
		answer();
	}
}

/* Needs a restart within a write, and another within the recovery from that. */
static void fragile_recovery(void)
{
	long intent = load("intent");

	if (intent > load("count")) {
		puts("recovering");
		store("intent", 0);
		store("count", 0);
		store("count", intent);
	}
	for (;;) {
		struct request request = take();

		if (is_next(request)) {
			store("intent", request.number);
			store("count", request.number);
		}
		answer();
	}
}

/* Needs a backup that falls behind, and a restart of the primary while that catches up. */
static void empty_catch_up(void)
{
	if (load("exporting")) {
		long theirs = ask("server2", GET, 0);

		puts("taking the backup's state");
		store("count", theirs < 0 ? 0 : theirs);
		store("exporting", 0);
	}
	for (int missed = 0;;) {
		long count = serve_one();

		if (!count || !is_primary())
			continue;
		if (missed >= 3 && ask("server2", GET, 0) >= 0) {
			puts("the backup catches up");
			store("exporting", 1);
			ask("server2", COPY, count);
			store("exporting", 0);
			missed = 0;
		} else if (missed || ask("server2", COPY, count) < 0) {
			puts("the backup is behind");
			missed++;
		}
	}
}

/* Needs a peer that is away, a clock that goes back meanwhile, and then a restart. */
static void clock_in_outage(void)
{
	uint64_t last_time = 0;

	if (load("doubtful")) {
		puts("dropping doubtful writes");
		store("count", 0);
		store("doubtful", 0);
	}
	for (bool is_alone = false;;) {
		if (!serve_one() || !is_primary())
			continue;
		if (is_alone && now(CLOCK_REALTIME) < last_time) {
			puts("time went back");
			store("doubtful", 1);
		}
		is_alone = ask("server2", GET, 0) < 0;
		last_time = now(CLOCK_REALTIME);
		if (is_alone)
			puts("serving alone");
		else if (load("doubtful"))
			store("doubtful", 0);
	}
}

static long insist(enum verb verb, long number)
{
	long value;

	while ((value = ask("server1", verb, number)) < 0)
		usleep(100000);
	return value;
}

static int client(uint64_t seconds)
{
	uint64_t end = now(CLOCK_MONOTONIC) + seconds * SECOND;

	for (long count = 1, held; now(CLOCK_MONOTONIC) < end; count++) {
		insist(ADD, count);
		usleep(200000);
		if ((held = insist(GET, 0)) != count)
			errx(1, "expected %ld, but read %ld", count, held);
	}
	return 0;
}

int main(int count, char **words)
{
	static const struct {
		const char *name;
		void (*serve)(void);
	} services[] = {
		{ "sound", sound },
		{ "early-answer", early_answer },
		{ "rewrite-in-place", rewrite_in_place },
		{ "forgotten-request", forgotten_request },
		{ "fragile-recovery", fragile_recovery },
		{ "empty-catch-up", empty_catch_up },
		{ "clock-in-outage", clock_in_outage },
	};

	if (count == 3 && !strcmp(words[1], "client"))
		return client(number(words[2]));
	setlinebuf(stdout);
	CHECK(chdir("/data"));
	for (size_t i = 0; count == 2 && i < sizeof(services) / sizeof(*services); i++)
		if (!strcmp(words[1], services[i].name))
			services[i].serve();
	errx(2, "usage: planted BUG | planted client SECONDS");
}
