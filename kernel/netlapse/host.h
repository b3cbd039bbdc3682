/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The way to the host. There is no C library: FS belongs to the guest's
 * programs. Nothing the host answers may steer the guest, bar the contents of
 * files, and nothing that the host can forget may live in ordinary variables,
 * since those are cloned and checkpointed.
 */
#ifndef NETLAPSE_HOST_H
#define NETLAPSE_HOST_H

#include <linux/compiler.h>
#include <linux/types.h>
#include <asm/unistd.h>

/* Shared by the guest's host processes. Zero at every launch, resumed or not, and at a reload. */
#define __host_state __section(".bss..host")

/* The same for what describes those processes themselves, and so outlasts a reload. */
#define __lasting_state __section(".bss..lasting")

/*
 * Private to one host process, and copied to those it starts. Zero at launch. It outlasts a reload,
 * so it must do for any address space of any machine that comes to the seat.
 */
#define __seat_state __section(".bss..seat")

/* The same for large tables, which most host processes never touch. */
#define __seat_roomy __section(".bss..roomy")

#define NL_MOST_HOST_CPUS 4096

/* memory/written.c */
extern u64 nl_write_epoch;

void nl_open_for_call(long number, long b, long c);

/* memory/warm.c */
extern struct profile *nl_tracing;

void nl_end_trace(void);

static __always_inline long nl_bare_call(long number, long a, long b, long c, long d, long e,
					 long f)
{
	register long r10 asm("r10") = d;
	register long r8 asm("r8") = e;
	register long r9 asm("r9") = f;

	asm volatile("syscall"
		     : "+a" (number)
		     : "D" (a), "S" (b), "d" (c), "r" (r10), "r" (r8), "r" (r9)
		     : "rcx", "r11", "memory");
	return number;
}

static __always_inline long nl_host_call(long number, long a, long b, long c, long d, long e,
					 long f)
{
	if (unlikely(nl_tracing))
		nl_end_trace();
	if (unlikely(nl_write_epoch))
		nl_open_for_call(number, b, c);
	return nl_bare_call(number, a, b, c, d, e, f);
}

#define nl_host_padded(number, a, b, c, d, e, f, ...) \
	nl_host_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* nl_host(read, fd, buffer, size) gives the result, or a negative error. */
#define nl_host(name, ...) nl_host_padded(__NR_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Tells the engine why the guest cannot go on. */
__printf(1, 2) __noreturn __cold void nl_die(const char *format, ...);

#endif
