/* Processes that publish, in the situations that `netlapse cosched` must get through. */
#include <math.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "netlapse_cosched.h"

#define WORKERS 5

static struct {
	atomic_int joined, holding, answered, token;
} *shared;
static const char *mode;

static int is(const char *name)
{
	return !strcmp(mode, name);
}

static void meet(int workers)
{
	netlapse_cosched_publish(0);
	shared->joined++;
	while (shared->joined < workers)
		netlapse_cosched_publish(0);
}

/* Worker n takes steps of n + 1. */
static void count(int me)
{
	meet(WORKERS);
	for (int now = me + 1; now <= 60; now += me + 1) {
		netlapse_cosched_publish(now);
		netlapse_cosched_publish(NAN);
		dprintf(1, "%d\n", now);
		if (is("die") && me == 0 && now == 30)
			raise(SIGKILL);
	}
	netlapse_cosched_leave();
}

/* A token goes round, and the others poll for it. The first may block or die between polls, or
 * poll with them until its input ends. */
static void pass(int me)
{
	meet(WORKERS);
	for (int now = me; now < 60; now += WORKERS) {
		while (shared->token != now)
			sched_yield();
		while (now == 30 && is("ring-input") && !poll(&(struct pollfd){0, POLLIN, 0}, 1, 0))
			sched_yield();
		if (now == 30 && is("ring-block"))
			usleep(50000);
		if (now == 30 && is("ring-die")) {
			shared->token++;
			raise(SIGKILL);
		}
		netlapse_cosched_publish(now + 1);
		dprintf(1, "%d\n", now);
		shared->token += 1 + (is("ring-die") && now > 30 && me == WORKERS - 1);
	}
	netlapse_cosched_leave();
}

/* The worker with the least time needs an answer from one that is far ahead. */
static void ask(void)
{
	netlapse_cosched_publish(1);
	shared->holding = 1;
	while (!shared->answered) {
		if (is("publish"))
			netlapse_cosched_publish(1);
		else if (is("yield"))
			sched_yield();
		else if (is("block"))
			usleep(100000);
	}
}

static void answer(void)
{
	cpu_set_t cpus;

	while (!shared->holding)
		usleep(1000);
	dprintf(1, "%d\n", getpid());
	netlapse_cosched_publish(100);
	shared->answered = 1;
	netlapse_cosched_leave();
	sched_getaffinity(0, sizeof(cpus), &cpus);
	dprintf(1, "answered on %d CPUs\n", CPU_COUNT(&cpus));
}

int main(int argc, char **argv)
{
	mode = argv[argc - 1];
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int counting = is("order") || is("die"), passing = !strncmp(mode, "ring", 4);

	for (int me = 0; me < (counting || passing ? WORKERS : 2); me++) {
		if (fork() == 0) {
			counting ? count(me) : passing ? pass(me) : me ? answer() : ask();
			return 0;
		}
	}
	while (wait(NULL) > 0)
		;
	return 0;
}
