/* Address spaces, which the machine layer keeps as mappings of host processes. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "cases.h"

typedef int (*function)(void);

static int all_are(const char *bytes, long count, char value)
{
	while (count && AT(bytes + count - 1) == value)
		count--;
	return !count;
}

static void put_function(char *at, int result)
{
	at[0] = 0xb8; /* mov eax */
	memcpy(at + 1, &result, 4);
	at[5] = 0xc3; /* ret */
	asm volatile("" : : "r"(at) : "memory");
}

CASE(fork_copies_on_write)
{
	char *pages = memset(map_pages(256, RW, MAP_PRIVATE), 1, 256 * PAGE), byte;
	int ends[2];
	pid_t child;

	CHECK(!pipe(ends));
	if (!(child = fork())) {
		CHECK(read(ends[0], &byte, 1) == 1);
		CHECK(all_are(pages, 256 * PAGE, 1));
		memset(pages, 3, 256 * PAGE);
		_exit(!all_are(pages, 256 * PAGE, 3));
	}
	memset(pages, 2, 128 * PAGE);
	CHECK(write(ends[1], "", 1) == 1 && status_of(child) == 0);
	CHECK(all_are(pages, 128 * PAGE, 2) && all_are(pages + 128 * PAGE, 128 * PAGE, 1));
}

/* Reads alone take no memory, so this is more than the host has. */
CASE(pages_that_were_only_read_can_be_written_one_by_one)
{
	const long count = 1 << 19, written = 3000;
	char *pages = map_pages(count, RW, MAP_PRIVATE | MAP_NORESERVE);
	pid_t child;

	for (long i = 0; i < count; i++)
		CHECK(!AT(pages + i * PAGE));
	if (!(child = fork()))
		_exit(!all_are(memset(pages, 9, written * PAGE), written * PAGE, 9));
	for (long i = 0; i < written; i += 3)
		pages[i * PAGE] = 1;
	CHECK(status_of(child) == 0);
	for (long i = 0; i < 2 * written; i++)
		CHECK(AT(pages + i * PAGE) == (i < written && i % 3 == 0));
}

CASE(a_system_call_copies_on_write_too)
{
	char *page = memset(map_pages(1, RW, MAP_PRIVATE), 1, PAGE);
	pid_t child = fork();

	if (!child)
		_exit(read(open("/dev/zero", O_RDONLY), page, PAGE) != PAGE || !all_are(page, PAGE, 0));
	CHECK(status_of(child) == 0 && all_are(page, PAGE, 1));
}

CASE(vfork_shares_memory)
{
	static volatile int mark;
	pid_t child = vfork();

	if (!child) {
		mark = 1;
		_exit(0);
	}
	CHECK(mark == 1 && status_of(child) == 0);
}

CASE(mprotect_takes_and_gives_back)
{
	char *pages = memset(map_pages(3, RW, MAP_PRIVATE), 1, 3 * PAGE), *middle = pages + PAGE;

	CHECK(!mprotect(middle, PAGE, PROT_READ));
	CHECK(RAISES(SIGSEGV, AT(middle) = 2) && AT(middle) == 1);
	CHECK(read(open("/dev/zero", O_RDONLY), middle, 1) == -1 && errno == EFAULT);
	AT(middle - 1) = AT(middle + PAGE) = 2;
	CHECK(!mprotect(middle, PAGE, PROT_NONE) && RAISES(SIGSEGV, AT(middle)));
	CHECK(!mprotect(middle, PAGE, RW) && all_are(middle, PAGE, 1));
	AT(middle) = 2;
	CHECK(!munmap(middle, PAGE) && RAISES(SIGSEGV, AT(middle)) && fault.si_code == SEGV_MAPERR);
}

CASE(data_cannot_be_executed)
{
	static char data[8];
	char stack[8], *page = map_pages(1, RW, MAP_PRIVATE);
	char *places[] = { data, stack, page, malloc(8) };

	for (volatile int i = 0; i < 4; i++) {
		put_function(places[i], 7);
		CHECK(RAISES(SIGSEGV, ((function)places[i])()) && fault.si_code == SEGV_ACCERR);
	}
	CHECK(!mprotect(page, PAGE, PROT_READ | PROT_EXEC) && ((function)page)() == 7);
	CHECK(!mprotect(page, PAGE, PROT_READ) && RAISES(SIGSEGV, ((function)page)()));
}

CASE(code_written_through_one_view_runs_through_another)
{
	int file = memfd_create("code", 0);
	char *writable = mmap(NULL, PAGE, RW, MAP_SHARED, file, 0);
	function run = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);

	CHECK(!ftruncate(file, PAGE));
	for (int i = 0; i < 10; i++) {
		put_function(writable, i);
		CHECK(run() == i);
	}
}

__attribute__((noipa, aligned(16))) static int original(void)
{
	return 1;
}

CASE(a_program_can_rewrite_its_own_text)
{
	char *page = (char *)((uintptr_t)original & -PAGE);

	CHECK(original() == 1 && RAISES(SIGSEGV, AT(original) = 0));
	CHECK(!mprotect(page, PAGE, RW | PROT_EXEC));
	put_function((char *)original, 2);
	CHECK(!mprotect(page, PAGE, PROT_READ | PROT_EXEC) && original() == 2);
}

CASE(mremap_moves_grows_and_shrinks)
{
	char *old = memset(map_pages(1024, RW, MAP_PRIVATE), 1, 1024 * PAGE);
	char *new = memset(map_pages(2048, RW, MAP_PRIVATE), 2, 2048 * PAGE);

	CHECK(mremap(old, 1024 * PAGE, 2048 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, new) == new);
	CHECK(all_are(new, 1024 * PAGE, 1) && all_are(new + 1024 * PAGE, 1024 * PAGE, 0));
	CHECK(RAISES(SIGSEGV, AT(old)) && RAISES(SIGSEGV, AT(old + 1023 * PAGE)));
	CHECK(mremap(new, 2048 * PAGE, PAGE, 0) == new && RAISES(SIGSEGV, AT(new + PAGE)));
}

