// SPDX-License-Identifier: GPL-2.0
/* From execve to a machine that waits for its first turn. */
#include <linux/fcntl.h>
#include <linux/kstrtox.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <uapi/linux/fs.h>
#include <asm/sections.h>
#include <asm/tlbflush.h>

#include "devices.h"
#include "machine.h"

extern char nl_host_state[], nl_lasting_state[], nl_host_state_end[];

/* Gives a stack pointer at which nl_switch_stack() calls the function. */
void *nl_new_context(void *stack_top, void (*function)(void *), void *argument)
{
	struct {
		void *r15, *r14, *r13, *r12, *rbx, *rbp, *ip;
	} *frame = stack_top - sizeof(*frame);

	*frame = (typeof(*frame)){ .r12 = argument, .rbx = function, .ip = nl_first_run };
	return frame;
}

static void map(unsigned long address, size_t size, int prot, int flags, int fd, const char *what)
{
	long result = nl_host(mmap, address, size, prot, flags | MAP_FIXED | MAP_NORESERVE, fd);

	if (result < 0)
		nl_die("cannot map %s (error %ld)", what, -result);
}

/* An empty RAM file starts as the template or the image's data; any other is a parked machine. */
static void map_ram(void)
{
	u64 size = nl_channel->memory;

	if (size < SZ_32M || size >= NL_VMALLOC_AT - NL_RAM_AT || size % SZ_4M)
		nl_die("a guest cannot have %llu bytes of memory", size);
	if (nl_host(fcntl, NL_FD_TEMPLATE, F_GETFD) < 0 && nl_host(lseek, NL_FD_RAM, 0, SEEK_DATA) < 0) {
		long data = __init_end - _sdata;

		if (nl_host(ftruncate, NL_FD_RAM, size) ||
		    nl_host(pwrite64, NL_FD_RAM, _sdata, data, 0) != data)
			nl_die("cannot fill the guest's memory");
	}
	map(NL_RAM_AT, size, PROT_READ | PROT_WRITE, MAP_SHARED, NL_FD_RAM, "the guest's memory");
	nl_borrow_template();
}

/*
 * The RAM file holds another machine now. It gets these processes, whose marked code and page
 * tables would take long to make again. This runs in a lobby, and writes no RAM.
 */
void nl_reload(void)
{
	nl_fd_forget_all();
	memset(nl_host_state, 0, nl_lasting_state - nl_host_state);
	nl_vacate_seats();
	flush_tlb_kernel_range(VMALLOC_START, VMALLOC_END);
	nl_fpu_reload();
}

void __noreturn nl_start(long *arguments)
{
	unsigned int index;
	long error;

	if (arguments[0] != 2 || kstrtouint((char *)arguments[2], 10, &index)) {
		static const char hint[] = "This is a guest kernel: netlapse starts it.\n";

		nl_host(write, 2, hint, sizeof(hint) - 1);
		nl_host(exit_group, 2);
	}
	nl_open_channel(index);
	nl_host(prctl, PR_SET_NAME, "netlapse-kernel");

	/* The host may have put its vDSO where the guest's programs go. */
	error = nl_host(munmap, 0, NL_USER_END);
	if (error)
		nl_die("cannot clear the address space (error %ld)", -error);
	map((unsigned long)nl_host_state, nl_host_state_end - nl_host_state,
	    PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, "the host state");
	map(NL_STUBS_AT, NL_STUBS_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
	    MAP_PRIVATE | MAP_ANONYMOUS, -1, "the call stubs");
	map_ram();
	nl_map_catalog(nl_channel->catalog_at);
	nl_grow_descriptor_table();
	nl_first_seat();
}
