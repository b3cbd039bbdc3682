/* Prints how many updates two threads lose, though every access is under a lock. */
#include <pthread.h>
#include <stdio.h>

#define ROUNDS 100000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long count;

static void *add(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		pthread_mutex_lock(&mutex);
		long seen = count;
		pthread_mutex_unlock(&mutex);
		pthread_mutex_lock(&mutex);
		count = seen + 1;
		pthread_mutex_unlock(&mutex);
	}
	return NULL;
}

int main(void)
{
	pthread_t other;

	if (pthread_create(&other, NULL, add, NULL) || add(NULL) || pthread_join(other, NULL))
		return 1;
	printf("%ld\n", 2 * ROUNDS - count);
}
