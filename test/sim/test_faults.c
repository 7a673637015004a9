/* Links and hosts that fail and return, and frames that lie. */
#include "sim/check.h"

#define ACCELERATORS 4

/* Short time-outs and a slow network, so that faults under load take few frames. */
static const struct sim_config hasty = {
	.accelerators = ACCELERATORS,
	.memory = SIM_MIX_MEMORY,
	.link_timeout = 5 * UAL_MS,
	.transaction_timeout = 20 * UAL_MS,
	.turn = 5 * UAL_US,
	.out.mbps = 2000,
};

static const struct ual_sqe ping_1 = {.opcode = UAL_OPCODE_PING, .peer = 1};

TestSuite(faults, .timeout = 240);

Test(faults, a_cut_cable_fails_only_its_own_operations)
{
	struct sim *sim = sim_start(&hasty);
	struct sim_stream *to = sim_stream_start(&sim->accel[0], sim_get(1, 0, 0, 1000), 8);
	struct sim_stream *from = sim_stream_start(&sim->accel[1], sim_put(2, 0, 0, 1000), 8);
	struct sim_stream *other = sim_stream_start(&sim->accel[0], sim_put(2, 0, 0, 1000), 8);
	uint64_t before;

	sim_run(sim, 5 * UAL_MS);
	sim_cut(sim->accel[1].host, true);
	before = other->bytes;
	cr_assert(SIM_RUN_UNTIL(sim, to->failures > 0 && from->failures > 0, 6 * UAL_MS));
	CHECK_EQ(to->last_failure, UAL_STATUS_CMPTO);
	CHECK_EQ(from->last_failure, UAL_STATUS_LINK_DOWN);
	cr_assert_gt(other->bytes - before, before);

	sim_cut(sim->accel[1].host, false);
	sim_run(sim, 5 * UAL_MS);
	to->failures = from->failures = 0;
	CHECK_EQ(sim_stream_finish(to) + sim_stream_finish(from) + sim_stream_finish(other), 0);
	CHECK_EQ(sim_total(sim, UAL_C_LINK_DOWNS), 2);
	finish(sim);
}

Test(faults, an_outage_shorter_than_the_link_time_out_fails_nothing)
{
	struct sim *sim = sim_start(&(struct sim_config){0});
	struct sim_op op = {.sqe = sim_put(1, 0, 0, 1 << 20)};

	memset(sim->accel[0].memory, 7, 1 << 20);
	sim_submit(&sim->accel[0], &op);
	sim_run(sim, 20 * UAL_US);
	sim_cut(sim->accel[0].host, true);
	sim_stall(sim->accel[1].host, true);
	cr_assert_not(SIM_RUN_UNTIL(sim, op.done, 700 * UAL_MS));
	sim_cut(sim->accel[0].host, false);
	sim_stall(sim->accel[1].host, false);
	CHECK_EQ(sim_wait(sim, &op), UAL_STATUS_OKAY);
	cr_assert(is_filled(sim->accel[1].memory, 1 << 20, 7));
	CHECK_EQ(sim_total(sim, UAL_C_LINK_DOWNS), 0);
	finish(sim);
}

Test(faults, operations_wait_one_link_time_out_for_their_link)
{
	struct sim *sim = sim_create(&(struct sim_config){.direct = true});
	struct sim_accel *accel = &sim->accel[0];
	uint64_t since;

	CHECK_EQ(sim_do(accel, ping_1), UAL_STATUS_OKAY);
	sim_wake(accel->host);
	ual_iface_set_up(accel->host->iface, false);
	since = sim->net.now;
	for (unsigned int i = 0; i < 2; i++) {
		CHECK_EQ(sim_do(accel, ping_1), UAL_STATUS_LINK_DOWN);
		CHECK_EQ((sim->net.now - since) / UAL_MS, 1000);
	}
	sim_wake(accel->host);
	ual_iface_set_up(accel->host->iface, true);
	sim_run(sim, 5 * UAL_MS);
	CHECK_EQ(sim_do(accel, ping_1), UAL_STATUS_OKAY);
	finish(sim);
}

Test(faults, a_restart_of_any_host_is_over_in_milliseconds)
{
	for (unsigned int round = 0; round < 6; round++) {
		struct sim *sim = sim_start(&(struct sim_config){.discover = round % 2});

		sim_restart(&sim->host[round / 2]);
		cr_assert(SIM_RUN_UNTIL(sim, sim_all_up(sim), 5 * UAL_MS));
		CHECK_EQ(sim_do(&sim->accel[0], ping_1), UAL_STATUS_OKAY);
		finish(sim);
	}
}

/* Each accelerator puts to its neighbour, gets from the next, and updates the one after. */
static void
start_load(struct sim *sim, struct sim_stream *streams[3 * ACCELERATORS])
{
	for (unsigned int i = 0; i < 3 * ACCELERATORS; i++) {
		unsigned int id = i / 3, peer = (id + 1 + i % 3) % ACCELERATORS;
		struct ual_sqe kinds[] = {sim_put(peer, 0, 0, 1500), sim_get(peer, 0, 0, 700),
					  sim_atomic(peer, 0, UAL_UPLI_CAS, 4, 1)};

		kinds[i % 3].vc = i % UAL_VCS;
		streams[i] = sim_stream_start(&sim->accel[id], kinds[i % 3], 8);
	}
}

/* Every operation must end, somehow. */
static void
finish_load(struct sim_stream *streams[3 * ACCELERATORS])
{
	for (unsigned int i = 0; i < 3 * ACCELERATORS; i++)
		streams[i]->stopping = true;
	for (unsigned int i = 0; i < 3 * ACCELERATORS; i++)
		sim_stream_finish(streams[i]);
}

