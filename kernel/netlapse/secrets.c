// SPDX-License-Identifier: GPL-2.0
/*
 * What the template drew at random, which its clones must not share. Most secrets
 * are drawn at their first use, which comes after cloning. /proc/template_draws
 * lists the others, so that a test can tell when there is a new one.
 */
#include <linux/kallsyms.h>
#include <linux/proc_fs.h>
#include <linux/random.h>
#include <linux/seq_file.h>
#include <net/arp.h>
#include <net/ndisc.h>
#include <net/net_namespace.h>

#include "machine.h"

static struct draw {
	unsigned long caller;
	void *bytes;		/* to fill again */
	size_t size;
} draws[128];

/* These fill a lasting variable, from which nothing has been derived yet. */
static const char *const refillable[] = {
	"ip_rt_init",
	"sysctl_ipv4_init",
	"kcmp_cookies_init",
	"gtp_init",
	"batadv_init",
	"ipvlan_init_secret",
	"fill_ptr_key",
	"tipc_init_net",
};

static const u32 *multipath_seed;

void nl_note_draw(unsigned long caller, void *bytes, size_t size)
{
	struct draw *draw = draws;
	char name[KSYM_SYMBOL_LEN];

	if (likely(nl_identity.epoch))
		return;
	while (draw->caller && draw->caller != caller)
		if (++draw == draws + ARRAY_SIZE(draws))
			nl_die("over %zu functions draw secrets as the kernel boots", ARRAY_SIZE(draws));
	if (draw->caller)
		return;
	draw->caller = caller;
	if (!bytes)
		return;
	sprint_symbol_no_offset(name, caller);
	if (match_string(refillable, ARRAY_SIZE(refillable), name) >= 0)
		*draw = (struct draw){ caller, bytes, size };
	if (!strcmp(name, "sysctl_ipv4_init"))
		multipath_seed = bytes;
}

static void redraw_neighbour_hash(struct neigh_table *table)
{
	struct neigh_hash_table *hash = rcu_dereference_raw(table->nht);

	for (int i = 0; i < NEIGH_NUM_HASH_RND; i++)
		hash->hash_rnd[i] = get_random_u32() | 1;
}

/* There is no interface, address or socket yet, so the tables that these are keys of are empty. */
void nl_redraw_secrets(void)
{
	for (struct draw *draw = draws; draw < draws + ARRAY_SIZE(draws); draw++)
		if (draw->bytes)
			get_random_bytes(draw->bytes, draw->size);

	init_net.hash_mix = get_random_u32();
	init_net.ipv4.ping_port_rover = get_random_u16();
	atomic_set(&init_net.ipv4.dev_addr_genid, get_random_u32());
#ifdef CONFIG_IP_ROUTE_MULTIPATH
	if (multipath_seed)
		init_net.ipv4.sysctl_fib_multipath_hash_seed.mp_seed = *multipath_seed;
#endif
	redraw_neighbour_hash(&arp_tbl);
	if (IS_ENABLED(CONFIG_IPV6))
		redraw_neighbour_hash(&nd_tbl);
}

/* Each function that drew and, if its bytes were drawn again, a hash of those. */
static int show_draws(struct seq_file *file, void *unused)
{
	static const siphash_key_t key;

	for (struct draw *draw = draws; draw < draws + ARRAY_SIZE(draws) && draw->caller; draw++) {
		seq_printf(file, "%ps", (void *)draw->caller);
		if (draw->bytes)
			seq_printf(file, " %016llx", siphash(draw->bytes, draw->size, &key));
		seq_putc(file, '\n');
	}
	return 0;
}

static int __init list_draws(void)
{
	return proc_create_single("template_draws", 0400, NULL, show_draws) ? 0 : -ENOMEM;
}
late_initcall(list_draws);
