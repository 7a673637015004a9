/*
 * One rank of an all-reduce over the whole virtual pod. Start it once for each accelerator:
 *
 *	cc allreduce.c $(pkg-config --cflags --libs ualpod) -o allreduce
 *	./allreduce ACCELERATOR [ALGORITHM [ROUNDS]]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ualpod_coll.h>

#define COUNT 250000

static float values[COUNT];

static int
failed(const char *why)
{
	fprintf(stderr, "allreduce: %s\n", why);
	return 1;
}

static enum ualpod_algorithm
algorithm_named(const char *name)
{
	enum ualpod_algorithm algorithm = UALPOD_ALGORITHM_AUTO;

	while (ualpod_algorithm_name(algorithm) != NULL &&
	       strcmp(ualpod_algorithm_name(algorithm), name) != 0)
		algorithm++;
	return algorithm;
}

/* Rank r gives (r + 1) * x, so the sum is x times a triangular number. */
static int
sum(struct ualpod *dev, struct ualpod_comm *comm, unsigned long round)
{
	unsigned long rank = ualpod_comm_rank(comm), size = ualpod_comm_size(comm);
	unsigned long triangle = size * (size + 1) / 2;

	for (unsigned long i = 0; i < COUNT; i++)
		values[i] = (float)((rank + 1) * ((i + round) % 31));
	if (ualpod_all_reduce(comm, values, values, COUNT, UALPOD_FP32, UALPOD_SUM, UALPOD_QUIET,
			      NULL) < 0)
		return failed(ualpod_last_error());
	if (ualpod_flush(dev, UALPOD_FOREVER) < 0)
		return failed(ualpod_comm_error(comm));
	for (unsigned long i = 0; i < COUNT; i++)
		if (values[i] != (float)(triangle * ((i + round) % 31)))
			return failed("the sum is wrong");
	return 0;
}

static int
run(struct ualpod *dev, const char *algorithm, unsigned long rounds)
{
	struct ualpod_comm_options options = {.algorithm = algorithm_named(algorithm)};
	struct ualpod_comm *comm;

	if (ualpod_wait_links(dev, 10000) < 0 ||
	    ualpod_comm_create(dev, NULL, 0, &options, &comm) < 0)
		return failed(ualpod_last_error());
	if (ualpod_comm_fallback(comm) != NULL)
		fprintf(stderr, "allreduce: not using the switch: %s\n",
			ualpod_comm_fallback(comm));
	for (unsigned long round = 0; round < rounds; round++)
		if (sum(dev, comm, round) != 0)
			return 1;
	printf("rank %u of %u has the right sum, by %s\n", ualpod_comm_rank(comm),
	       ualpod_comm_size(comm), ualpod_algorithm_name(ualpod_comm_algorithm(comm)));
	return 0;
}

int
main(int argc, char **argv)
{
	struct ualpod *dev;
	int status;

	if (argc < 2 || argc > 4) {
		fputs("usage: allreduce ACCELERATOR [auto|switch|mesh|ring [ROUNDS]]\n", stderr);
		return 2;
	}
	if (ualpod_attach(NULL, strtoul(argv[1], NULL, 10), &dev) < 0)
		return failed(ualpod_last_error());
	status = run(dev, argc > 2 ? argv[2] : "auto", argc > 3 ? strtoul(argv[3], NULL, 10) : 1);
	ualpod_detach(dev);
	return status;
}
