/* SPDX-License-Identifier: GPL-2.0 */
#ifndef NETLAPSE_WARM_H
#define NETLAPSE_WARM_H

/* The notes about code end here, and those of warm.c begin. */
#define NL_NOTES_ROOM (NL_NOTES_SIZE - SZ_256K)

void nl_warm_up(unsigned long program);
bool nl_trace_fault(unsigned long address, unsigned long ip);

#endif
