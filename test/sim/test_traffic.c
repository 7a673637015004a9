/* Whole pods against the memory model. */
#include "sim/check.h"

TestSuite(traffic, .timeout = 240);

static struct sim *
start(struct sim_config config)
{
	config.memory = SIM_MIX_MEMORY;
	return sim_start(&config);
}

static void
run(struct sim_config config, uint64_t count)
{
	struct sim *sim = start(config);

	check_mix(sim, SCALED(count));
	finish(sim);
}

Test(traffic, a_perfect_network_drops_and_repeats_nothing)
{
	struct sim *sim = start((struct sim_config){.accelerators = 4});

	check_mix(sim, SCALED(50000));
	for (unsigned int i = 0; i < UAL_LINK_COUNTER_COUNT; i++)
		if (ual_link_counters[i].kind == UAL_KIND_DROP)
			cr_expect_eq(sim_total(sim, i), 0, "%s", ual_link_counters[i].name);
	finish(sim);
}

Test(traffic, a_million_operations_on_an_awful_network)
{
	struct sim *sim = start((struct sim_config){.accelerators = 8, .out = awful_path});

	check_mix(sim, SCALED(1000000));
	cr_assert_gt(sim_total(sim, UAL_C_FRAME_GAPS), sim_total(sim, UAL_C_TX_FRAMES) / 12);
	cr_assert_gt(sim_total(sim, UAL_C_LATE_FRAMES), 0);
	cr_assert_gt(sim_total(sim, UAL_C_CRC_ERRORS), 0);
	cr_assert_gt(ual_iface_counter_values(sim->host[0].iface)[UAL_IC_BAD_CHECK], 0);
	CHECK_EQ(sim_total(sim, UAL_C_RATE_VIOLATIONS), 0);
	finish(sim);
}

Test(traffic, small_frames_and_many_seeds)
{
	for (unsigned int seed = 0; seed < 16; seed++)
		run((struct sim_config){.seed = seed,
					.accelerators = 3,
					.discover = seed % 4 == 0,
					.mtu = seed % 2 ? 1500 : UAL_MIN_MTU,
					.out = awful_path},
		    4000);
}

Test(traffic, several_planes_and_accelerators_on_a_host)
{
	run((struct sim_config){.accelerators = 6,
				.per_host = 2,
				.planes = 3,
				.planes_per_host = 2,
				.discover = true,
				.out = awful_path},
	    50000);
}

Test(traffic, direct_links)
{
	run((struct sim_config){.direct = true, .planes = 2, .out = awful_path}, 30000);
	run((struct sim_config){.direct = true, .per_host = 2}, 10000);
}

static const struct ual_tl_config *
odd_tl(unsigned int plane, unsigned int local, unsigned int partner)
{
	static const struct ual_tl_config vc_only = {
		.release.of = {{{1, 4}, {1, 4}},
			       {{2, 5}, {1, 4}},
			       {{1, 4}, {3, 7}},
			       {{1, 4}, {1, 4}}},
	};
	static const struct ual_tl_config shared = {
		.release.of[UAL_TL_POOL] = {{3, 4}, {3, 4}},
		.shared_buffers = true,
	};
	static const struct ual_tl_config both = {
		.release.of[1] = {{4, 9}, {2, 4}},
		.release.of[UAL_TL_POOL] = {{40, 0}, {40, 100}},
		.shared_buffers = true,
		.max_fields = {1, 1},
	};
	static const struct ual_tl_config *const kinds[] = {NULL, &vc_only, &shared, &both,
							    &tiny_tl};

	/* Over five planes, each kind of accelerator meets each kind of switch port. */
	return kinds[(local == UAL_SWITCH_ID ? partner + plane : local) % UAL_DIM(kinds)];
}

Test(traffic, tiny_shared_and_vc_credits_and_uncompressed_partners)
{
	run((struct sim_config){.accelerators = 5, .planes = 5, .tl = odd_tl}, 40000);
	run((struct sim_config){.accelerators = 5, .planes = 5, .tl = odd_tl, .out = awful_path},
	    20000);
	run((struct sim_config){.accelerators = 6, .direct = true, .tl = odd_tl}, 20000);
}

Test(traffic, a_shallow_queue_before_the_switch)
{
	struct sim *sim = start((struct sim_config){.accelerators = 8, .in.queue = 32 << 10});

	check_mix(sim, SCALED(50000));
	cr_assert_gt(sim->plane[0].host->station.in.tail_drops, 0);
	finish(sim);
}

Test(traffic, the_path_mtu_is_found_and_may_shrink)
{
	struct sim *sim = start((struct sim_config){.in.mtu = 4000});
	struct ual_link_status status;

	sim_run(sim, UAL_SECOND);
	ual_link_status(sim->accel[0].port[0].link, &status);
	CHECK_EQ(status.flits_per_frame, 6);
	sim->plane[0].host->station.in.path.mtu = 1500;
	check_mix(sim, 5000);
	sim_run(sim, UAL_SECOND);
	ual_link_status(sim->accel[0].port[0].link, &status);
	CHECK_EQ(status.flits_per_frame, 2);
	finish(sim);
}

static size_t
digest_frame(void *arg, const struct sim_station *from, uint8_t *frame, size_t length)
{
	uint64_t *digest = arg;

	*digest ^= from->out.busy_until;
	for (size_t at = 0; at + sizeof(*digest) <= length; at += sizeof(*digest))
		*digest = ual_random(digest) ^ ual_load64(frame + at);
	return length;
}

static uint64_t
digest_run(uint64_t seed)
{
	struct sim *sim = start((struct sim_config){.seed = seed, .planes = 2, .out = awful_path});
	uint64_t digest = 0;

	sim->net.tap = digest_frame;
	sim->net.tap_arg = &digest;
	check_mix(sim, 3000);
	finish(sim);
	return digest;
}

Test(traffic, a_seed_decides_every_frame)
{
	CHECK_EQ(digest_run(1), digest_run(1));
	cr_assert_neq(digest_run(1), digest_run(2));
}
