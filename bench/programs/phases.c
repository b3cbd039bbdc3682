/* phases STEPS IS_BUSY...: in each phase, one step every 10 ms. In a busy one, a step computes. */
#include "bench.h"

#define DRAWS 400000

int main(int argc, char **argv)
{
	uint64_t state = 1, steps = 0;
	volatile uint64_t sum = 0;
	struct timespec next;

	if (argc < 3)
		errx(2, "usage: phases STEPS IS_BUSY...");
	CHECK(clock_gettime(CLOCK_MONOTONIC, &next));
	for (int phase = 2; phase < argc; phase++)
		for (uint64_t left = number(argv[1]); left; left--) {
			for (int draw = number(argv[phase]) ? DRAWS : 0; draw; draw--)
				sum += random_below(&state, UINT64_MAX);
			steps += number(argv[phase]);
			next.tv_nsec += SECOND / 100;
			next.tv_sec += next.tv_nsec / SECOND;
			next.tv_nsec %= SECOND;
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
		}
	report("steps", steps);
	return finish();
}
