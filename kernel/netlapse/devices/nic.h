/* SPDX-License-Identifier: GPL-2.0 */
#ifndef NETLAPSE_NIC_H
#define NETLAPSE_NIC_H

#include "../agent.h"

int nl_nic_add(const struct nl_nic *settings);
int nl_nic_set(const struct nl_nic *settings);

#endif
