/* The life of keys: that none is used twice, and those that are loaded. */
#include <errno.h>

#include "engine/fault.h"
#include "security/derive.h"
#include "sim/job.h"
#include "sim/secured.h"
#include "upli/request.h"

TestSuite(keys, .timeout = 240);

static struct sim *sim;

/* A cipher that notes each key and IV that a transaction is sealed with. */

struct use {
	struct ual_key key;
	uint8_t iv[UAL_GCM_IV_BYTES];
};

struct recorded_key {
	struct ual_key key;
	void *state;
	enum {
		UNKNOWN,
		SEALS,
		OPENS
	} role;
};

static struct use uses[1 << 20];
static size_t use_count;
static unsigned int live_keys;

static void *
record_key(void *state, const struct ual_key *key)
{
	struct recorded_key *recorded = state != NULL ? state : calloc(1, sizeof(*recorded));

	SIM_REQUIRE(recorded != NULL);
	live_keys += state == NULL;
	recorded->key = *key;
	recorded->state = ual_cipher_best()->set_key(recorded->state, key);
	return recorded;
}

static void
forget_key(void *state)
{
	ual_cipher_best()->destroy(((struct recorded_key *)state)->state);
	free(state);
	live_keys--;
}

static bool
receives_with(const struct ual_guard *guard, const void *state)
{
	for (unsigned int i = 0; guard != NULL && i < guard->count * UAL_KEY_STREAMS; i++) {
		const struct ual_pairing *pairing =
			&guard->pairings[guard->peers[i / UAL_KEY_STREAMS]];

		if (pairing->rx.streams[i % UAL_KEY_STREAMS].key.state == state)
			return true;
	}
	return false;
}

/* A receiver encrypts too, but sends none of it. */
static uint64_t
record_use(void *state, const struct ual_gcm_message *message)
{
	struct recorded_key *recorded = state;

	for (unsigned int id = 0; recorded->role == UNKNOWN && id < sim->config.accelerators; id++)
		if (receives_with(sim->accel[id].port[0].link->guard, state) ||
		    receives_with(sim->plane->link[id]->guard, state))
			recorded->role = OPENS;
	if (recorded->role != OPENS) {
		recorded->role = SEALS;
		SIM_REQUIRE(use_count < UAL_DIM(uses));
		uses[use_count].key = recorded->key;
		memcpy(uses[use_count++].iv, message->iv, sizeof(message->iv));
	}
	return ual_cipher_best()->encrypt(recorded->state, message);
}

static bool
decrypt(void *state, const struct ual_gcm_message *message, uint64_t tag)
{
	return ual_cipher_best()->decrypt(((struct recorded_key *)state)->state, message, tag);
}

static int
compare_uses(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct use));
}

/* Empties the record. */
static size_t
repeats(void)
{
	size_t count = 0;

	qsort(uses, use_count, sizeof(uses[0]), compare_uses);
	for (size_t i = 1; i < use_count; i++)
		count += compare_uses(&uses[i - 1], &uses[i]) == 0;
	use_count = 0;
	return count;
}

static const struct ual_cipher recorder = {"recorder", record_key, forget_key, record_use, decrypt};

static void
use_recorder(unsigned int plane, unsigned int local, unsigned int partner,
	     struct ual_guard_config *config)
{
	(void)plane, (void)local, (void)partner;
	config->cipher = &recorder;
}

static void
lack_randomness(unsigned int plane, unsigned int local, unsigned int partner,
		struct ual_guard_config *config)
{
	use_recorder(plane, local, partner, config);
	ual_wipe(&config->random);
}

Test(keys, the_record_shows_a_repeat_if_hosts_restart_without_randomness)
{
	FOR_EACH_MODE(mode) {
		sim = secured_start((struct sim_config){.accelerators = 2,
							.per_host = 2,
							.security = mode,
							.guard = lack_randomness});
		CHECK_EQ(ping(sim, 0, 1), UAL_STATUS_OKAY);
		sim_restart(sim->accel[0].host);
		CHECK_EQ(ping(sim, 0, 1), UAL_STATUS_OKAY);
		CHECK_EQ(use_count, 4);
		CHECK_EQ(repeats(), 2);
		finish(sim);
	}
}

