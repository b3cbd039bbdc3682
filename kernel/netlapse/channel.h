/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The contract between the engine and a guest kernel. crates/guest mirrors it.
 *
 * The engine executes the kernel as `netlapse-kernel INDEX`, in a process
 * group of its own, with the descriptors below and no others. An empty RAM
 * file makes the kernel boot. A copy of a parked guest's RAM file makes it go
 * on from there, which is how hosts are cloned and checkpoints resumed. Either
 * way it first waits for its bell. A clone that is given its template's file
 * borrows from that, and its own is the whole machine only after a survey.
 *
 * A guest is several host processes, all children of the thread that started
 * the first, all in its group, all killed when that thread ends. One that
 * exits with status 0 was spare. Any other ending means the guest is lost.
 *
 * Times are nanoseconds since the guest's power-on.
 */
#ifndef NETLAPSE_CHANNEL_H
#define NETLAPSE_CHANNEL_H

#include <linux/types.h>

#define NL_CHANNEL_VERSION	1
#define NL_MAX_CORES		64
#define NL_NEVER		(~0ULL)

/*
 * Checkpoints hold their kernels, so this file and agent.h only grow: each
 * addition has a bit here. See docs/checkpoint-format.md.
 */
#define NL_CAN_PREEMPT		1ULL	/* takes NL_SET_SCHEDULE, and writes SPIN records */
#define NL_CAN_CATALOG		2ULL	/* takes its inputs from struct nl_catalog */
#define NL_CAN_HARM		4ULL	/* takes NL_SET_DISK and NL_WATCHING */
#define NL_CAN_SHARE		8ULL	/* takes NL_FD_TEMPLATE, and notes the frames that it writes */
#define NL_CAN_DOUBT		16ULL	/* writes DOUBT records */
#define NL_CAN_TELL_DISK	32ULL	/* writes DISK_WRITTEN records */
#define NL_CAN_GLANCE		64ULL	/* takes NL_TASK_GLANCE */
#define NL_CAN_STRIDE		128ULL	/* moves its horizon on, up to `reach` */
#define NL_CAN_RELOAD		256ULL	/* takes `reloaded` */
#define NL_CAPABILITIES		(NL_CAN_PREEMPT | NL_CAN_CATALOG | NL_CAN_HARM | NL_CAN_SHARE | NL_CAN_DOUBT | NL_CAN_TELL_DISK | NL_CAN_GLANCE | NL_CAN_STRIDE | NL_CAN_RELOAD)

enum nl_fd {
	NL_FD_RAM = 3,		/* memfd of `memory` bytes: the machine's whole state */
	NL_FD_BOARD = 4,	/* memfd: one for all guests of a run */
	NL_FD_AGENT = 5,	/* the program that becomes PID 1 */
	NL_FD_OUT = 6,		/* the folder behind /out */
	NL_FD_REPLAY = 7,	/* recorded bursts; only with NL_REPLAYING */
	NL_FD_DISK = 8,		/* memfd, sealed at its size; only for a host with a disk */
	NL_FD_TEMPLATE = 9,	/* memfd: what an empty RAM file starts as; only for a clone */
};

/* The board is sparse: bells, the guests' shared notes, then the channels. */
#define NL_BELL_SIZE		64
#define NL_MAX_BELLS		131072
#define NL_NOTES_AT		(8ULL << 20)
#define NL_NOTES_SIZE		(8ULL << 20)
#define NL_CHANNELS_AT		(16ULL << 20)
#define NL_CHANNEL_SIZE		(128ULL << 20)

/* Within a channel. */
#define NL_HIDDEN_AT		4096ULL	/* without the catalog: NUL-ended paths of folders to hide */
#define NL_OUTBOX_AT		8192ULL
#define NL_OUTBOX_SIZE		((64ULL << 20) - NL_OUTBOX_AT)
#define NL_OUTBOX_FULL		(4ULL << 20)
#define NL_INBOX_AT		(64ULL << 20)
#define NL_INBOX_SIZE		(64ULL << 20)

/* Of a guest's bitmap of written frames. */
#define NL_WRITTEN_SIZE		(8ULL << 20)

/*
 * A bell is a futex word; guest INDEX owns bell INDEX, and the engine may use
 * any other. To ring: swap in RUNG, and wake if it was ASLEEP. To wait: move
 * QUIET to ASLEEP and sleep until it reads RUNG, then store QUIET.
 */
enum nl_bell { NL_BELL_QUIET, NL_BELL_RUNG, NL_BELL_ASLEEP };

