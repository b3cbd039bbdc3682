/* Messages between ranks, in parcels that keep their order, and the reductions that count them. */
#include <mpi.h>

#include "pdes.h"

/* Below the size that Open MPI sends without a handshake. */
#define PARCEL 64

struct parcel {
	struct parcel *next;
	MPI_Request request;
	int length;
	struct message messages[PARCEL];
};

int colour;
int64_t *sent[2], received[2];
double least_sent;

static void (*deliver)(const struct event *event);
static struct parcel **filling, *oldest, *newest, *spare, inbox;
static MPI_Datatype tally_type;
static MPI_Op tally_op;
static MPI_Request reduction;

static size_t tally_size(void)
{
	return sizeof(struct tally) + ranks * sizeof(int64_t);
}

static void combine(void *from, void *into, int *count, MPI_Datatype *type)
{
	const struct tally *a = from;
	struct tally *b = into;

	(void)count, (void)type;
	b->least = fmin(a->least, b->least);
	for (int i = 0; i < ranks; i++)
		b->counts[i] += a->counts[i];
}

static void expect(void)
{
	MPI_Irecv(inbox.messages, sizeof(inbox.messages), MPI_BYTE, MPI_ANY_SOURCE, 0,
		  MPI_COMM_WORLD, &inbox.request);
}

void open_post(void (*to)(const struct event *event))
{
	deliver = to;
	colour = 0;
	least_sent = INFINITY;
	for (int i = 0; i < 2; i++) {
		sent[i] = allocate(ranks, sizeof(int64_t));
		received[i] = 0;
	}
	filling = allocate(ranks, sizeof(*filling));
	MPI_Type_contiguous(tally_size(), MPI_BYTE, &tally_type);
	MPI_Type_commit(&tally_type);
	MPI_Op_create(combine, true, &tally_op);
	expect();
}

static void recycle_oldest(void)
{
	struct parcel *parcel = oldest;

	oldest = parcel->next;
	parcel->next = spare;
	spare = parcel;
}

/* Testing a send that is under way polls, so sends are tested only when parcels run out. */
static struct parcel *new_parcel(void)
{
	for (int done = !spare; done && oldest;) {
		MPI_Test(&oldest->request, &done, MPI_STATUS_IGNORE);
		if (done)
			recycle_oldest();
	}
	if (!spare) {
		spare = allocate(16, sizeof(*spare));
		for (int i = 0; i < 15; i++)
			spare[i].next = &spare[i + 1];
	}
	struct parcel *parcel = spare;

	spare = parcel->next;
	parcel->next = NULL;
	parcel->length = 0;
	return parcel;
}

static void dispatch(int to)
{
	struct parcel *parcel = filling[to];

	filling[to] = NULL;
	MPI_Isend(parcel->messages, parcel->length * sizeof(struct message), MPI_BYTE, to, 0,
		  MPI_COMM_WORLD, &parcel->request);
	*(oldest ? &newest->next : &oldest) = parcel;
	newest = parcel;
}

void post(const struct event *event)
{
	int to = owner(event->lp);

	sent[colour][to]++;
	least_sent = fmin(least_sent, event->time);
	if (!filling[to])
		filling[to] = new_parcel();
	filling[to]->messages[filling[to]->length++] = (struct message){*event, colour};
	if (filling[to]->length == PARCEL)
		dispatch(to);
}

void flush(void)
{
	for (int to = 0; to < ranks; to++)
		if (filling[to])
			dispatch(to);
}

/* Delivers one parcel, if one has come. */
bool receive(void)
{
	MPI_Status status;
	int done, bytes;

	MPI_Test(&inbox.request, &done, &status);
	if (!done)
		return false;
	MPI_Get_count(&status, MPI_BYTE, &bytes);
	for (size_t i = 0; i < bytes / sizeof(struct message); i++) {
		received[inbox.messages[i].colour]++;
		deliver(&inbox.messages[i].event);
	}
	expect();
	return true;
}

struct tally *new_tally(void)
{
	return allocate(1, tally_size());
}

void reduce(struct tally *tally)
{
	MPI_Allreduce(MPI_IN_PLACE, tally, 1, tally_type, tally_op, MPI_COMM_WORLD);
}

void begin_reduction(struct tally *tally)
{
	MPI_Iallreduce(MPI_IN_PLACE, tally, 1, tally_type, tally_op, MPI_COMM_WORLD, &reduction);
}

bool reduction_ended(void)
{
	int done;

	MPI_Test(&reduction, &done, MPI_STATUS_IGNORE);
	return done;
}

void close_post(void)
{
	for (; oldest; recycle_oldest())
		MPI_Wait(&oldest->request, MPI_STATUS_IGNORE);
	MPI_Cancel(&inbox.request);
	MPI_Wait(&inbox.request, MPI_STATUS_IGNORE);
	MPI_Op_free(&tally_op);
	MPI_Type_free(&tally_type);
	free(filling);
	free(sent[0]);
	free(sent[1]);
}
