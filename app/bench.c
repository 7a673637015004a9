#include "bench.h"

#include "commands.h"

static const struct cli_command benchmarks[] = {
	{"write", bench_write, "bandwidth and latency of writes"},
	{"read", bench_read, "bandwidth and latency of reads"},
	{"atomic", bench_atomic, "rate and latency of atomics"},
	{"hop", bench_hop, "one switch worker's rate, beside the machine's limit"},
	{0},
};

int
cmd_bench(int argc, char **argv)
{
	static const struct cli_usage usage = {
		"Measures a pod, and checks the data that it moves.",
		"ualpod bench write -b 256 -e 1M",
	};

	return cli_dispatch(argc, argv, &usage, benchmarks);
}