static void
upset_keys(unsigned int how, unsigned int id)
{
	if (how == 0) {
		sim_restart(sim->accel[id].host);
	} else if (how == 1) {
		sim_restart(sim->plane->host);
	} else if (how == 2) {
		bounce(sim->accel[id].host, sim->accel[id].port[0].link);
	} else if (how == 3) {
		ual_guard_swap(guard_of(sim, id), (id + 1) % 3);
	} else { /* With integrity, that is a failure. */
		ual_link_set_fault(sim->plane->link[id], UAL_FAULT_IN,
				   &(struct ual_fault){.poison = 1});
		sim_run(sim, UAL_MS);
		ual_link_set_fault(sim->plane->link[id], UAL_FAULT_IN, NULL);
		sim_run(sim, sim->config.transaction_timeout + 10 * UAL_MS);
	}
}

Test(keys, no_key_and_iv_is_used_twice_and_every_key_is_released)
{
	FOR_EACH_MODE(mode) {
		sim = secured_start((struct sim_config){.seed = mode,
							.security = mode,
							.key_limits = {20, 3},
							.trust_switch = true,
							.guard = use_recorder});
		struct sim_load *load = sim_load_start(sim, 0, 3);

		for (unsigned int i = 0; i < (SANITIZED ? 5 : 30); i++) {
			struct sim_group group = sim_group(sim, 0, 3, NULL);
			struct sim_job_spec spec = sim_all_reduce(4 * (uint64_t)UAL_PAGE);

			spec.at = 2 * (uint64_t)SIM_LOAD_SPAN;
			sim_job_run(&group, spec);
			upset_keys(i % 5, i % 3);
			sim_load_heals(load);
		}
		cr_assert_eq(sim_total(sim, UAL_C_INTEGRITY_FAILURES) > 0,
			     mode == UAL_SECURITY_INTEGRITY);
		cr_assert_gt(sim_total(sim, UAL_C_KEY_SWAPS), 0);
		cr_assert_gt(use_count, 2 * load->successes);
		sim_load_finish(load);
		finish(sim);
		CHECK_EQ(live_keys, 0);
	}
	CHECK_EQ(repeats(), 0);
}

/* Three virtual pods of two: the one under test, one unsecured, and one with another secret. */
static void
three_tenants(unsigned int plane, unsigned int local, unsigned int partner,
	      struct ual_guard_config *config)
{
	unsigned int tenant = (local == UAL_SWITCH_ID ? partner : local) / 2;

	use_recorder(plane, local, partner, config);
	if (tenant == 0)
		config->limits = (struct ual_key_limits){5, 10};
	else if (tenant == 1)
		config->mode = UAL_SECURITY_OFF;
	else
		ual_derive_root("another", strlen("another"), &config->root);
}

Test(keys, a_thousand_rolls_under_load_and_loss_lose_nothing_and_disturb_no_other_tenant)
{
	FOR_EACH_MODE(mode) {
		struct sim_load *loads[3];

		sim = sim_start(&(struct sim_config){.seed = mode,
						     .accelerators = 6,
						     .turn = 100 * UAL_US,
						     .out = {.loss = 0.03},
						     .security = mode,
						     .guard = three_tenants});
		for (unsigned int i = 0; i < 3; i++)
			loads[i] = sim_load_start(sim, 2 * i, 2);
		cr_assert(SIM_RUN_UNTIL(sim, AT_ACCEL(sim, 0, KEY_ROLLS) >= 1000, SIM_PATIENCE));
		cr_assert_gt(AT_ACCEL(sim, 0, KEY_SWAPS), 10);
		cr_assert_gt(sim_total(sim, UAL_C_REPLAYS), 0);
		CHECK_EQ(loads[0]->failures + sim_total(sim, UAL_C_KEY_LOSSES), 0);
		sim_restart(sim->accel[0].host);
		sim_load_heals(loads[0]);
		for (unsigned int i = 0; i < 3; i++) {
			cr_assert_gt(loads[i]->successes, 200);
			CHECK_EQ(i > 0 ? loads[i]->failures : 0, 0);
			sim_load_finish(loads[i]);
		}
		CHECK_EQ(AT_ACCEL(sim, 4, KEY_EXCHANGES), 1);
		CHECK_EQ(sim_total(sim, UAL_C_INTEGRITY_FAILURES), 0);
		finish(sim);
	}
	CHECK_EQ(repeats(), 0);
}

