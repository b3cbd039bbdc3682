/* SPDX-License-Identifier: GPL-2.0 */
/* Between the machine and its devices and file systems. */
#ifndef NETLAPSE_DEVICES_H
#define NETLAPSE_DEVICES_H

#include <linux/types.h>

#include "agent.h"
#include "channel.h"

struct inode;
struct mm_struct;
struct page;

/* From the machine. */

/* Channel time. ktime_get() runs at the same rate from another origin. */
u64 nl_now(void);

/*
 * Appends a record and gives its payload, which must be filled before time can
 * pass or another record is begun. Callable in any context. The inbox may move
 * meanwhile.
 */
void *nl_emit(enum nl_kind kind, u16 port, u32 size);

/* Whether the engine wants QUEUE records. */
bool nl_is_sampling(void);
void nl_note_file_call(u16 call);
void nl_note_disk_write(u64 offset, u64 length);

/* What the processor answers, less all that would differ from run to run. */
void nl_host_cpuid(u32 leaf, u32 subleaf, u32 result[4]);

/* NL_NOTES_SIZE bytes, zero at first, shared with guests that run in parallel. */
void *nl_notes(void);

int nl_identify(const struct nl_identity *identity);
void nl_reseed(const struct nl_seed *seed);
int nl_set_schedule(const struct nl_schedule *schedule);

/* Comes with a write to a page that programs may have mapped. */
void nl_page_written(struct page *page, struct mm_struct *mm, unsigned long address);

/* To the machine. */

/*
 * Called in an interrupt on core 0 for each record that is due. `data` is in
 * the inbox, so it must be copied before anything is emitted.
 */
void nl_nic_receive(u16 port, const void *data, u32 size);
void nl_control_receive(const void *data, u32 size);

/*
 * These two neither sleep nor change what is in RAM, since whether they are
 * called depends on the host. They take an inode of `hostroot`, bar the first.
 */
bool nl_is_host_file(const struct inode *inode);

/* A descriptor for reading, good until the next call, or a negative error. */
int nl_host_file_fd(const struct inode *inode);

/* For a reload, since their keys were the last machine's. */
void nl_fd_forget_all(void);

/* Called at launch. */
void nl_grow_descriptor_table(void);
void nl_map_catalog(u64 offset);

/* As the run first heard it. */
void nl_cpuid(u32 leaf, u32 subleaf, u32 result[4]);

/* For NL_LEAD_TO_FOLDER. */
void nl_lead_to_folder(void);

/* For NL_TASK_FLUSH. */
void nl_flush_out(void);

#endif
