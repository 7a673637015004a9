/*
 * The switch runs in one engine and the far ends of its ports in another, on one thread. They take
 * turns, a burst of frames each, and only the switch's turns are timed. Slices of that alternate
 * with slices of the limit, since a machine's speed drifts.
 */
#include "bench/hop.h"

#include <errno.h>
#include <stdlib.h>

#include "bench/environment.h"
#include "bench/hop_limit.h"
#include "bench/hop_load.h"
#include "dl/flit.h"
#include "switch/switch.h"
#include "upli/upli.h"

#define SLICES 15

/* The engines' clock is virtual, so that a pause of this process cannot look like lost frames. */
#define TURN_TIME (2 * UAL_US)
#define PATIENCE_TURNS 1000000

static const struct ual_hop_pattern patterns[] = {
	{"write256", UAL_CMD_WRITE_FULL, 256},
	{"read256", UAL_CMD_READ, 256},
	{"write64", UAL_CMD_WRITE_FULL, 64},
	{"atomic8", UAL_CMD_ATOMIC_R, 8},
};

const char *const ual_hop_pattern_names[] = {"write256", "read256", "write64", "atomic8", NULL};

const struct ual_column ual_hop_columns[] = {
	{"pattern", "pattern", NULL, -9, 0},
	{"ports", "ports", NULL, 6, 0},
	{"gbps", "payload", "Gb/s", 9, 2},
	{"limit_gbps", "limit", "Gb/s", 9, 2},
	{"ratio", "ratio", NULL, 7, 3},
	{"mops", "rate", "Mops/s", 9, 2},
	{"ns_per_flit", "per flit", "ns", 9, 1},
	{"flits_per_frame", "flits", "/frame", 7, 1},
	{"tl_efficiency", "TL eff.", NULL, 8, 4},
	{"wrong", "wrong", NULL, 6, 0},
	{0},
};

/* One engine, and the frames that it last sent. */
struct side {
	struct ual_engine *engine;
	struct ual_iface *iface;
	unsigned int count;
	unsigned int offset; /* Puts the flits on cache lines. */
	size_t length[UAL_MAX_BURST];
	uint8_t frame[UAL_MAX_BURST][UAL_MAX_FRAME / 128 * 128 + 192] ual_cache_aligned;
};

struct rig {
	struct ual_hop_load load;
	uint64_t now;
	struct side sw;
	struct side ends;
};

static int
side_init(struct side *side, const struct ual_hop_config *config, uint8_t number)
{
	const struct ual_engine_config engine = {
		.max_links = config->ports,
		.link_timeout = 10 * UAL_SECOND,
		.transaction_timeout = 10 * UAL_SECOND,
		.seed = number,
	};
	const struct ual_iface_config iface = {
		.mac = {2, 0, 0, 0, 0, number},
		.ethertype = UAL_DEFAULT_ETHERTYPE,
		.mtu = config->mtu,
	};

	side->engine = ual_engine_create(&engine);
	side->iface = side->engine == NULL ? NULL : ual_iface_create(side->engine, &iface);
	if (side->iface == NULL)
		return -ENOMEM;
	side->offset = -ual_iface_header_bytes(side->iface) % UAL_CACHE_LINE;
	return 0;
}

static int
rig_init(struct rig *rig, const struct ual_hop_config *config)
{
	struct ual_switch *sw;

	if (side_init(&rig->sw, config, 1) < 0 || side_init(&rig->ends, config, 2) < 0)
		return -ENOMEM;
	sw = ual_switch_create(rig->sw.engine, 0);
	for (unsigned int id = 0; id < config->ports; id++) {
		if (sw == NULL ||
		    ual_switch_add_port(sw, id,
					&(struct ual_link_config){.iface = rig->sw.iface}) == NULL)
			return -ENOMEM;
		for (unsigned int dst = 0; dst < config->ports; dst++)
			ual_switch_set_route(sw, id, dst, (struct ual_route){.egress = dst});
	}
	return ual_hop_load_add(&rig->load, rig->ends.engine, rig->ends.iface);
}

/* What a worker does in one turn, less the driver. Not inlined, so that profilers can name it. */
static __attribute__((noinline)) void
take_turn(struct side *side, const struct side *other, uint64_t now)
{
	ual_engine_set_time(side->engine, now);
	for (unsigned int i = 0; i < other->count; i++)
		ual_iface_rx(side->iface, other->frame[i] + other->offset, other->length[i]);
	ual_engine_poll(side->engine);
	for (side->count = 0; side->count < ual_iface_burst(side->iface); side->count++) {
		side->length[side->count] =
			ual_iface_tx(side->iface, side->frame[side->count] + side->offset);
		if (side->length[side->count] == 0)
			break;
	}
}

/* Returns the switch's time. */
static uint64_t
exchange(struct rig *rig)
{
	uint64_t start;

	rig->now += TURN_TIME;
	take_turn(&rig->ends, &rig->sw, rig->now);
	start = ual_thread_time();
	take_turn(&rig->sw, &rig->ends, rig->now);
	return ual_thread_time() - start;
}

/* Adds up the switch's link counters. Returns how many of its links are up. */
static unsigned int
survey(const struct rig *rig, uint64_t *counters)
{
	unsigned int up = 0;

	memset(counters, 0, UAL_LINK_COUNTER_COUNT * sizeof(*counters));
	for (unsigned int i = 0; i < rig->load.ports; i++) {
		struct ual_link_status status;

		ual_link_status(ual_engine_link(rig->sw.engine, i), &status);
		up += status.up;
		for (unsigned int counter = 0; counter < UAL_LINK_COUNTER_COUNT; counter++)
			counters[counter] += status.counters[counter];
	}
	return up;
}