/* What a turn is for. */
enum nl_task {
	NL_TASK_RUN,		/* run everything that is due before the horizon */
	NL_TASK_SURVEY,		/* write FREE and USED records; changes nothing */
	NL_TASK_FLUSH,		/* its machine is about to end: write out /out, and lose the disk's cache */
	NL_TASK_GLANCE,		/* a survey after which it still borrows, as BORROWED records say */
};

enum nl_status {
	NL_STATUS_BUSY,		/* stored by the engine before it rings */
	NL_STATUS_PARKED,	/* nothing more is due before the horizon */
	NL_STATUS_FULL,		/* empty the outbox and give it another turn */
	NL_STATUS_DEAD,		/* a FATAL record says why */
};

#define NL_REPLAYING		1U
#define NL_SAMPLING		2U	/* write QUEUE records */
#define NL_WATCHING		4U	/* write FILE_CALL and DISK_WRITTEN records */

/*
 * The head of a channel. The engine owns it except during a turn, which runs
 * from the guest's bell until the guest rings `next_bell`: the engine's own,
 * or the next guest's.
 */
struct nl_channel {
	/* Set before the kernel starts. */
	__u32 version;
	__u32 cores;
	__u64 memory;		/* bytes of guest RAM, a multiple of 4 MiB */
	__u32 flags;

	/* Set for each turn. */
	__u32 task;
	__u64 horizon;		/* nothing happens at or after this time */
	__u32 next_bell;
	__s32 cpu;		/* host CPU to run on, or -1 for any */
	__u32 patience;		/* sched_yield calls before sleeping on a bell */

	/* Set by the guest. */
	__u32 status;
	__u64 next_due;		/* its next step if nothing arrives, or NL_NEVER */

	/*
	 * The inbox holds records in time order, all before the horizon. The
	 * guest advances `inbox_at`. It may leave records it has not got to:
	 * they must lead the next turn's inbox, which the engine may move.
	 * The guest appends at `outbox_end`, which the engine resets to 0.
	 * All three are offsets from the start of their box.
	 */
	__u64 inbox_at;
	__u64 inbox_end;
	__u64 outbox_end;

	__u64 busy[NL_MAX_CORES];	/* time each core has not been idle */

	/* Set for a turn, to pause the machine: its clock jumps here, if that is ahead. */
	__u64 thaw;

	/* Set by the guest: the host process that waits for its bell. */
	__s32 waiter;

	/* Set by the kernel as it starts: its NL_CAPABILITIES. */
	__u64 capabilities;

	/* Set before the kernel starts: the catalog's offset in the board. */
	__u64 catalog_at;

	/*
	 * Once `write_epoch` is not 0, the guest sets a frame's bit before it
	 * changes the frame. The bitmap is at this offset in the board. The
	 * engine may clear bits between turns, and then raises the epoch.
	 */
	__u64 written_at;
	__u64 write_epoch;

	/* Set by the kernel as it starts: where its processes have the RAM. */
	__u64 ram_at;

	/*
	 * Set for each turn. While its outbox is empty, the guest may move
	 * `horizon` on to `stride` after its next step, but not past `reach`.
	 */
	__u64 reach;
	__u64 stride;

	/*
	 * Set for a turn, and cleared by the guest, which must not be borrowing.
	 * The RAM file now holds another parked machine, to go on from there.
	 */
	__u64 reloaded;
};

enum nl_kind {
	NL_FRAME = 1,	/* both ways: an Ethernet frame on `port`, no FCS */
	NL_MESSAGE,	/* both ways: the agent's; opaque to the kernel */
	NL_OUTPUT,	/* bytes written to output stream `port` */
	NL_LOG,		/* kernel log text */
	NL_FATAL,	/* text: why the guest stopped for good */
	NL_BURST,	/* array of struct nl_burst, in the order they ran */
	NL_CUT,		/* struct nl_cut: a burst was cut short */
	NL_PARTED,	/* text: how the run differs from the replay log */
	NL_FREE,	/* array of struct nl_span: RAM file bytes that hold nothing */
	NL_USED,	/* without the catalog: struct nl_used and a file that the guest relies on */
	NL_QUEUE,	/* struct nl_queue: the qdisc of `port` has changed */
	NL_SPIN,	/* struct nl_spin and text; takes the place of CUT with NL_CAN_PREEMPT */
	NL_FILE_CALL,	/* system call `port`, which makes data last, begins; with bit 15, it ends */
	NL_DOUBT,	/* text: an instruction that may show the host, and where it is */
	NL_DISK_WRITTEN, /* array of struct nl_span: bytes of the disk */
	NL_BORROWED,	/* array of struct nl_span: RAM that is in `waiter`, and not in the file */
};

