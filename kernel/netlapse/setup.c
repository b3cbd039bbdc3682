// SPDX-License-Identifier: GPL-2.0
/* How Linux starts and stops on this machine. */
#include <linux/init.h>
#include <linux/panic_notifier.h>
#include <linux/random.h>
#include <linux/reboot.h>
#include <linux/utsname.h>
#include <asm/setup.h>

#include "machine.h"

/* Tables that Linux sizes by memory would be most of what an idle guest touches. */
static char command_line[] __initdata =
	"root=/ rootfstype=hostroot ro init=/.netlapse-agent loglevel=5 lpj=1000000 "
	"dhash_entries=4096 ihash_entries=1024 mhash_entries=256 mphash_entries=256 "
	"thash_entries=2048 uhash_entries=256 slab_max_order=1 "
	"rcupdate.rcu_cpu_stall_suppress=1 rcupdate.rcu_expedited=1 "
	"dummy.numdummies=0 ifb.numifbs=0 bonding.max_bonds=0 fb_tunnels=none can.stats_timer=0 "
	/* Freed pages go back to be merged soon, or runs of pages would all be new memory. */
	"sysctl.vm.percpu_pagelist_high_fraction=1000000";

static int report_panic(struct notifier_block *block, unsigned long event, void *message)
{
	nl_die("kernel panic: %s", (char *)message);
}

static struct notifier_block panic_reporter = { .notifier_call = report_panic };

void __init setup_arch(char **line)
{
	/* Every template is the same. Hosts part ways in nl_identify(). */
	static const u8 seed[32] __initconst;
	unsigned int cpu;

	strscpy(boot_command_line, command_line, COMMAND_LINE_SIZE);
	*line = command_line;
	strscpy(init_utsname()->machine, "x86_64");
	atomic_notifier_chain_register(&panic_notifier_list, &panic_reporter);
	parse_early_param();

	for (cpu = 0; cpu < nl_channel->cores; cpu++)
		set_cpu_possible(cpu, true);
	nl_fpu_setup();
	nl_memory_setup();
	add_bootloader_randomness(seed, sizeof(seed));
}

void (*pm_power_off)(void);

void machine_halt(void)
{
	nl_die("a program halted the guest");
}

void machine_power_off(void)
{
	machine_halt();
}

void machine_restart(char *command)
{
	nl_die("a program rebooted the guest");
}
