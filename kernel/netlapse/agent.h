/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the kernel offers PID 1. crates/agent mirrors it.
 *
 * The kernel starts /.netlapse-agent with no open files, on a read-only root
 * of type `hostroot` that shows the machine's files, with empty /proc, /sys,
 * /tmp and /run, and devtmpfs on /dev. Mounting `hostroot` with a host path as
 * the source shows that folder, even one under /tmp or /run. Mounting
 * `hostout` shows the host's output folder; it may hold `limit=BYTES`.
 */
#ifndef NETLAPSE_AGENT_H
#define NETLAPSE_AGENT_H

#include <linux/ioctl.h>
#include <linux/types.h>

/*
 * /dev/netlapse: a read gives one whole message from the engine and a write
 * sends one, each of at most NL_MAX_PAYLOAD bytes. It can be polled.
 */
#define NL_CONTROL_NAME		"netlapse"

/* Character devices: writes to minor N, below 65536, are output stream N. */
#define NL_OUTPUT_MAJOR		240

struct nl_seed {
	__u8 bytes[32];
};

/* Turns a clone into one host. It comes before any interface or socket. */
struct nl_identity {
	struct nl_seed seed;	/* entropy, boot-time secrets and clock phase */
	__u64 epoch;		/* the channel time of the scenario's time zero */
	__s64 calendar;		/* nanoseconds since 1970 at `epoch` */
	__u64 spin_limit;	/* nanoseconds of real CPU time */
	__u64 speed;		/* millionths of the real CPU's; 0 is `ideal` */
	__u64 until;		/* the channel time at which the run gives up */
};

/* With NL_CAN_PREEMPT. */
struct nl_schedule {
	__u64 random;		/* 1 to stall and single-step threads too */
};

struct nl_nic {
	char name[16];
	__u64 rate;		/* bits a second; 0 never pushes back */
	__u32 mtu;
	__u16 port;		/* from 0 upward, without gaps */
	__u8 mac[6];
	__u32 carrier;
};

/* The block device is /dev/vda. */
#define NL_DISK_NAME		"vda"

struct nl_disk {
	__u64 size;		/* bytes, a multiple of 4096 */
	__u64 latency;		/* nanoseconds */
	__u64 rate;		/* bits a second */
};

#define NL_FAILS_READS		1U
#define NL_FAILS_WRITES		2U
#define NL_FAILS_FLUSHES	4U

/* With NL_CAN_HARM. */
struct nl_disk_state {
	__u64 latency;
	__u64 rate;
	__u32 is_volatile;	/* once set, it stays so */
	__u32 failing;
};

struct nl_drift {
	__s64 ppb;		/* how much too fast the clocks' counter runs from now on */
};

/* For a host that boots after a crash. */
struct nl_past {
	__u64 bursts;		/* how many of the replay log's belong to earlier boots */
	__u64 adopting;		/* while set, what is made in `hostout` is there already */
};

#define NL_IDENTIFY	_IOW('N', 1, struct nl_identity)
#define NL_RESEED	_IOW('N', 2, struct nl_seed)
#define NL_ADD_NIC	_IOW('N', 3, struct nl_nic)
#define NL_SET_NIC	_IOW('N', 4, struct nl_nic)	/* rate and carrier of `port` */

/*
 * Marks the caller and its future children as ones that the engine may end
 * unasked (a daemon, or one with `stop_at`), so that their loops can be cut.
 */
#define NL_STOPPABLE	_IO('N', 5)

/* Once /tmp, /run and /dev/shm are mounted: lets the scenario's real path lead through them. */
#define NL_LEAD_TO_FOLDER _IO('N', 6)

#define NL_SET_SCHEDULE	_IOW('N', 8, struct nl_schedule)

#define NL_ADD_DISK	_IOW('N', 16, struct nl_disk)
#define NL_SET_DRIFT	_IOW('N', 17, struct nl_drift)
#define NL_SET_PAST	_IOW('N', 18, struct nl_past)
#define NL_SET_DISK	_IOW('N', 24, struct nl_disk_state)

#endif
