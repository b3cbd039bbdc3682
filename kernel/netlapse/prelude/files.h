/* SPDX-License-Identifier: GPL-2.0 */
/* The headers that most of the file systems and of the block layer read. See `cc`. */
#include "core.h"

#include <linux/blkdev.h>
#include <linux/pagemap.h>
#include <linux/security.h>
#include <linux/swap.h>
