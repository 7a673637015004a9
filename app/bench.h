/* The benchmarks, and what those that run on a pod share. */
#pragma once

#include "bench/report.h"
#include "bench/sweep.h"
#include "bench/team.h"
#include "cli.h"

struct ual_private_pod;

int bench_write(int argc, char **argv);
int bench_read(int argc, char **argv);
int bench_atomic(int argc, char **argv);
int bench_collective(int argc, char **argv); /**< The one that argv[0] names. */
int bench_moe(int argc, char **argv);
int bench_mixed(int argc, char **argv);
int bench_hop(int argc, char **argv);

struct bench {
	/* The caller sets the defaults and the report's columns, and zeroes the rest. */
	struct ual_sweep sweep;
	unsigned int default_count;
	struct ual_report report;

	bool max_given; /**< The user chose the largest size. */
	struct ual_team_config team;

	/* Of the benchmark's own pod, which it has when `team.socket` is not given. */
	uint64_t count;
	uint64_t planes;
	struct ual_ids cores;
	struct ual_private_pod *pod;
};

/**
 * Like cli_parse(), with the options for sizes, the pod and the output added to the table.
 * A `size_limit` of 0 leaves out those for sizes.
 * Whatever it returns, pass the benchmark's status through bench_finish().
 */
int bench_parse(struct bench *bench, int argc, char **argv, const struct cli_usage *usage,
		const struct cli_option *options, uint64_t size_limit);

/** Unless there is a daemon, starts a pod where each rank can allocate `room`. Returns an errno. */
int bench_start_pod(struct bench *bench, uint64_t room, struct ual_error *error);

/** Ends the report and any pod. Returns `status`, or CLI_FAILED if data was wrong. */
int bench_finish(struct bench *bench, int status);