static void
check_recovery(struct sim *sim)
{
	sim_run(sim, 2 * sim->config.transaction_timeout);
	cr_assert(sim_all_up(sim));
	check_mix(sim, 1000);
	finish(sim);
}

static const struct ual_tl_config *
tiny_at_0(unsigned int plane, unsigned int local, unsigned int partner)
{
	(void)plane, (void)partner;
	return local == 0 ? &tiny_tl : NULL;
}

/* Six seeds cover every combination of settings. $UALPOD_TEST_SEEDS asks for a longer search. */
static uint64_t
seeds(void)
{
	const char *text = getenv("UALPOD_TEST_SEEDS");

	return ual_max(text != NULL ? strtoull(text, NULL, 10) : SCALED(12), 4);
}

static void
strike(struct sim_host *host, unsigned int how, bool begin)
{
	sim_wake(host);
	if (how == 0)
		sim_cut(host, begin);
	else if (how == 1)
		host->station.in.path.cut = begin;
	else if (how == 2)
		sim_stall(host, begin);
	else if (how == 3)
		ual_iface_set_up(host->iface, !begin);
	else if (begin)
		sim_restart(host);
}

Test(faults, random_faults_under_load_leave_nothing_behind)
{
	for (uint64_t seed = 0; seed < seeds(); seed++) {
		struct sim_stream *streams[3 * ACCELERATORS];
		struct sim_config config = hasty;
		uint64_t random = seed;
		struct sim *sim;

		config.seed = seed;
		config.planes = 1 + seed % 2;
		config.discover = seed % 3 == 0;
		config.tl = tiny_at_0;
		sim = sim_start(&config);
		sim->host[1].station.out.path.loss = 0.02;
		start_load(sim, streams);
		for (unsigned int round = 0; round < 20; round++) {
			struct sim_host *host = &sim->host[sim_below(&random, sim->host_count)];
			unsigned int how = sim_below(&random, 5);

			strike(host, how, true);
			sim_run(sim, sim_below(&random, 8 * UAL_MS));
			strike(host, how, false);
			sim_run(sim, sim_below(&random, 2 * UAL_MS));
		}
		sim->host[1].station.out.path.loss = 0;
		finish_load(streams);
		check_recovery(sim);
	}
}

static void
mutate_bytes(uint64_t *random, uint8_t *bytes, size_t count)
{
	size_t at = sim_below(random, count);

	if (sim_below(random, 4) != 0)
		bytes[at] ^= 1U << sim_below(random, 8);
	else
		sim_fill_random(random, bytes + at, 1 + sim_below(random, ual_min(count - at, 16)));
}

static void
mutate_flit(uint64_t *random, uint8_t *flit)
{
	unsigned int where = sim_below(random, 8);

	if (where == 0)
		mutate_bytes(random, flit + UAL_DL_HEADER_AT, 3);
	else if (where == 1)
		mutate_bytes(random, flit + ual_dl_segment_header_at(sim_below(random, 5)), 1);
	else /* The first flit of a frame tends to start with a control half-flit. */
		mutate_bytes(random, flit, where < 6 ? UAL_HALF_FLIT : UAL_DL_CRC_AT);
	ual_store32(flit + UAL_DL_CRC_AT, ual_dl_crc(flit));
}

/* Changes some frames, and makes their CRCs and checksum good again. */
static size_t
mutate(void *arg, const struct sim_station *from, uint8_t *frame, size_t length)
{
	struct ual_encapsulation wrap = {.ethertype = UAL_DEFAULT_ETHERTYPE};
	uint8_t *units = frame + ual_frame_overhead(&wrap);
	uint64_t *random = arg;
	unsigned int how = sim_below(random, 1000);
	enum ual_iface_counter cause;
	struct ual_frame parsed;
	struct ual_address to = {0};

	if (how >= 16)
		return length;
	if (how == 0)
		return sim_below(random, length);
	SIM_REQUIRE(ual_frame_parse(&wrap, frame, length, &parsed, &cause));
	if (how > 2 && parsed.header.count > 0) {
		mutate_flit(random, units + (how % 2 ? sim_below(random, parsed.header.count) : 0) *
						    UAL_DL_FLIT);
		return length;
	}
	memcpy(wrap.self.mac, from->mac, UAL_MAC_BYTES);
	memcpy(to.mac, frame, UAL_MAC_BYTES);
	mutate_bytes(random, (uint8_t *)&parsed.header, sizeof(parsed.header));
	ual_frame_finish(&wrap, &to, &parsed.header, frame);
	return length;
}

Test(faults, mutated_frames_neither_crash_nor_hang)
{
	uint64_t tl_errors = 0, strays = 0;

	for (uint64_t seed = 0; seed < seeds(); seed++) {
		struct sim_stream *streams[3 * ACCELERATORS];
		struct sim_config config = hasty;
		uint64_t random = seed;
		struct sim *sim;

		config.seed = seed;
		config.mtu = seed % 2 ? 1500 : 9000;
		config.tl = seed % 3 == 0 ? tiny_at_0 : NULL;
		sim = sim_create(&config);
		sim->net.tap = mutate;
		sim->net.tap_arg = &random;
		start_load(sim, streams);
		sim_run(sim, 200 * UAL_MS);
		finish_load(streams);
		sim->net.tap = NULL;
		tl_errors += sim_total(sim, UAL_C_TL_ERRORS);
		strays += sim_total(sim, UAL_C_STRAY_RESPONSES);

		/* A lie may have cost tags or credits, which only a reset brings back. */
		strike(sim->plane[0].host, 3, true);
		strike(sim->plane[0].host, 3, false);
		check_recovery(sim);
	}
	cr_log_info("%" PRIu64 " TL errors, %" PRIu64 " stray responses", tl_errors, strays);
	cr_assert(tl_errors > 0 && strays > 0);
}