/* Puts what 0 sends to 1 just before the end of its last epochs. */
static void
age(uint32_t epoch)
{
	pairing_of(sim, 0, 1)->tx.streams[UAL_TXN_REQUEST].epoch = epoch;
	pairing_of(sim, 1, 0)->rx.streams[UAL_TXN_REQUEST].epoch = epoch;
}

Test(keys, the_last_epoch_brings_a_swap_and_an_epoch_never_wraps)
{
	sim = secured_start(
		(struct sim_config){.security = UAL_SECURITY_INTEGRITY, .key_limits = {2, 0}});
	CHECK_EQ(ping(sim, 0, 1), UAL_STATUS_OKAY);
	age(UINT32_MAX - 1);
	for (unsigned int i = 0; i < 8; i++)
		CHECK_EQ(ping(sim, 0, 1), UAL_STATUS_OKAY);
	CHECK_EQ(AT_ACCEL(sim, 0, KEY_SWAPS), 1);
	CHECK_EQ(sim_total(sim, UAL_C_KEY_LOSSES), 0);

	age(UINT32_MAX);
	CHECK_EQ(ping(sim, 0, 1) | ping(sim, 0, 1), UAL_STATUS_NO_KEYS);
	CHECK_EQ(ping(sim, 0, 1), UAL_STATUS_OKAY);
	CHECK_EQ(AT_ACCEL(sim, 0, KEY_EXCHANGES), 2);
	finish(sim);
}

/* Loaded keys. */

static void
want_loaded(unsigned int plane, unsigned int local, unsigned int partner,
	    struct ual_guard_config *config)
{
	(void)plane, (void)local, (void)partner;
	config->loaded = true;
}

static void
load_keys(unsigned int a, unsigned int b, bool masters, bool alternates)
{
	struct ual_key keys[4];

	sim_fill_random(&sim->net.random, keys, sizeof(keys));
	for (unsigned int end = 0; end < 2; end++) {
		const struct ual_guard_keys given = {
			masters ? &keys[end] : NULL, masters ? &keys[!end] : NULL,
			alternates ? &keys[2 + end] : NULL, alternates ? &keys[2 + !end] : NULL};

		CHECK_EQ(ual_guard_load(guard_of(sim, end ? b : a), end ? a : b, &given), 0);
	}
}

static void
start_loaded(enum ual_security mode, struct ual_key_limits limits)
{
	sim = secured_start(
		(struct sim_config){.security = mode, .key_limits = limits, .guard = want_loaded});
}

Test(keys, loaded_keys_are_needed_swapped_and_refreshed)
{
	FOR_EACH_MODE(mode) {
		const struct ual_key key = {{1}};
		const struct ual_guard_keys alternate = {.tx_alternate = &key};
		struct sim_load *load;

		start_loaded(mode, (struct ual_key_limits){10, 0});
		CHECK_EQ(ping(sim, 0, 1), UAL_STATUS_NO_KEYS);
		CHECK_EQ(sim_total(sim, UAL_C_TX_REQUESTS), 0);
		CHECK_EQ(ual_guard_load(guard_of(sim, 0), 1, &alternate), -ENOKEY);
		CHECK_EQ(ual_guard_load(guard_of(sim, 0), 1,
					&(struct ual_guard_keys){.tx_master = &key}),
			 -EINVAL);
		load_keys(0, 1, true, false);
		load = sim_load_start(sim, 0, 2);
		for (unsigned int round = 1; round <= 3; round++) {
			CHECK_EQ(ual_guard_swap(guard_of(sim, 0), 1), -ENOKEY);
			load_keys(0, 1, false, true);
			CHECK_EQ(ual_guard_swap(guard_of(sim, 0), 1), 0);
			CHECK_EQ(ual_guard_swap(guard_of(sim, 1), 0), 0);
			CHECK_EQ(ual_guard_swap(guard_of(sim, 0), 1), -EBUSY);
			CHECK_EQ(ual_guard_load(guard_of(sim, 0), 1, &alternate), -EBUSY);
			sim_run(sim, 10 * UAL_MS);
			CHECK_EQ(sim_total(sim, UAL_C_KEY_SWAPS), 2 * (uint64_t)round);
		}
		CHECK_EQ(load->failures, 0);
		sim_load_finish(load);
		finish(sim);
	}
}