static bool
bring_up(struct rig *rig)
{
	uint64_t counters[UAL_LINK_COUNTER_COUNT];

	for (unsigned int turn = 1; turn < PATIENCE_TURNS; turn++) {
		exchange(rig);
		if (turn % 100 == 0 && survey(rig, counters) == rig->load.ports)
			return true;
	}
	return false;
}

/* Whatever is never answered counts as wrong. */
static void
drain(struct rig *rig)
{
	struct ual_hop_tally *tally = &rig->load.tally;

	rig->load.running = false;
	for (unsigned int turn = 0; turn < PATIENCE_TURNS && tally->completed < tally->sent; turn++)
		exchange(rig);
	tally->wrong += (tally->sent - tally->completed) + (tally->served != tally->sent);
}

/* Returns operations a nanosecond. */
static double
run_slice(struct rig *rig, uint64_t duration)
{
	const struct ual_hop_tally *tally = &rig->load.tally;
	uint64_t before = tally->served + tally->completed, spent = 0;

	while (spent < duration)
		spent += exchange(rig);
	return (double)(tally->served + tally->completed - before) / 2 / (double)spent;
}

static int
compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static double
median(double *values)
{
	qsort(values, SLICES, sizeof(*values), compare_doubles);
	return values[SLICES / 2];
}

static json_t *
measure(struct rig *rig, struct ual_hop_limit *limit, uint64_t slice)
{
	const struct ual_hop_pattern *pattern = rig->load.pattern;
	uint64_t before[UAL_LINK_COUNTER_COUNT], after[UAL_LINK_COUNTER_COUNT], done;
	double rates[SLICES], limits[SLICES], sent[UAL_LINK_COUNTER_COUNT];
	double rate, gbps, limit_gbps, ops;

	ual_hop_load_start(&rig->load, rig->ends.engine);
	run_slice(rig, slice);
	survey(rig, before);
	done = rig->load.tally.completed;
	for (unsigned int i = 0; i < SLICES; i++) {
		rates[i] = run_slice(rig, slice);
		limits[i] = ual_hop_limit_measure(limit, slice / 2);
		rig->load.tally.wrong += limits[i] == 0;
	}
	survey(rig, after);
	ops = (double)ual_max(rig->load.tally.completed - done, 1);
	for (unsigned int i = 0; i < UAL_LINK_COUNTER_COUNT; i++)
		sent[i] = (double)ual_max(after[i] - before[i], 1);
	drain(rig);

	rate = median(rates);
	gbps = rate * pattern->bytes * 8;
	limit_gbps = median(limits);
	return json_pack("{ss si si sf sf sf sf sf sf sf sf sI}", "pattern", pattern->name, "ports",
			 rig->load.ports, "bytes", pattern->bytes, "gbps", gbps, "limit_gbps",
			 limit_gbps, "ratio", limit_gbps > 0 ? gbps / limit_gbps : 0, "mops",
			 rate * 1000, "ns_per_flit",
			 rate > 0 ? ops / rate / sent[UAL_C_TX_FLITS] : 0, "flits_per_frame",
			 sent[UAL_C_TX_FLITS] / sent[UAL_C_TX_FRAMES], "tl_efficiency",
			 sent[UAL_C_TX_BEATS] / sent[UAL_C_TX_TL_FLITS], "wire_bytes",
			 (sent[UAL_C_TX_BYTES] + sent[UAL_C_RX_BYTES]) / ops, "wrong",
			 (json_int_t)rig->load.tally.wrong);
}

static int
run_pattern(const struct ual_hop_config *config, const struct ual_hop_pattern *pattern,
	    struct ual_hop_limit *limit, struct ual_report *report)
{
	struct rig *rig = aligned_alloc(UAL_CACHE_LINE, sizeof(*rig));
	int result;

	if (rig == NULL)
		return -ENOMEM;
	memset(rig, 0, sizeof(*rig));
	rig->load = (struct ual_hop_load){.pattern = pattern, .ports = config->ports};
	result = rig_init(rig, config);
	if (result == 0 && !bring_up(rig))
		result = -ETIMEDOUT;
	if (result == 0)
		result = ual_report_add(report, measure(rig, limit, config->duration / SLICES));
	ual_engine_destroy(rig->sw.engine);
	ual_engine_destroy(rig->ends.engine);
	free(rig);
	return result;
}

int
ual_hop_run(const struct ual_hop_config *config, struct ual_report *report, struct ual_error *error)
{
	struct ual_hop_limit *limit = ual_hop_limit_create();
	json_t *environment = ual_bench_environment();
	int result;

	json_object_set_new(environment, "settings",
			    json_pack("{sI sI}", "ports", (json_int_t)config->ports, "mtu",
				      (json_int_t)config->mtu));
	result = ual_report_begin(report, environment);
	if (limit == NULL)
		result = -ENOMEM;
	for (int i = 0; i < (int)UAL_DIM(patterns) && result == 0; i++)
		if (config->pattern < 0 || config->pattern == i)
			result = run_pattern(config, &patterns[i], limit, report);
	free(limit);
	if (result == -ETIMEDOUT)
		return ual_error_set(error, result, "the switch's links did not come up");
	return result < 0 ? ual_error_set(error, result, "out of memory") : 0;
}
