/* Bugs that only some schedules show. With FIXED set, each is written correctly. */
#include <pthread.h>
#include <semaphore.h>

#include "cases.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static int fixed;

static void both(void *(*work)(void *))
{
	pthread_t threads[2];

	fixed = !!getenv("FIXED");
	for (long i = 0; i < 2; i++)
		CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
	for (int i = 0; i < 2; i++)
		CHECK(!pthread_join(threads[i], NULL));
}

#define ROUNDS 1000

static volatile long n;

static void *increment(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		if (fixed)
			__atomic_fetch_add(&n, 1, __ATOMIC_RELAXED);
		else
			n++;
	}
	return NULL;
}

CASE(unlocked_increment)
{
	both(increment);
	CHECK(n == 2 * ROUNDS);
}

static void *increment_in_place(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		if (fixed)
			asm volatile("lock incq %0" : "+m" (n));
		else
			asm volatile("incq %0" : "+m" (n));
	}
	return NULL;
}

CASE(increment_in_one_instruction)
{
	both(increment_in_place);
	CHECK(n == 2 * ROUNDS);
}

static int stock = 1;

static void *take_last(void *unused)
{
	int has_some;

	pthread_mutex_lock(&first);
	has_some = stock > 0;
	if (!fixed) {
		pthread_mutex_unlock(&first);
		pthread_mutex_lock(&first);
	}
	stock -= has_some;
	pthread_mutex_unlock(&first);
	return NULL;
}

CASE(check_then_act)
{
	both(take_last);
	CHECK(stock == 0);
}

static void *take_both(void *is_other)
{
	pthread_mutex_t *locks[] = { &first, &second };
	int order = is_other && !fixed;

	pthread_mutex_lock(locks[order]);
	pthread_mutex_lock(locks[!order]);
	pthread_mutex_unlock(locks[!order]);
	pthread_mutex_unlock(locks[order]);
	return NULL;
}

CASE(lock_order)
{
	alarm(60);
	both(take_both);
}

static const char *volatile setting;
static sem_t ready;

static void *set_up_or_use(void *is_user)
{
	if (!is_user) {
		setting = "set";
		sem_post(&ready);
		return NULL;
	}
	if (fixed)
		sem_wait(&ready);
	else
		usleep(1000);
	CHECK(setting);
	return NULL;
}

CASE(use_before_initialisation)
{
	sem_init(&ready, 0, 0);
	both(set_up_or_use);
}
