/* share MEBIBYTES INDEX: fills memory with random pages, nine in ten of them the same for every
 * INDEX, and checks them two seconds later. */
#include "bench.h"

#include <sys/mman.h>

#define WORDS_A_PAGE 512

static uint64_t seed(uint64_t page, uint64_t index)
{
	uint64_t state = page << 16 | (page % 10 ? 0 : index);

	return random_below(&state, UINT64_MAX);
}

int main(int argc, char **argv)
{
	uint64_t pages, index, intact = 0, (*words)[WORDS_A_PAGE];

	if (argc != 3)
		errx(2, "usage: share MEBIBYTES INDEX");
	pages = number(argv[1]) * 256;
	index = number(argv[2]);
	words = mmap(NULL, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (words == MAP_FAILED)
		err(1, "mmap");
	for (uint64_t page = 0; page < pages; page++)
		for (uint64_t at = 0, state = seed(page, index); at < WORDS_A_PAGE; at++)
			words[page][at] = random_below(&state, UINT64_MAX);
	sleep(2);
	for (uint64_t page = 0; page < pages; page++) {
		uint64_t state = seed(page, index);

		intact += words[page][0] == random_below(&state, UINT64_MAX);
	}
	report("intact", intact);
	return finish();
}
