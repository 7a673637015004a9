/* How much went to the switch, and how much to MPI and why. */
#include <inttypes.h>
#include <stdio.h>

#include "mpi/preload.h"

struct tally {
	uint64_t calls;
	uint64_t bytes;
};

static struct tally tallies[UAL_MPI_KINDS][UAL_MPI_WAYS];

static const char *const reasons[UAL_MPI_WAYS] = {
	[UAL_MPI_TYPE] = "a datatype that the switch lacks",
	[UAL_MPI_OP] = "an operation that the switch lacks",
	[UAL_MPI_TRIVIAL] = "no data",
	[UAL_MPI_COMM] = "a communicator of one rank, two groups or two programs",
	[UAL_MPI_NO_GROUP] = "no group in the switch",
	[UAL_MPI_INVALID] = "an invalid argument",
};

const char *
ual_mpi_kind_name(enum ual_mpi_kind kind)
{
	static const char *const names[UAL_MPI_KINDS] = {
		[UAL_MPI_ALLREDUCE] = "MPI_Allreduce",
		[UAL_MPI_REDUCE] = "MPI_Reduce",
		[UAL_MPI_BCAST] = "MPI_Bcast",
		[UAL_MPI_REDUCE_SCATTER_BLOCK] = "MPI_Reduce_scatter_block",
		[UAL_MPI_ALLGATHER] = "MPI_Allgather",
		[UAL_MPI_BARRIER] = "MPI_Barrier",
	};

	return names[kind];
}

void
ual_mpi_count(enum ual_mpi_kind kind, enum ual_mpi_way way, size_t bytes)
{
	if (!ual_mpi.reports)
		return;
	__atomic_fetch_add(&tallies[kind][way].calls, 1, __ATOMIC_RELAXED);
	__atomic_fetch_add(&tallies[kind][way].bytes, bytes, __ATOMIC_RELAXED);
}

static void
print_kind(enum ual_mpi_kind kind)
{
	const struct tally *taken = &tallies[kind][UAL_MPI_SWITCH];
	struct tally left = {0};

	for (int way = UAL_MPI_SWITCH + 1; way < UAL_MPI_WAYS; way++) {
		left.calls += tallies[kind][way].calls;
		left.bytes += tallies[kind][way].bytes;
	}
	fprintf(stderr,
		"ualpod-mpi: %-24s %12" PRIu64 " %14" PRIu64 " %12" PRIu64 " %14" PRIu64 "\n",
		ual_mpi_kind_name(kind), taken->calls, taken->bytes, left.calls, left.bytes);
}

static void
print_reason(enum ual_mpi_way way)
{
	uint64_t calls = 0;

	for (int kind = 0; kind < UAL_MPI_KINDS; kind++)
		calls += tallies[kind][way].calls;
	if (calls != 0)
		fprintf(stderr, "ualpod-mpi: %" PRIu64 " calls went to MPI for %s\n", calls,
			reasons[way]);
}

void
ual_mpi_report(void)
{
	const int words = 2 * UAL_MPI_KINDS * UAL_MPI_WAYS;

	if (ual_mpi.rank != 0) {
		PMPI_Reduce(tallies, NULL, words, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
		return;
	}
	PMPI_Reduce(MPI_IN_PLACE, tallies, words, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
	fprintf(stderr, "ualpod-mpi: %-24s %12s %14s %12s %14s\n", "sum of all ranks",
		"switch calls", "switch bytes", "MPI calls", "MPI bytes");
	for (int kind = 0; kind < UAL_MPI_KINDS; kind++)
		print_kind(kind);
	for (int way = UAL_MPI_SWITCH + 1; way < UAL_MPI_WAYS; way++)
		print_reason(way);
}
