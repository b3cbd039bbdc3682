/* Multiplies matrices with the threaded OpenBLAS, whose threads wait for each other on plain flags. */
#include "bench.h"

#include <dlfcn.h>

enum { ROW_MAJOR = 101, AS_IT_IS = 111 };

int main(int argc, char **argv)
{
	void *library = dlopen("libopenblas.so.0", RTLD_NOW);

	if (argc != 3 || !library)
		errx(2, "%s", library ? "usage: multiply ORDER ROUNDS" : dlerror());

	void (*dgemm)(int, int, int, int, int, int, double, double *, int, double *, int, double,
		      double *, int) = dlsym(library, "cblas_dgemm");
	int (*threads)(void) = dlsym(library, "openblas_get_num_threads");
	int order = number(argv[1]), cells = order * order;
	double *ones = calloc(cells, sizeof(double)), *sum = calloc(cells, sizeof(double));
	uint64_t rounds = number(argv[2]), right = 0;

	for (int i = 0; i < cells; i++)
		ones[i] = 1;
	for (uint64_t round = 0; round < rounds; round++)
		dgemm(ROW_MAJOR, AS_IT_IS, AS_IT_IS, order, order, order, 1, ones, order, ones, order, 1,
		      sum, order);
	for (int i = 0; i < cells; i++)
		right += sum[i] == (double)order * rounds;
	report("right", right);
	report("threaded", threads() > 1);
	return finish();
}
