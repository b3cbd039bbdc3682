/* SPDX-License-Identifier: GPL-2.0 */
/* The headers that most of the network stack reads. See `cc`. */
#include "core.h"

#include <linux/etherdevice.h>
#include <linux/filter.h>
#include <linux/netdevice.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/sock.h>