Test(keys, a_stale_alternate_key_halts_the_end_that_needs_it)
{
	FOR_EACH_MODE(mode) {
		struct sim_load *load;

		start_loaded(mode, (struct ual_key_limits){20, 4});
		load_keys(0, 1, true, true);
		load = sim_load_start(sim, 0, 2);
		sim_run(sim, 100 * UAL_MS);
		cr_assert_gt(sim_total(sim, UAL_C_KEY_SWAPS), 0);
		cr_assert(load->statuses & STATUS_BIT(NO_KEYS));
		sim_load_finish(load);
		CHECK_EQ(sim_total(sim, UAL_C_INTEGRITY_FAILURES), 0);

		load_keys(0, 1, true, false);
		CHECK_EQ(ual_guard_load(
				 guard_of(sim, 0), 1,
				 &(struct ual_guard_keys){.tx_alternate = &(struct ual_key){{1}}}),
			 0);
		CHECK_EQ(ual_guard_swap(guard_of(sim, 0), 1), 0);
		sim_run(sim, 2 * sim->config.transaction_timeout);
		CHECK_EQ(pairing_of(sim, 1, 0)->failure, UAL_STATUS_NO_KEYS);
		CHECK_EQ(pairing_of(sim, 0, 1)->failure,
			 UAL_STATUS_KEYS_LOST); /* Step 1 timed out. */
		CHECK_EQ(ping(sim, 0, 1), UAL_STATUS_NO_KEYS);
		finish(sim);
	}
}

/* From accelerator 0, behind its guard's back: a KeyRollMsg, or with `beats` an answer to one. */
static void
send_swap_step(unsigned int peer, unsigned int type, int beats, unsigned int tag, bool switches)
{
	struct ual_guard *guard = guard_of(sim, 0);
	struct ual_txn *txn = ual_pairing_request(guard, &guard->pairings[peer], tag);

	ual_request_begin(txn, UAL_CMD_WRITE_MESSAGE, 0, UAL_DW);
	ual_request_blank(txn, 1);
	txn->metadata = type;
	if (beats >= 0) {
		ual_txn_answer(txn, UAL_STATUS_OKAY, beats);
		txn->src = 0;
		txn->dst = peer;
	}
	ual_pairing_send(guard, &guard->pairings[peer], txn, switches);
}

Test(keys, a_swap_step_out_of_turn_halts_its_receiver)
{
	static const struct {
		unsigned int type;
		int beats;
		unsigned int tag;
	} steps[] = {
		{0, 0, UAL_TAG_OWN_SWAP},  {UAL_MESSAGE_KEY_ROLL_RD_RSP, -1, UAL_TAG_PEER_SWAP},
		{0, 1, UAL_TAG_PEER_SWAP}, {UAL_MESSAGE_KEY_ROLL_WR_RSP, -1, UAL_TAG_PEER_SWAP},
		{0, 0, UAL_TAG_PEER_SWAP},
	};

	FOR_EACH_MODE(mode) {
		start_loaded(mode, (struct ual_key_limits){0});
		for (unsigned int i = 0; i < UAL_DIM(steps); i++) {
			load_keys(0, 1, true, true);
			CHECK_EQ(ping(sim, 1, 0), UAL_STATUS_OKAY);
			send_swap_step(1, steps[i].type, steps[i].beats, steps[i].tag, false);
			sim_run(sim, 5 * UAL_MS);
			CHECK_EQ(pairing_of(sim, 1, 0)->failure, UAL_STATUS_KEYS_LOST);
			CHECK_EQ(ping(sim, 1, 0), UAL_STATUS_NO_KEYS);
		}
		finish(sim);
	}
}

