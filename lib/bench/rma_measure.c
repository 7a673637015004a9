#include "bench/rma_internal.h"

#include <errno.h>
#include <stdlib.h>

#include "bench/stats.h"
#include "bench/wire.h"
#include "util/clock.h"

#define WARM_UPS 3
#define MIN_SAMPLES 10
#define MAX_SAMPLES 1000000
#define PEAK_INTERVAL (10 * UAL_MS)
#define PEAK_MIN_ROUNDS \
	4 /* Of all slots in an interval, so that a burst is not taken for a rate. */

/* clang-format off */
const struct ual_column ual_rma_columns[] = {
	{"bytes",         "bytes",      NULL,       9,  0},
	{"iterations",    "iterations", NULL,       10, 0},
	{"peak_gbps",     "BW peak",    "[Gb/s]",   8,  3},
	{"gbps",          "BW avg",     "[Gb/s]",   8,  3},
	{"mpps",          "MsgRate",    "[Mpps]",   8,  4},
	{"min_us",        "t_min",      "[us]",     8,  1},
	{"time_us",       "t_typical",  "[us]",     9,  1},
	{"mean_us",       "t_avg",      "[us]",     8,  1},
	{"stdev_us",      "t_stdev",    "[us]",     7,  1},
	{"p99_us",        "99%",        "[us]",     8,  1},
	{"p999_us",       "99.9%",      "[us]",     8,  1},
	{"max_us",        "t_max",      "[us]",     8,  1},
	{"wire_bytes",    "wire",       "[B/op]",   10, 0},
	{"tl_efficiency", "TL eff",     NULL,       6,  3},
	{"wrong",         "wrong",      NULL,       5,  0},
	{0},
};
/* clang-format on */

/* One process's share of a row. It holds only doubles, which are added up over the processes. */
struct tally {
	struct ual_stats latency; /* These three come from rank 0 alone. */
	double samples;
	double depth;
	double operations;
	double rate; /* Operations a second. */
	double peak_rate;
	double wrong;
	struct ual_wire wire;
};

struct stream {
	struct ual_flow *flows;
	uint64_t deadline;
	uint64_t completed;
	uint64_t slots;
	uint64_t interval_start;
	uint64_t interval_completed;
	double peak_rate;
};

static double
per_second(uint64_t count, uint64_t ns)
{
	return (double)count * (double)UAL_SECOND / (double)ual_max(ns, 1);
}

static int
barrier(struct ual_rma *rma, struct ual_error *error)
{
	return ual_meeting_sum(rma->meeting, NULL, 0, error);
}

static int
measure_latency(const struct ual_rma_config *config, struct ual_flow *flow, struct tally *tally,
		struct ual_error *error)
{
	bool timed = config->iterations == 0;
	size_t limit = timed ? MAX_SAMPLES : ual_min(config->iterations, MAX_SAMPLES), count = 0;
	uint64_t *samples = calloc(limit, sizeof(*samples));
	uint64_t deadline = timed ? ual_clock_now() + config->duration / 2 : UAL_NEVER;
	int result = 0;

	if (samples == NULL)
		return ual_error_set(error, -ENOMEM, "out of memory");
	for (int i = 0; i < WARM_UPS && result == 0; i++)
		result = ual_flow_once(flow, &samples[0], error);
	while (result == 0 && count < limit && (count < MIN_SAMPLES || ual_clock_now() < deadline))
		result = ual_flow_once(flow, &samples[count++], error);
	tally->latency = ual_stats_of(samples, count);
	tally->samples = (double)count;
	tally->depth = flow->slots;
	free(samples);
	return result;
}

static void
note_peak(struct stream *stream, uint64_t now)
{
	uint64_t count = stream->completed - stream->interval_completed;
	double rate;

	if (now - stream->interval_start < PEAK_INTERVAL || count < PEAK_MIN_ROUNDS * stream->slots)
		return;
	rate = per_second(count, now - stream->interval_start);
	if (rate > stream->peak_rate)
		stream->peak_rate = rate;
	stream->interval_start = now;
	stream->interval_completed = stream->completed;
}

static int
step_stream(void *arg, unsigned int index, struct ual_error *error)
{
	struct stream *stream = arg;
	struct ual_flow *flow = &stream->flows[index];
	uint64_t now;
	int count;

	if (flow->dev == NULL)
		return UAL_STEP_FINISHED;
	count = ual_flow_poll(flow, error);
	if (count <= 0)
		return count < 0 ? count : UAL_STEP_WAITING;
	now = ual_clock_now();
	stream->completed += count;
	note_peak(stream, now);
	if (now >= stream->deadline)
		flow->limit = flow->posted;
	return flow->completed == flow->posted ? UAL_STEP_FINISHED : UAL_STEP_PROGRESS;
}