#define NL_MAX_PAYLOAD		(1U << 20)

/*
 * `size` bytes follow, padded to a multiple of 16. A frame that leaves a guest
 * has the time it was handed to the card: the link serialises it from then, or
 * from when the frame before it is out, and never drops it for lack of room.
 * Frames that enter at one time are taken as one batch, through GRO.
 *
 * Records are the same however a run is split into turns. BURST records may
 * be grouped differently, though, and SPIN records follow from real time.
 */
struct nl_record {
	__u64 time;
	__u32 size;
	__u16 kind;
	__u16 port;
};

/* A replay log is these, end to end, from the host's first one. */
struct nl_burst {
	__u64 length;		/* virtual nanoseconds */
	__u32 pid;
	__u32 ending;		/* the system call number, or what else ended it */
};

struct nl_cut {
	__u32 session;		/* the agent gives each process its own */
	__u32 pid;
	char comm[16];
};

enum nl_spin_kind {
	NL_SPIN_CUT,	/* a burst was cut; the text names the address, as far as it can */
	NL_SPIN_BURST,	/* virtual time stands still, in one long burst */
	NL_SPIN_CALLS,	/* it nearly does, as the process computes between its calls */
};

struct nl_spin {
	__u32 session;
	__u32 kind;
	char comm[16];
	__u64 address;
	__u64 length;		/* real nanoseconds: of the burst, or of this part of a standstill */
};

struct nl_queue {
	__u32 packets;
	__u32 bytes;
	__u32 dropped;		/* since the last record */
};

struct nl_span {
	__u64 offset;
	__u64 length;
};

struct nl_used {
	__u64 size;
	__s64 modified;		/* nanoseconds since 1970 */
};

/*
 * The catalog holds all that a run's guests learn from this machine. A question
 * goes to the host once, and its answer then stands for every guest. The engine
 * may give answers beforehand, and follows the log of those that guests have used.
 *
 * Offsets count from the catalog's start, and 0 is none. An entry's bucket is
 * the 32-bit FNV-1a of its key, with the subject XORed into the starting value.
 */
#define NL_CATALOG_SIZE		(1ULL << 30)
#define NL_CATALOG_BUCKETS	16384

struct nl_catalog {
	__u64 taken;		/* bytes of entries after this header */
	__u32 newest;		/* in the log */
	__u32 sealed;		/* the host's files are not to be asked */
	__u32 owners[2];	/* users and groups that guests see as root */
	__u32 groups[2];
	__u32 buckets[NL_CATALOG_BUCKETS];
};

/*
 * What an entry is about, with its key and its body. A list has a DT_ byte, a
 * name and a NUL for each item. A leaf is two __u32, and registers are four.
 */
enum nl_subject {
	NL_ON_NAME = 1,		/* a guest's path: a link's target */
	NL_ON_LISTING,		/* a guest's path: a list in order of name, of `size` items */
	NL_ON_CONTENTS,		/* a guest's path: the host's file to open */
	NL_ON_CPUID,		/* a leaf: registers */
	NL_ON_CHANGE,		/* a guest's path, whose file is not as it was; only in the log */

	/* The engine's rules for asking the host. */
	NL_ON_ROOT,		/* a guest's path: the host's folder that it shows, or nothing */
	NL_ON_HIDDEN,		/* a host's path that guests do not see */
	NL_ON_AMENDMENT,	/* a guest's path: items that replace the host's; type 0 is none */
	NL_ON_LACKING,		/* a leaf: the bits to clear in its registers */
};

struct nl_facts {
	__u32 error;		/* ENODATA if the catalog is sealed and had no answer */
	__u32 mode;
	__u32 uid;
	__u32 gid;
	__u64 size;
	__s64 modified;		/* nanoseconds since 1970 */
	__s64 changed;		/* this and `inode` only for contents */
	__u64 inode;
};

/* The key, the body and a NUL follow, padded to a multiple of 8. */
struct nl_entry {
	__u32 next;		/* in its bucket */
	__u32 earlier;		/* in the log */
	__u32 used;
	__u32 subject;
	__u32 key_size;
	__u32 body_size;
	struct nl_facts facts;
};

#endif
