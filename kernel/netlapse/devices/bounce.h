/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A buffer between a program's memory and the host. A copy to or from a
 * program may sleep, and the guest may be checkpointed meanwhile, so the buffer
 * is in RAM and belongs to one task until the end of the scope:
 *
 *	CLASS(nl_bounce, bounce)();
 */
#ifndef NETLAPSE_BOUNCE_H
#define NETLAPSE_BOUNCE_H

#include <linux/cleanup.h>
#include <linux/types.h>

struct nl_bounce {
	void *data;
	size_t size;		/* at least a page */
};

struct nl_bounce nl_bounce_get(void);
void nl_bounce_put(struct nl_bounce bounce);

DEFINE_CLASS(nl_bounce, struct nl_bounce, nl_bounce_put(_T), nl_bounce_get(), void)

#endif
