/* Talks to libvoidstar as the Antithesis SDKs do: `sdk TYPE MUST_HIT HIT CONDITION MESSAGE`. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

int main(int count, char **words)
{
	void *library = dlopen("/usr/lib/libvoidstar.so", RTLD_NOW);
	char message[1000];
	int size;

	if (!library || count != 6)
		return 9;
	void (*json)(const char *, size_t) = dlsym(library, "fuzz_json_data");
	uint64_t (*draw)(void) = dlsym(library, "fuzz_get_random");
	size_t (*module)(size_t, const char *) = dlsym(library, "init_coverage_module");
	bool (*cover)(size_t) = dlsym(library, "notify_coverage");

	size = snprintf(message, sizeof(message),
			"{\"antithesis_assert\": {\"assert_type\": \"%s\", \"must_hit\": %s, \"hit\": %s, "
			"\"condition\": %s, \"message\": \"%s\", \"details\": {\"n\": 1}, "
			"\"location\": {\"file\": \"sdk.c\", \"begin_line\": 7}}}junk",
			words[1], words[2], words[3], words[4], words[5]);
	json(message, size - 4);
	printf("%lu\n", draw());
	return cover(module(10, "sdk.sym.tsv") + 3);
}
