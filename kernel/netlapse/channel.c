// SPDX-License-Identifier: GPL-2.0
/* The guest's side of channel.h: turns, bells and records. */
#include <linux/console.h>
#include <linux/mman.h>
#include <uapi/linux/futex.h>

#include "machine.h"
#include "time/events.h"

#define inbox	((void *)NL_CHANNEL_AT + NL_INBOX_AT)
#define outbox	((void *)NL_CHANNEL_AT + NL_OUTBOX_AT)

#define LINGER_ROUNDS 128

/* In one turn, so that the engine still sees time pass. */
#define MOST_STRIDES 64

static u32 *own_bell __seat_state;

static bool begun __host_state;
static unsigned int patience __host_state;
static unsigned int strides __host_state;

/* The newest record of this turn. */
static struct nl_record *newest __host_state;

static u32 *bell(unsigned int index)
{
	return (void *)NL_BOARD_AT + (size_t)index * NL_BELL_SIZE;
}

static size_t record_size(u32 payload)
{
	return sizeof(struct nl_record) + ALIGN(payload, 16);
}

void nl_open_channel(unsigned int index)
{
	int prot = PROT_READ | PROT_WRITE, flags = MAP_SHARED | MAP_FIXED | MAP_NORESERVE;

	if (nl_host(mmap, NL_BOARD_AT, NL_CHANNELS_AT, prot, flags, NL_FD_BOARD) < 0 ||
	    nl_host(mmap, NL_CHANNEL_AT, NL_CHANNEL_SIZE, prot, flags, NL_FD_BOARD,
		    NL_CHANNELS_AT + index * NL_CHANNEL_SIZE) < 0)
		nl_host(exit_group, 3);
	own_bell = bell(index);
	if (nl_channel->version != NL_CHANNEL_VERSION)
		nl_die("the kernel speaks version %u of the channel, and the engine version %u",
		       NL_CHANNEL_VERSION, nl_channel->version);
	nl_channel->capabilities = NL_CAPABILITIES;
	nl_channel->ram_at = NL_RAM_AT;
}

void *nl_notes(void)
{
	return (void *)NL_BOARD_AT + NL_NOTES_AT;
}

/* Bells are rung from other CPUs, where the kernel's own atomics do not hold. */
void nl_ring(u32 *word)
{
	if (__atomic_exchange_n(word, NL_BELL_RUNG, __ATOMIC_SEQ_CST) == NL_BELL_ASLEEP)
		nl_host(futex, word, FUTEX_WAKE, 1);
}

/* A guest that gets the CPU a little before its bell should not hand it back. */
static void linger(u32 *word)
{
	unsigned int rounds = LINGER_ROUNDS;

	while (rounds-- && __atomic_load_n(word, __ATOMIC_RELAXED) != NL_BELL_RUNG)
		asm volatile("pause");
}