Test(keys, a_member_that_swaps_without_listening_cannot_fill_the_switch)
{
	struct sim_group group;
	struct ual_link *link;

	sim = sim_start(
		&(struct sim_config){.security = UAL_SECURITY_INTEGRITY, .trust_switch = true});
	group = sim_group(sim, 0, 2, NULL);
	sim_job_run(&group, sim_all_reduce(UAL_BLOCK));
	sim_run(sim, 50 * UAL_MS);
	link = sim->plane->link[0];
	/* As if the member took responses, but returned no credits for requests. */
	for (unsigned int account = 0; account < UAL_TL_ACCOUNTS; account++)
		link->tl.tx.ledger.left.of[account][UAL_TL_REQUESTS].cmd = 0;
	for (unsigned int i = 0; i < 2 * UAL_TAGS && AT_SWITCH(sim, 0, LINK_DOWNS) == 0; i++) {
		pairing_of(sim, 0, 0)->swaps.own_unanswered = true;
		send_swap_step(0, UAL_MESSAGE_KEY_ROLL_REQ, -1, UAL_TAG_OWN_SWAP, true);
		sim_run(sim, 20 * UAL_US);
		send_swap_step(0, 0, 1, UAL_TAG_PEER_SWAP, true);
		send_swap_step(0, 0, 0, UAL_TAG_PEER_SWAP, true);
		sim_run(sim, 20 * UAL_US);
	}
	CHECK_EQ(AT_SWITCH(sim, 0, LINK_DOWNS), 1);
	cr_assert_gt(AT_SWITCH(sim, 0, FLUSHED), UAL_TAGS);
	finish(sim);
}

Test(keys, keys_that_were_loaded_before_a_link_came_up_meet_no_gap)
{
	struct sim_load *load;

	start_loaded(UAL_SECURITY_ENCRYPT, (struct ual_key_limits){0});
	sim_cut(sim->accel[1].host, true);
	sim_run(sim, 2 * sim->config.link_timeout);
	load_keys(0, 1, true, false);
	load = sim_load_start(sim, 0, 2);
	sim_run(sim, 5 * UAL_MS);
	sim_cut(sim->accel[1].host, false);
	bounce(sim->accel[1].host, sim->accel[1].port[0].link);
	sim_run(sim, sim->config.transaction_timeout / 2);
	CHECK_EQ(AT_ACCEL(sim, 0, LINK_DOWNS), 1);
	CHECK_EQ(load->successes, 0);
	sim_load_finish(load);
	load_keys(0, 1, true, false);
	CHECK_EQ(ping(sim, 0, 1) | ping(sim, 1, 0), UAL_STATUS_OKAY);
	finish(sim);
}

Test(keys, a_gap_under_loaded_keys_leaves_no_garbage_and_new_keys_mend_it)
{
	FOR_EACH_MODE(mode) {
		start_loaded(mode, (struct ual_key_limits){0});
		for (unsigned int round = 0; round < 6; round++) {
			struct sim_load *load;

			for (unsigned int id = 0; id < 3; id++)
				load_keys(id, (id + 1) % 3, true, false);
			load = sim_load_start(sim, 0, 3);
			sim_load_heals(load);
			CHECK_EQ(load->failures, 0);
			ual_switch_set_route(sim->plane->sw, 0, 1,
					     (struct ual_route){.egress = 2, .deny = round % 2});
			sim_run(sim, (6 + round) * sim->config.turn);
			deny(sim, 0, 1, false);
			sim_run(sim, 20 * UAL_MS);
			sim_load_finish(load);
			cr_assert_neq(ping(sim, 0, 1), UAL_STATUS_OKAY);
			sim_run(sim, sim->config.link_timeout);
		}
		/* Only this frees the tags that expired. */
		for (unsigned int id = 0; id < 3; id++)
			load_keys(id, (id + 1) % 3, true, false);
		finish(sim);
	}
}
