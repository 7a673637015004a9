/* bench write, read and atomic. */
#include "bench.h"
#include "bench/rma.h"
#include "upli/upli.h"

#define WHERE_IT_RUNS \
	"Each even rank sends to the next. With no daemon, runs on a pod of its own.\n" \
	"With one, start the same command on every host; or give --as and --peer,\n" \
	"and the peer's host runs nothing."

static const char *const atomic_names[] = {"fetch_and_add", "cmp_and_swap", NULL};

static int
parse(struct bench *bench, struct ual_rma_config *config, int argc, char **argv,
      const struct cli_usage *usage)
{
	bool duration_given = false;
	int status, atomic = 0;
	const struct cli_option options[] = {
		{"iters", 'n', .number = &config->iterations, .min = 1, .max = UINT32_MAX,
		 .help = "operations for each size and sender"},
		{"duration", 'D', .duration = &config->duration, .given = &duration_given,
		 .min = UAL_MS, .max = 86400 * UAL_SECOND,
		 .help = "or how long to stream each size; default 100ms"},
		{"tx-depth", 't', .number = &config->depth, .min = 1, .max = UALPOD_DEPTH,
		 .help = "operations in flight for each sender; default 2048"},
		{"bidirectional", .flag = &config->bidirectional, .help = "every rank sends"},
		{"as", .number = &config->as, .max = UAL_MAX_ACCELERATORS - 1, .value = "ID",
		 .help = "the only sender, a local accelerator"},
		{"peer", .number = &config->peer, .max = UAL_MAX_ACCELERATORS - 1, .value = "ID",
		 .help = "its target"},
		{"addr", .size = &config->addr, .max = UAL_ADDR_LIMIT - 1, .value = "ADDRESS",
		 .help = "a range that the target has exported; default: open memory"},
		{"span", .size = &config->span, .min = 1,
		 .help = "that range's length; default: the largest size"},
		{config->op == UAL_FLOW_FETCH_ADD ? "atomic-type" : NULL, 'A', .choice = &atomic,
		 .choices = atomic_names, .help = "default fetch_and_add"},
		{0},
	};

	status = bench_parse(bench, argc, argv, usage, options, UAL_RMA_MAX_BYTES);
	if (status != CLI_CONTINUE)
		return status;
	if (config->iterations != 0 && duration_given)
		return cli_usage_error("give -n or -D, not both");
	if (config->span != 0 && config->addr == UAL_NO_ID)
		return cli_usage_error("--span needs --addr");
	if (bench->team.ranks.count != 0 && ual_rma_names_a_pair(config))
		return cli_usage_error("give --ranks, or --as, --peer and --addr, not both");
	if (atomic != 0)
		config->op = UAL_FLOW_CAS;
	config->sweep = bench->sweep;
	config->fit_sweep = !bench->max_given;
	return CLI_CONTINUE;
}

static int
measure(struct bench *bench, struct ual_rma_config *config)
{
	struct ual_error error;
	int result = ual_rma_check(config, &error);

	if (result == 0)
		result = bench_start_pod(bench, ual_rma_window(config, 1), &error);
	config->team = bench->team;
	if (result == 0)
		result = ual_rma_run(config, &bench->report, &error);
	return cli_result(result, &error);
}

static int
run(int argc, char **argv, const struct cli_usage *usage, enum ual_flow_op op, uint64_t max_bytes)
{
	struct bench bench = {
		.sweep = {.min = 8, .max = max_bytes},
		.default_count = 2,
		.report.columns = ual_rma_columns,
	};
	struct ual_rma_config config = {
		.op = op,
		.duration = 100 * UAL_MS,
		.depth = UALPOD_DEPTH,
		.as = UAL_NO_ID,
		.peer = UAL_NO_ID,
		.addr = UAL_NO_ID,
	};
	int status = parse(&bench, &config, argc, argv, usage);

	return bench_finish(&bench, status == CLI_CONTINUE ? measure(&bench, &config) : status);
}

int
bench_write(int argc, char **argv)
{
	static const struct cli_usage usage = {
		"Measures writes, by default of 8 bytes to 1 MiB.\n" WHERE_IT_RUNS,
		"ualpod bench write -s 256 --bidirectional --count 8",
	};

	return run(argc, argv, &usage, UAL_FLOW_WRITE, 1 << 20);
}

int
bench_read(int argc, char **argv)
{
	static const struct cli_usage usage = {
		"Measures reads, by default of 8 bytes to 1 MiB.\n" WHERE_IT_RUNS,
		"ualpod bench read -b 4K -e 1M --as 0 --peer 1 --socket /run/ualpod.sock",
	};

	return run(argc, argv, &usage, UAL_FLOW_READ, 1 << 20);
}

int
bench_atomic(int argc, char **argv)
{
	static const struct cli_usage usage = {
		"Measures the rate and latency of atomics that return the old value, by\n"
		"default of 8 bytes. A larger size is a vector of 8-byte elements.\n" WHERE_IT_RUNS,
		"ualpod bench atomic -A cmp_and_swap -n 10000",
	};

	return run(argc, argv, &usage, UAL_FLOW_FETCH_ADD, 8);
}