static int
run_stream(struct ual_rma *rma, struct tally *tally, struct ual_error *error)
{
	uint64_t iterations = rma->config.iterations, start = ual_clock_now();
	struct stream stream = {
		.flows = rma->flows,
		.deadline = iterations == 0 ? start + rma->config.duration : UAL_NEVER,
		.interval_start = start,
	};
	int result = 0;

	for (unsigned int i = 0; i < rma->team.local_count && result == 0; i++) {
		struct ual_flow *flow = &rma->flows[i];

		if (flow->dev != NULL)
			result = ual_flow_start(flow, iterations == 0 ? UINT64_MAX : iterations,
						error);
		stream.slots += flow->slots;
	}
	if (result == 0)
		result = ual_team_drive(&rma->team, step_stream, &stream, error);
	tally->operations = (double)stream.completed;
	tally->rate = per_second(stream.completed, ual_clock_now() - start);
	tally->peak_rate = stream.peak_rate > tally->rate ? stream.peak_rate : tally->rate;
	return result;
}

/* The barriers keep all other traffic out of what is counted, and all of the stream's in. */
static int
measure_bandwidth(struct ual_rma *rma, struct tally *tally, struct ual_error *error)
{
	int absent = rma->one_sided && rma->pair[0] != rma->pair[1] ? rma->pair[1] : -1;
	struct ual_wire before = {0};
	int result = barrier(rma, error);

	if (result == 0)
		result = ual_wire_read(&rma->team, absent, &before, error);
	if (result == 0)
		result = barrier(rma, error);
	if (result == 0)
		result = run_stream(rma, tally, error);
	if (result == 0)
		result = barrier(rma, error);
	if (result == 0)
		result = ual_wire_read(&rma->team, absent, &tally->wire, error);
	ual_wire_subtract(&tally->wire, &before);
	return result == 0 ? barrier(rma, error) : result;
}

static json_t *
make_row(uint64_t bytes, const struct tally *tally)
{
	const struct ual_stats *latency = &tally->latency;
	double gigabits = (double)bytes * 8 / 1e9;

	/* clang-format off */
	return json_pack("{sI sI sI sf sf sf sI sf sf sf sf sf sf sf sf sf sI}",
		"bytes", (json_int_t)bytes,
		"iterations", (json_int_t)tally->operations,
		"depth", (json_int_t)tally->depth,
		"gbps", tally->rate * gigabits,
		"peak_gbps", tally->peak_rate * gigabits,
		"mpps", tally->rate / 1e6,
		"samples", (json_int_t)tally->samples,
		"time_us", latency->median,
		"p99_us", latency->p99,
		"p999_us", latency->p999,
		"min_us", latency->min,
		"max_us", latency->max,
		"mean_us", latency->mean,
		"stdev_us", latency->stdev,
		"wire_bytes", tally->wire.bytes / tally->operations,
		"tl_efficiency", ual_wire_tl_efficiency(&tally->wire),
		"wrong", (json_int_t)tally->wrong);
	/* clang-format on */
}

int
ual_rma_measure(struct ual_rma *rma, uint64_t bytes, json_t **row, struct ual_error *error)
{
	union {
		struct tally tally;
		double values[sizeof(struct tally) / sizeof(double)];
	} sum = {0};
	int result = 0;

	_Static_assert(UAL_DIM(sum.values) <= UAL_MEETING_VALUES, "a tally fits in one message");
	for (unsigned int i = 0; i < rma->team.local_count && result == 0; i++)
		if (rma->flows[i].dev != NULL)
			result = ual_flow_prepare(&rma->flows[i], bytes, error);
	if (result == 0)
		result = barrier(rma, error);
	if (result == 0 && rma->team.local[0].rank == 0)
		result = measure_latency(&rma->config, &rma->flows[0], &sum.tally, error);
	if (result == 0)
		result = measure_bandwidth(rma, &sum.tally, error);
	for (unsigned int i = 0; i < rma->team.local_count && result == 0; i++) {
		if (rma->flows[i].dev != NULL)
			result = ual_flow_verify(&rma->flows[i], error);
		sum.tally.wrong += (double)rma->flows[i].wrong;
	}
	if (result == 0)
		result = ual_meeting_sum(rma->meeting, sum.values, UAL_DIM(sum.values), error);
	if (result == 0)
		*row = make_row(bytes, &sum.tally);
	return result;
}
