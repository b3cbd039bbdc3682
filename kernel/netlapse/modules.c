// SPDX-License-Identifier: GPL-2.0
/* Everything is built in. This stands in for what programs expect of loading a module. */
#include <linux/kallsyms.h>
#include <linux/netdevice.h>
#include <linux/proc_fs.h>
#include <linux/rtnetlink.h>
#include <linux/seq_file.h>
#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "machine.h"

/*
 * Devices that come with their driver, and through which `ip tunnel` reaches it.
 * A driver's own function makes one, when a program first names it.
 */
static const struct { const char *name, *maker; } devices[] = {
	{ "tunl0",	"ipip_init_net" },
	{ "gre0",	"ipgre_init_net" },
	{ "ip_vti0",	"vti_init_net" },
	{ "sit0",	"sit_init_net" },
	{ "ip6tnl0",	"ip6_tnl_init_net" },
	{ "ip6gre0",	"ip6gre_init_net" },
	{ "ip6_vti0",	"vti6_init_net" },
	{ "teql0",	"teql_init_net" },
	/* No device, but it would be listed among them in /sys/class/net. */
	{ "bonding_masters", "bond_show_masters" },
};

/* Each namespace has a bit for each device that it has made. */
static unsigned int made_id;

void nl_make_device(struct net *net, const char *name)
{
	unsigned long *made = net_generic(net, made_id);
	int (*make)(struct net *net);
	int index = 0, setting;

	while (strcmp(devices[index].name, name))
		if (++index == ARRAY_SIZE(devices))
			return;
	make = (void *)kallsyms_lookup_name(devices[index].maker);
	if (!make || !ns_capable_noaudit(net->user_ns, CAP_NET_ADMIN))
		return;

	/* No new namespace may see the setting meanwhile. */
	guard(rwsem_write)(&pernet_ops_rwsem);
	if (test_and_set_bit(index, made))
		return;
	setting = xchg(&sysctl_fb_tunnels_only_for_init_net, 0);
	make(net);
	sysctl_fb_tunnels_only_for_init_net = setting;
}

static int note_made(struct net *net)
{
	*(unsigned long *)net_generic(net, made_id) = net_has_fallback_tunnels(net) ? ~0UL : 0;
	return 0;
}

static struct pernet_operations made_operations = {
	.init	= note_made,
	.id	= &made_id,
	.size	= sizeof(unsigned long),
};

/* Lines for modprobe.d, with which `modprobe` succeeds for all that is built in. */
static int show_modules(struct seq_file *file, void *unused)
{
	extern const char nl_modinfo[], nl_modinfo_end[];

	/* The first line for a module counts. Programs need these two before they name them. */
	seq_puts(file, "install bonding ip link show bonding_masters 2>/dev/null; :\n"
		       "install sch_teql ip link show teql0 >/dev/null\n");
	for (const char *fact = nl_modinfo; fact < nl_modinfo_end; fact += strlen(fact) + 1) {
		const char *dot = strchr(fact, '.');

		if (dot && strstarts(dot, ".file="))
			seq_printf(file, "install %.*s :\n", (int)(dot - fact), fact);
	}
	return 0;
}

static int __init stand_in_for_modules(void)
{
	if (!proc_create_single("builtin_modules", 0444, NULL, show_modules))
		return -ENOMEM;
	return register_pernet_subsys(&made_operations);
}
subsys_initcall(stand_in_for_modules);
