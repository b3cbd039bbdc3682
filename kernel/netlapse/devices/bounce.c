// SPDX-License-Identifier: GPL-2.0
/* One buffer serves nearly every copy, so a guest touches few pages for them. */
#include <linux/sizes.h>
#include <linux/slab.h>

#include "bounce.h"

static u8 usual[SZ_64K] __aligned(PAGE_SIZE);
static bool usual_taken;

struct nl_bounce nl_bounce_get(void)
{
	if (usual_taken) {
		void *page = kmalloc(PAGE_SIZE, GFP_KERNEL | __GFP_NOFAIL);

		return (struct nl_bounce){ page, PAGE_SIZE };
	}
	usual_taken = true;
	return (struct nl_bounce){ usual, sizeof(usual) };
}

void nl_bounce_put(struct nl_bounce bounce)
{
	if (bounce.data == usual)
		usual_taken = false;
	else
		kfree(bounce.data);
}
