/*
 * busy THREADS WORK AMOUNT [pinned]: keeps threads busy, and prints their accounts as JSON.
 *
 * WORK is `clock` (so many clock reads), `calls` (system calls), `compute` (steps of arithmetic
 * in one burst, which getpgid ends) or `sparse` (the same with a rare atomic instruction).
 * If pinned, thread N has core N and the main thread the next.
 * With 0 threads the main thread works.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static const char *work;
static long amount;
static volatile unsigned long race;

static struct account {
	pthread_t thread;
	int tid, core;
	long elapsed, cpu;
} accounts[64];

static long nanoseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void *run(void *argument)
{
	struct account *account = argument;
	long start = nanoseconds(CLOCK_MONOTONIC), cpu = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
	int reads = !strcmp(work, "clock"), calls = !strcmp(work, "calls");
	int sparse = !strcmp(work, "sparse");

	for (long step = 0; step < amount; step++) {
		if (reads)
			nanoseconds(CLOCK_MONOTONIC);
		if (calls)
			getppid();
		if (sparse && step % 512 == 0)
			__atomic_fetch_add(&race, 1, __ATOMIC_SEQ_CST);
		race = race * 31 + (account - accounts) + 1;
	}
	getpgid(0);
	account->cpu = nanoseconds(CLOCK_THREAD_CPUTIME_ID) - cpu;
	account->elapsed = nanoseconds(CLOCK_MONOTONIC) - start;
	account->tid = gettid();
	account->core = sched_getcpu();
	return NULL;
}

static cpu_set_t *only(int core)
{
	static cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(core, &set);
	return &set;
}

static void run_threads(int count, int pinned)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	if (pinned && sched_setaffinity(0, sizeof(cpu_set_t), only(count)))
		abort();
	for (int i = 0; i < count; i++) {
		if (pinned)
			pthread_attr_setaffinity_np(&attributes, sizeof(cpu_set_t), only(i));
		if (pthread_create(&accounts[i].thread, &attributes, run, &accounts[i]))
			abort();
	}
	for (int i = 0; i < count; i++)
		pthread_join(accounts[i].thread, NULL);
}

int main(int argc, char **argv)
{
	long start = nanoseconds(CLOCK_MONOTONIC);
	int count = atoi(argv[1]);
	struct rusage usage;

	work = argv[2];
	amount = atol(argv[3]);
	if (count)
		run_threads(count, argc > 4);
	else
		run(accounts);

	printf("{\"elapsed\": %ld, ", nanoseconds(CLOCK_MONOTONIC) - start);
	printf("\"cpu\": %ld, \"race\": %lu, ", nanoseconds(CLOCK_PROCESS_CPUTIME_ID), race);
	getrusage(RUSAGE_SELF, &usage);
	printf("\"user\": %ld, \"system\": %ld, \"threads\": [",
	       usage.ru_utime.tv_sec * 1000000000L + usage.ru_utime.tv_usec * 1000,
	       usage.ru_stime.tv_sec * 1000000000L + usage.ru_stime.tv_usec * 1000);
	for (struct account *it = accounts; it < accounts + (count ?: 1); it++)
		printf("%s{\"tid\": %d, \"core\": %d, \"elapsed\": %ld, \"cpu\": %ld}",
		       it == accounts ? "" : ", ", it->tid, it->core, it->elapsed, it->cpu);
	puts("]}");
	return 0;
}
