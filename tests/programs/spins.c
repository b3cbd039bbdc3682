/* Loops that wait without ever blocking. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <x86intrin.h>

#include "cases.h"

#define WAIT_US 20000

static volatile int flag;

static void *set_later(void *unused)
{
	usleep(WAIT_US);
	flag = 1;
	return NULL;
}

static void set_on_signal(int signal, siginfo_t *info, void *context)
{
	flag = 1;
}

CASE(on_thread)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, set_later, NULL));
	while (!flag)
		;
}

CASE(on_signal)
{
	handle(SIGALRM, set_on_signal, SA_RESTART);
	alarm_every(WAIT_US);
	while (!flag)
		;
}

CASE(on_process)
{
	volatile char *shared = map_pages(1, RW, MAP_SHARED);

	if (!fork()) {
		usleep(WAIT_US);
		*shared = 1;
		_exit(0);
	}
	while (!*shared)
		;
}

CASE(on_clock)
{
	int64_t end = nanoseconds(CLOCK_MONOTONIC) + WAIT_US * 1000L;

	while (nanoseconds(CLOCK_MONOTONIC) < end)
		;
}

/* The loopback interface must delay the datagram. */
CASE(on_sigio)
{
	struct sockaddr_in self = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	handle(SIGIO, set_on_signal, 0);
	CHECK(!bind(fd, (void *)&self, sizeof(self)));
	CHECK(!fcntl(fd, F_SETOWN, getpid()) && !fcntl(fd, F_SETFL, O_ASYNC));
	CHECK(sendto(fd, "x", 1, 0, (void *)&self, sizeof(self)) == 1);
	while (!flag)
		;
}

CASE(on_ring)
{
	struct io_uring_params params = { 0 };
	struct __kernel_timespec wait = { 0, WAIT_US * 1000L };
	int ring = syscall(SYS_io_uring_setup, 4, &params);
	char *rings = mmap(NULL, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *request = mmap(NULL, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQES);

	*request = (struct io_uring_sqe){ IORING_OP_TIMEOUT, .addr = (uintptr_t)&wait, .len = 1 };
	AT(rings + params.sq_off.tail) = 1;
	CHECK(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0) == 1);
	while (!AT(rings + params.cq_off.tail))
		;
}

/* Nearly all its time goes to answering the instruction. */
__attribute__((target("rdrnd"))) static void draw_until_flag(void)
{
	unsigned number;

	while (!flag)
		_rdrand32_step(&number);
}

CASE(while_trapping)
{
	handle(SIGALRM, set_on_signal, SA_RESTART);
	usleep(WAIT_US);
	alarm_every(500);
	draw_until_flag();
}

/* The rest count their turns, so their state never repeats. */
static volatile long turns;

static void wait_on_thread(void (*wait)(volatile int *))
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, set_later, NULL));
	wait(&flag);
	CHECK(flag && !pthread_join(thread, NULL));
}

#define WAIT(label, turn)                                                         \
	__attribute__((noinline)) static void label##_loop(volatile int *awaited) \
	{                                                                         \
		for (; !*awaited; turns++)                                        \
			turn;                                                     \
	}                                                                         \
	CASE(label) { wait_on_thread(label##_loop); }

static int word;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

WAIT(pausing, _mm_pause())
WAIT(adding, __atomic_fetch_add(&word, 1, __ATOMIC_SEQ_CST))
WAIT(exchanging, __atomic_exchange_n(&word, 1, __ATOMIC_SEQ_CST))
WAIT(locking, (pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex)))
WAIT(only_counting, )

/* These change nothing, so a wait of any length is as quick. $SECONDS makes it long. */
static void *clear_later(void *lock)
{
	usleep(getenv("SECONDS") ? atoi(getenv("SECONDS")) * 1000000U : WAIT_US);
	__atomic_store_n((int *)lock, 0, __ATOMIC_RELEASE);
	return NULL;
}

static int *held_lock(void)
{
	static int lock = 1;
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, clear_later, &lock));
	return &lock;
}

CASE(for_a_lock_by_exchange)
{
	for (int *lock = held_lock(); __atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE);)
		;
}

CASE(for_a_lock_with_pauses)
{
	for (int *lock = held_lock(); !__sync_bool_compare_and_swap(lock, 0, 1);)
		while (*(volatile int *)lock)
			_mm_pause();
}

/* Its state repeats too, but it must not come to rest with the lock in its hand. */
static pthread_spinlock_t spin_lock;

static void *set_later_under_lock(void *unused)
{
	usleep(WAIT_US);
	pthread_spin_lock(&spin_lock);
	flag = 1;
	pthread_spin_unlock(&spin_lock);
	return NULL;
}

CASE(looking_under_a_lock)
{
	pthread_t thread;

	pthread_spin_init(&spin_lock, 0);
	CHECK(!pthread_create(&thread, NULL, set_later_under_lock, NULL));
	for (int seen = 0; !seen; _mm_pause()) {
		pthread_spin_lock(&spin_lock);
		seen = flag;
		pthread_spin_unlock(&spin_lock);
	}
}

CASE(pausing_on_process)
{
	volatile int *shared = (void *)map_pages(1, RW, MAP_SHARED);

	if (!fork()) {
		usleep(WAIT_US);
		*shared = 1;
		_exit(0);
	}
	pausing_loop(shared);
}

/* 1: inc %rax; THE SITE; cmpl $0, (%rdi); je 1b; ret */
static void wait_in_generated(const char *site, int prot)
{
	char *code = map_pages(1, RW, MAP_PRIVATE) + 1000;
	int size = sprintf(code, "\x48\xff\xc0%s\x83\x3f%c\x74", site, 0);

	code[size] = -size - 1;
	code[size + 1] = '\xc3';
	CHECK(!mprotect(code - 1000, PAGE, prot));
	wait_on_thread((void *)code);
}

CASE(pausing_in_generated_code)
{
	wait_in_generated("\xf3\x90", PROT_READ | PROT_EXEC);
}

CASE(locking_in_generated_code)
{
	/* lock incl -8(%rsp) */
	wait_in_generated("\xf0\xff\x44\x24\xf8", RW | PROT_EXEC);
}

/* Two threads hand a turn back and forth. */
#define HANDOVERS 200

static volatile long turn;

static void *play(void *first)
{
	for (long next = (long)first; next < HANDOVERS; next += 2) {
		while (turn != next)
			;
		turn = next + 1;
	}
	return NULL;
}

CASE(taking_turns)
{
	pthread_t thread;

	usleep(WAIT_US);
	CHECK(!pthread_create(&thread, NULL, play, (void *)1));
	play(0);
	CHECK(!pthread_join(thread, NULL) && turn == HANDOVERS);
}

/* Each turn writes memory and calls the C library, yet leaves all as it was. */
static void format_until(volatile int *awaited)
{
	char text[32];

	while (!*awaited)
		snprintf(text, sizeof(text), "%d %s", *awaited, "and so on");
}

CASE(busily)
{
	wait_on_thread(format_until);
}

/* One thread alone is not counted, so its pauses must not get in the way of a proof. */
CASE(pausing_on_signal)
{
	handle(SIGALRM, set_on_signal, SA_RESTART);
	alarm_every(WAIT_US);
	while (!flag)
		_mm_pause();
}

CASE(pausing_on_signal_after_threads)
{
	pid_t child;

	pausing();
	flag = 0;
	if (!(child = fork())) {
		pausing_on_signal();
		_exit(0);
	}
	CHECK(status_of(child) == 0);
}
