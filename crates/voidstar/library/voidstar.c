/*
 * What the Antithesis SDKs look for in /usr/lib/libvoidstar.so.
 *
 * It keeps no descriptor open, since the program may close or reuse any, and it
 * calls no C library, so errno stays the program's.
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ASSERTIONS	"/run/netlapse/antithesis/sdk.jsonl"
#define COVERAGE	"/run/netlapse/coverage"

enum { CLOSE = 3, WRITEV = 20, OPENAT = 257, GETRANDOM = 318 };
enum { CWD = -100, WRITE_ONLY = 01, CLOSE_ON_EXEC = 02000000 };

#define SEEN_BITS	23
#define LONGEST_LEASE	0xffffffffff
#define GOLDEN		0x9e3779b97f4a7c15

struct piece {
	const void *start;
	size_t size;
};

static uint8_t seen[1 << (SEEN_BITS - 3)];

static long call(long number, long a, long b, long c)
{
	__asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
	return number;
}

/* One write, so that those of other threads cannot fall within it. */
static void send(const char *path, const struct piece *pieces, int count)
{
	long fd = call(OPENAT, CWD, (long)path, WRITE_ONLY | CLOSE_ON_EXEC);

	if (fd < 0)
		return;
	call(WRITEV, fd, (long)pieces, count);
	call(CLOSE, fd, 0, 0);
}

void fuzz_json_data(const char *message, size_t size)
{
	struct piece pieces[] = { { message, size }, { "\n", 1 } };

	send(ASSERTIONS, pieces, 2);
}

void fuzz_flush(void)
{
}

/* The guest's own generator, which a reseed redraws. */
uint64_t fuzz_get_random(void)
{
	uint64_t value = 0;

	call(GETRANDOM, (long)&value, sizeof(value), 0);
	return value;
}

/* A module's edges have the same numbers in every process, and other modules' have others. */
size_t init_coverage_module(size_t edges, const char *symbol_file)
{
	uint64_t hash = edges;

	while (symbol_file && *symbol_file)
		hash = (hash ^ *symbol_file++) * GOLDEN;
	return hash >> 34;
}

/* A process tells of each edge once. A race between its threads only tells of one twice. */
bool notify_coverage(size_t edge)
{
	uint64_t bit = edge * GOLDEN >> (64 - SEEN_BITS);

	if (!(seen[bit / 8] & 1 << bit % 8)) {
		seen[bit / 8] |= 1 << bit % 8;
		send(COVERAGE, &(struct piece){ &edge, sizeof(edge) }, 1);
	}
	return false;
}

/*
 * Newer SDKs call in at every pass of an edge, unless they get a lease for it: a word with an
 * epoch, a number of passes granted and a number that remain, in 24, 20 and 20 bits.
 */
uint64_t instrumentation_request_abi_version(uint64_t version)
{
	return version < 2 ? version : 2;
}

const uint64_t *coverage_lease_generation_addr(void)
{
	static const uint64_t epoch;

	return &epoch;
}

uint64_t notify_coverage_v2(size_t edge, __attribute__((unused)) uint64_t passes)
{
	notify_coverage(edge);
	return LONGEST_LEASE;
}

void __sanitizer_cov_trace_pc_guard_init(uint32_t *start, uint32_t *stop)
{
	uint32_t number = (uint64_t)(stop - start) * GOLDEN >> 34;

	if (start == stop || *start)
		return;
	while (start < stop)
		*start++ = ++number;
}

static void pass_guard(uint32_t *guard)
{
	uint32_t edge = *guard;

	if (edge) {
		*guard = 0;
		notify_coverage(edge);
	}
}

void __sanitizer_cov_trace_pc_guard(uint32_t *guard)
{
	pass_guard(guard);
}

void __sanitizer_cov_trace_pc_guard_internal(uint32_t *guard, __attribute__((unused)) uint64_t pc)
{
	pass_guard(guard);
}

/* For gcc's -fsanitize-coverage=trace-pc. Programs load at the same addresses in every guest. */
void __sanitizer_cov_trace_pc(void)
{
	notify_coverage((size_t)__builtin_return_address(0));
}
