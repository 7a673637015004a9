/* Goodput, efficiency and fairness, all in virtual time. `--verbose` shows the figures. */
#include "sim/check.h"

TestSuite(rates, .timeout = 240);

/* In Gb/s, each accelerator writing to the next. */
static double
goodput(struct sim_config config, uint64_t duration)
{
	struct sim *sim = sim_start(&config);
	unsigned int count = sim->config.accelerators;
	struct sim_stream *streams[count];
	uint64_t bytes = 0;

	for (unsigned int id = 0; id < count; id++)
		streams[id] = sim_stream_start(&sim->accel[id],
					       sim_put((id + 1) % count, 0, 0, UAL_PAGE), 128);
	sim_run(sim, duration);
	for (unsigned int id = 0; id < count; id++) {
		bytes += streams[id]->bytes;
		streams[id]->stopping = true;
	}
	for (unsigned int id = 0; id < count; id++)
		CHECK_EQ(sim_stream_finish(streams[id]), 0);
	finish(sim);
	return 8.0 * (double)bytes / (double)duration;
}

Test(rates, light_loss_costs_little_goodput)
{
	static const struct sim_config pods[] = {
		{.accelerators = 8, .mtu = 9000},
		{.accelerators = 8, .mtu = 1500},
		{.accelerators = 2, .mtu = 9000},
		{.accelerators = 2, .mtu = 1500},
	};

	for (unsigned int i = 0; i < (SANITIZED ? 1 : UAL_DIM(pods)); i++) {
		struct sim_config config = pods[i];
		double lossless = goodput(config, SCALED(10 * UAL_MS) + 2 * UAL_MS), lossy;

		config.out.loss = 0.001;
		lossy = goodput(config, SCALED(10 * UAL_MS) + 2 * UAL_MS);
		cr_log_info("%u accelerators, MTU %u: %.1f Gb/s, and %.1f%% of that at 0.1%% loss",
			    config.accelerators, config.mtu, lossless, 100 * lossy / lossless);
		/* All of it passes the switch's one 100 Gb/s port. */
		cr_expect_gt(lossless, 70);
		cr_expect_geq(lossy, 0.8 * lossless);
	}
}

/* Puts of `bytes`, which travel as 256-byte writes. A beat and a TL flit are both 64 bytes. */
static void
check_efficiency(struct sim_config config, unsigned int switch_mbps, unsigned int bytes)
{
	struct sim *sim = sim_start(&config);
	struct sim_stream *streams[2];
	struct ual_link *links[4];
	unsigned int count = 0;

	if (!config.direct) {
		sim->plane[0].host->station.in.path.mbps = switch_mbps;
		sim->plane[0].host->station.out.path.mbps = switch_mbps;
	}
	for (unsigned int id = 0; id < 2; id++) {
		links[count++] = sim->accel[id].port[0].link;
		if (!config.direct)
			links[count++] = sim->plane[0].link[id];
		streams[id] =
			sim_stream_start(&sim->accel[id], sim_put(!id, 0, 0, bytes),
					 ual_min(UAL_QUEUE_DEPTH, sim->config.memory / bytes));
	}
	sim_run(sim, UAL_MS);
	for (unsigned int i = 0; i < count; i++)
		links[i]->counters[UAL_C_TX_BEATS] = links[i]->counters[UAL_C_TX_TL_FLITS] = 0;
	sim_run(sim, 4 * UAL_MS);
	for (unsigned int i = 0; i < count; i++) {
		const uint64_t *counters = links[i]->counters;
		double efficiency =
			(double)counters[UAL_C_TX_BEATS] / (double)counters[UAL_C_TX_TL_FLITS];

		cr_log_info("MTU %u, switch %u Mb/s, %u-byte puts, %#x to %#x: %.2f%%", config.mtu,
			    switch_mbps, bytes, links[i]->carrier.config.local,
			    links[i]->carrier.config.partner, 100 * efficiency);
		cr_expect_geq(efficiency, 0.94);
	}
	streams[1]->stopping = true;
	CHECK_EQ(sim_stream_finish(streams[0]) + sim_stream_finish(streams[1]), 0);
	finish(sim);
}

Test(rates, two_way_writes_pack_well)
{
	for (unsigned int mtu = SANITIZED ? 9000 : 1500; mtu <= 9000; mtu += 7500) {
		check_efficiency((struct sim_config){.mtu = mtu, .direct = true}, 0, UAL_BLOCK);
		check_efficiency((struct sim_config){.mtu = mtu}, 200000, UAL_BLOCK);
		check_efficiency((struct sim_config){.mtu = mtu}, 100000, UAL_BLOCK);
		check_efficiency((struct sim_config){.mtu = mtu}, 100000, UAL_PAGE);
	}
}

Test(rates, incast_is_fair)
{
	struct sim *sim = sim_start(&(struct sim_config){.accelerators = 8});
	struct sim_stream *streams[7];
	uint64_t least = UINT64_MAX, most = 0;

	/* The last starts against full queues, and the first asks for far more than the rest. */
	for (unsigned int i = 0; i < UAL_DIM(streams); i++) {
		streams[i] = sim_stream_start(&sim->accel[i], sim_put(7, 0, 0, UAL_PAGE),
					      i == 0 ? 256 : 80);
		sim_run(sim, 200 * UAL_US);
	}
	for (unsigned int i = 0; i < UAL_DIM(streams); i++)
		streams[i]->bytes = 0;
	sim_run(sim, 8 * UAL_MS);
	for (unsigned int i = 0; i < UAL_DIM(streams); i++) {
		least = ual_min(least, streams[i]->bytes);
		most = ual_max(most, streams[i]->bytes);
		streams[i]->stopping = true;
	}
	cr_log_info("incast: %" PRIu64 " to %" PRIu64 " bytes each", least, most);
	cr_assert_gt(least, most * 9 / 10);
	cr_assert_gt(least, 9 << 20);
	for (unsigned int i = 0; i < UAL_DIM(streams); i++)
		CHECK_EQ(sim_stream_finish(streams[i]), 0);
	finish(sim);
}
