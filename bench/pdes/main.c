/* Runs a model, and prints a line of JSON for each run. */
#include <getopt.h>
#include <inttypes.h>
#include <mpi.h>
#include <signal.h>
#include <unistd.h>

#include "netlapse_cosched.h"
#include "pdes.h"

const struct model *model;
struct options options;

static int repeat = 1, limit;

static _Noreturn void usage(const char *problem, const char *word)
{
	fprintf(stderr,
		"pdes: %s%s\n"
		"usage: pdes phold|disease|road sequential|conservative|optimistic [--end T]\n"
		"  [--lookahead T] [--locality PERCENT] [--regions N] [--batch N] [--repeat N]\n"
		"  [--limit SECONDS]\n", problem, word);
	exit(2);
}

static double number(double least, double most)
{
	char *rest;
	double value = strtod(optarg, &rest);

	if (rest == optarg || *rest || !(value >= least && value <= most))
		usage("not a number in range: ", optarg);
	return value;
}

static void parse(int argc, char **argv)
{
	static const struct model *models[] = {&phold, &disease, &road};
	static const struct option flags[] = {
		{"end", 1, 0, 'e'},   {"lookahead", 1, 0, 'a'}, {"locality", 1, 0, 'l'},
		{"regions", 1, 0, 'g'}, {"batch", 1, 0, 'b'},   {"repeat", 1, 0, 'r'},
		{"limit", 1, 0, 't'}, {0},
	};

	if (argc < 3)
		usage("name a model and a method", "");
	for (int i = 0; i < 3; i++)
		if (!strcmp(argv[1], models[i]->name))
			model = models[i];
	if (!model)
		usage("no such model: ", argv[1]);
	options = model->defaults;
	options.batch = 16;
	optind = 3;
	for (int flag; (flag = getopt_long(argc, argv, "+", flags, NULL)) != -1;) {
		switch (flag) {
		case 'e': options.end = number(0, INFINITY); break;
		case 'a': options.lookahead = number(1e-6, 1e6); break;
		case 'l': options.locality = number(0, 100) / 100; break;
		case 'g': options.regions = number(1, 4096); break;
		case 'b': options.batch = number(1, 1e6); break;
		case 'r': repeat = number(1, 1e6); break;
		case 't': limit = number(1, 1e6); break;
		default: usage("bad option", "");
		}
	}
	if (optind < argc)
		usage("unexpected: ", argv[optind]);
}

static void print(struct totals totals, double seconds)
{
	printf("{\"events\": %" PRIu64 ", \"checksum\": \"%016" PRIx64 "\", \"undone\": %" PRIu64
	       ", \"seconds\": %.6f}\n", totals.events, totals.checksum, totals.undone, seconds);
	fflush(stdout);
}

static void give_up(int signal)
{
	static const char line[] = "{\"over\": true}\n";

	(void)signal;
	_exit(write(STDOUT_FILENO, line, sizeof(line) - 1) < 0 ? 1 : 124);
}

int main(int argc, char **argv)
{
	parse(argc, argv);
	if (!strcmp(argv[2], "sequential")) {
		options.regions += !options.regions;
		print(run_sequential(), 0);
		return 0;
	}
	bool optimistic = !strcmp(argv[2], "optimistic");

	if (!optimistic && strcmp(argv[2], "conservative"))
		usage("no such method: ", argv[2]);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (!options.regions)
		options.regions = ranks;
	signal(SIGALRM, give_up);
	for (int i = 0; i < repeat; i++) {
		netlapse_cosched_publish(0);
		MPI_Barrier(MPI_COMM_WORLD);
		alarm(rank ? 0 : limit);
		double start = MPI_Wtime();
		struct totals totals = optimistic ? run_optimistic() : run_conservative();

		MPI_Allreduce(MPI_IN_PLACE, &totals, 3, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
		alarm(0);
		if (!rank)
			print(totals, MPI_Wtime() - start);
	}
	netlapse_cosched_leave();
	MPI_Finalize();
	return 0;
}
