/* Locks and unlocks a mutex that nobody else wants, in a process that has a second thread. */
#include "bench.h"

#include <pthread.h>

static void *sleep_on(void *unused)
{
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	uint64_t held = 0;
	pthread_t other;

	if (argc != 2)
		errx(2, "usage: mutexes COUNT");
	if ((errno = pthread_create(&other, NULL, sleep_on, NULL)))
		err(1, "starting a thread");
	for (uint64_t left = number(argv[1]); left; left--) {
		held += !pthread_mutex_lock(&mutex);
		pthread_mutex_unlock(&mutex);
	}
	report("held", held);
	return finish();
}