CASE(memory_given_back_comes_back_empty)
{
	char *pages = memset(map_pages(64, RW, MAP_PRIVATE), 1, 64 * PAGE);

	CHECK(!madvise(pages, 32 * PAGE, MADV_DONTNEED) && all_are(pages, 32 * PAGE, 0));
	CHECK(all_are(pages + 32 * PAGE, 32 * PAGE, 1));
	memset(pages, 2, 64 * PAGE);
	CHECK(mmap(pages, 64 * PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == pages);
	CHECK(all_are(pages, 64 * PAGE, 0));
}

CASE(shared_memory_is_shared_with_a_child)
{
	char *pages = map_pages(64, RW, MAP_SHARED);
	pid_t child;

	CHECK(all_are(pages, 32 * PAGE, 0));
	if (!(child = fork()))
		_exit(!memset(pages, 5, 64 * PAGE));
	CHECK(status_of(child) == 0 && all_are(pages, 64 * PAGE, 5));
}

static void mapping_agrees_with_file(const char *path)
{
	int file = open(path, O_RDWR | O_CREAT, 0600);
	char *shared = mmap(NULL, 2 * PAGE, RW, MAP_SHARED, file, 0);
	char *private = mmap(NULL, 2 * PAGE, RW, MAP_PRIVATE, file, 0);
	char byte;

	CHECK(shared != MAP_FAILED && private != MAP_FAILED && !ftruncate(file, 2 * PAGE));
	AT(shared + PAGE) = 'a';
	CHECK(pread(file, &byte, 1, PAGE) == 1 && byte == 'a' && AT(private + PAGE) == 'a');
	AT(private + PAGE) = 'b';
	CHECK(pwrite(file, "c", 1, PAGE) == 1 && AT(shared + PAGE) == 'c' && AT(private + PAGE) == 'b');
	CHECK(!ftruncate(file, PAGE) && RAISES(SIGBUS, AT(shared + PAGE)));
}

CASE(mappings_agree_with_files)
{
	mapping_agrees_with_file("/tmp/mapped");
	mapping_agrees_with_file("mapped");
}

CASE(mappings_agree_with_files_under_out)
{
	mapping_agrees_with_file("/out/mapped");
}

CASE(a_file_of_the_machine_can_be_mapped_moved_and_changed_in_private)
{
	int file = open("/bin/sh", O_RDONLY);
	char *view = mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE, file, 0);
	char *moved = map_pages(2, RW, MAP_PRIVATE), bytes[2 * PAGE];

	CHECK(read(file, bytes, 2 * PAGE) == 2 * PAGE && !memcmp(view, bytes, 2 * PAGE));
	CHECK(mremap(view, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved) == moved);
	CHECK(RAISES(SIGSEGV, AT(view)) && !memcmp(moved, bytes, 2 * PAGE));
	CHECK(!mprotect(moved, PAGE, PROT_NONE) && RAISES(SIGSEGV, AT(moved)));
	CHECK(!mprotect(moved, PAGE, RW));
	AT(moved + 1) = 'x';
	CHECK(!mprotect(moved, PAGE, PROT_READ) && AT(moved + 1) == 'x');
	CHECK(!madvise(moved, PAGE, MADV_DONTNEED) && AT(moved + 1) == 'E');
	CHECK(!munmap(moved, 2 * PAGE) && RAISES(SIGSEGV, AT(moved + PAGE)));
}

CASE(a_terabyte_can_be_reserved_and_used_here_and_there)
{
	char *space = map_pages(1L << 28, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE);

	for (long i = 0; i < 64; i++) {
		CHECK(!mprotect(space + (i << 34), PAGE, RW));
		AT(space + (i << 34)) = i;
	}
	for (long i = 0; i < 64; i++)
		CHECK(AT(space + (i << 34)) == i);
}

CASE(one_process_can_write_into_another)
{
	char *page = memset(map_pages(1, RW, MAP_PRIVATE), 1, PAGE), nine = 9;
	struct iovec from = { &nine, 1 }, to = { page, 1 };
	pid_t child = fork();

	if (!child) {
		CHECK(AT(page) == 1);
		raise(SIGSTOP);
		_exit(AT(page));
	}
	CHECK(WIFSTOPPED(status_of(child)) && process_vm_writev(child, &from, 1, &to, 1, 0) == 1);
	kill(child, SIGCONT);
	CHECK(WEXITSTATUS(status_of(child)) == 9 && AT(page) == 1);
}

CASE(map_32bit_gives_low_addresses)
{
	for (int round = 0; round < 4; round++) {
		char *pages = map_pages(3, RW, MAP_32BIT | (round % 2 ? MAP_SHARED : MAP_PRIVATE));

		CHECK((uintptr_t)pages + 3 * PAGE <= 1UL << 31 && !AT(pages)++);
	}
	CHECK(mmap(NULL, 1UL << 31, 0, MAP_32BIT | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
}

CASE(nothing_is_mapped_where_the_machine_may_forbid_it)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	char *page = mmap((void *)PAGE, PAGE, RW, flags, -1, 0);

	CHECK((uintptr_t)page >= 16 * PAGE && !AT(page)++);
	CHECK(mmap(NULL, PAGE, RW, flags | MAP_FIXED, -1, 0) == MAP_FAILED && errno == EPERM);
}