void nl_await(u32 *word, unsigned int yields)
{
	u32 state;

	while ((state = __atomic_load_n(word, __ATOMIC_ACQUIRE)) != NL_BELL_RUNG) {
		if (yields) {
			yields--;
			nl_host(sched_yield);
			linger(word);
		} else if (state == NL_BELL_ASLEEP ||
			   __atomic_compare_exchange_n(word, &state, NL_BELL_ASLEEP, false,
						       __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
			nl_host(futex, word, FUTEX_WAIT, NL_BELL_ASLEEP);
		}
	}
	__atomic_store_n(word, NL_BELL_QUIET, __ATOMIC_RELAXED);
}

void nl_await_turn(void)
{
	nl_await(own_bell, patience);
	if (unlikely(nl_channel->reloaded)) {
		nl_channel->reloaded = 0;
		nl_reload();
	}
	patience = nl_channel->patience;
	newest = NULL;
	strides = 0;
	begun = true;
}

void nl_end_turn(void)
{
	nl_ring(bell(nl_channel->next_bell));
}

/* For a machine with nothing to do before `due`. True if its turn now takes that in. */
bool nl_stride(u64 due)
{
	if (due >= nl_channel->reach || nl_channel->outbox_end || strides++ == MOST_STRIDES)
		return false;
	nl_channel->horizon = due + min(nl_channel->stride, nl_channel->reach - due);
	return true;
}

/* Stops the machine between two instructions, until it is to run again. */
void nl_park(enum nl_status status, u64 next_due)
{
	CLASS(nl_unmetered, meanwhile)();

	nl_give_back();
	for (;;) {
		nl_publish_busy();
		nl_channel->next_due = next_due;
		nl_channel->status = status;
		nl_leave_for_turn();
		if (nl_channel->task == NL_TASK_RUN)
			break;
		if (nl_channel->task == NL_TASK_SURVEY || nl_channel->task == NL_TASK_GLANCE) {
			nl_fpu_save();
			nl_survey();
			continue;
		}
		nl_check_all_restless();
		nl_flush_out();
		nl_disk_lose_power();
	}
	nl_clock.quiet_until = 0;
}

static void *append(enum nl_kind kind, u16 port, u32 size, u64 time)
{
	struct nl_record *record = outbox + nl_channel->outbox_end;

	*record = (struct nl_record){ .time = time, .size = size, .kind = kind, .port = port };
	nl_channel->outbox_end += record_size(size);
	return record + 1;
}

void *nl_emit(enum nl_kind kind, u16 port, u32 size)
{
	void *payload;

	if (nl_channel->outbox_end >= NL_OUTBOX_FULL && nl_channel->task == NL_TASK_RUN)
		nl_park(NL_STATUS_FULL, nl_clock.now);
	if (nl_channel->outbox_end + record_size(size) > NL_OUTBOX_SIZE - PAGE_SIZE)
		nl_die("the guest has more to say than its outbox holds");
	payload = append(kind, port, size, nl_clock.now);
	newest = payload - sizeof(*newest);
	return payload;
}

/* As nl_emit() for an element of an array, of a multiple of 16 bytes. */
void *nl_emit_more(enum nl_kind kind, u32 size)
{
	if (!newest || newest->kind != kind || newest->size >= SZ_64K)
		return nl_emit(kind, 0, size);
	newest->size += size;
	nl_channel->outbox_end += size;
	return outbox + nl_channel->outbox_end - size;
}

bool nl_is_sampling(void)
{
	return nl_channel->flags & NL_SAMPLING;
}

void nl_note_file_call(u16 call)
{
	if (nl_channel->flags & NL_WATCHING)
		nl_emit(NL_FILE_CALL, call, 0);
}

void nl_note_disk_write(u64 offset, u64 length)
{
	struct nl_span *span;

	if (!(nl_channel->flags & NL_WATCHING))
		return;
	span = nl_emit_more(NL_DISK_WRITTEN, sizeof(*span));
	*span = (struct nl_span){ offset, length };
}

u64 nl_inbox_due(void)
{
	struct nl_record *record = inbox + nl_channel->inbox_at;

	return nl_channel->inbox_at < nl_channel->inbox_end ? record->time : NL_NEVER;
}

void nl_inbox_interrupt(void)
{
	while (nl_inbox_due() <= nl_clock.now) {
		struct nl_record *record = inbox + nl_channel->inbox_at;

		nl_channel->inbox_at += record_size(record->size);
		if (record->kind == NL_FRAME)
			nl_nic_receive(record->port, record + 1, record->size);
		else if (record->kind == NL_MESSAGE)
			nl_control_receive(record + 1, record->size);
		else
			nl_die("the inbox holds a record of kind %u", record->kind);
	}
}

void nl_die(const char *format, ...)
{
	char text[512];
	va_list arguments;
	int size;

	va_start(arguments, format);
	size = vscnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	/* A launch can fail before the engine has handed over the channel. */
	if (!begun)
		nl_await(own_bell, 0);
	memcpy(append(NL_FATAL, 0, size, nl_clock.now), text, size);
	nl_channel->next_due = NL_NEVER;
	nl_channel->status = NL_STATUS_DEAD;
	nl_end_turn();
	for (;;)
		nl_host(pause);
}

static void write_log(struct console *console, const char *text, unsigned int size)
{
	memcpy(nl_emit(NL_LOG, 0, size), text, size);
}

static struct console log_console = {
	.name = "netlapse",
	.write = write_log,
	.flags = CON_PRINTBUFFER | CON_ENABLED,
	.index = -1,
};

static int __init open_log(void)
{
	register_console(&log_console);
	return 0;
}
console_initcall(open_log);
