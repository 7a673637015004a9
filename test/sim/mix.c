#include "sim/mix.h"

#include "atomic_model.h"

/* Operations that each accelerator keeps under way. */
#define SLOTS 64

#define LONGEST 9000
#define REGION (3 * UAL_PAGE + 8)
#define COUNTER_AT 0
#define REGIONS_AT 8

/* A slot's local memory: operands, expected values and results, each with room round it. */
#define MARGIN 64
#define ARRAY (LONGEST + 3 * MARGIN)
#define SLOTS_AT (1 << 20)

struct slot {
	struct sim_op op;
	struct mix *mix;
	struct sim_accel *accel;
	uint64_t arrays;
	bool counting;
	uint64_t value;
	uint64_t watched_at; /* The local bytes that the operation writes, and their margins. */
	size_t watched_bytes;
	uint8_t watched[LONGEST + 2 * MARGIN];
};

struct peer {
	uint8_t model[SLOTS_AT];
	uint8_t *seen; /* For each value of the counter. */
	struct slot slots[SLOTS];
};

struct mix {
	struct sim *sim;
	struct peer *peer;
	uint64_t random;
	uint64_t count;
	uint64_t started;
	struct sim_mix_result result;
};

/* Mostly short, as those have the most cases; now and then over several pages. */
static uint64_t
pick_length(uint64_t *random)
{
	unsigned int kind = sim_below(random, 64);

	return sim_below(random, 1 + (kind == 0 ? LONGEST : kind < 24 ? 600 : 70));
}

/* Notes that the operation must write `bytes` from the model at `local`, and nothing near. */
static void
expect_local(struct slot *slot, uint64_t local, const uint8_t *model, size_t bytes)
{
	slot->watched_at = local - MARGIN;
	slot->watched_bytes = bytes + 2 * MARGIN;
	memcpy(slot->watched, slot->accel->memory + slot->watched_at, slot->watched_bytes);
	memcpy(slot->watched + MARGIN, model, bytes);
}

static void
plan_atomic(struct slot *slot, uint8_t *model)
{
	struct ual_sqe *sqe = &slot->op.sqe;
	uint64_t *random = &slot->mix->random;
	bool immediate = sqe->flags & UAL_SQE_INLINE, fetch = sqe->flags & UAL_SQE_FETCH;
	uint8_t *operands = immediate ? (uint8_t *)&sqe->local : slot->accel->memory + sqe->local;
	uint8_t *expected =
		immediate ? (uint8_t *)&sqe->compare : slot->accel->memory + sqe->compare;

	if (fetch && immediate)
		slot->value = element(model, sqe->size);
	else if (fetch)
		expect_local(slot, sqe->result, model, sqe->bytes);
	sim_fill_random(random, operands, immediate ? sizeof(sqe->local) : sqe->bytes);
	for (size_t at = 0; at < sqe->bytes; at += sqe->size) {
		uint64_t old = element(model + at, sqe->size);
		uint64_t guess = old ^ sim_below(random, 2) << sim_below(random, 8 * sqe->size);
		uint64_t value = atomic_result(sqe->atomic, sqe->size, old,
					       element(operands + at, sqe->size), guess);

		memcpy(expected + at, &guess, sqe->size);
		memcpy(model + at, &value, sqe->size);
	}
}

/* Chooses the shape of an operation, at some place in its source's region. */
static void
pick(struct slot *slot, unsigned int peer)
{
	struct ual_sqe *sqe = &slot->op.sqe;
	uint64_t *random = &slot->mix->random;
	uint64_t unit = 1, region;

	*sqe = (struct ual_sqe){.peer = peer};
	sqe->opcode = UAL_OPCODE_PUT + sim_below(random, 3);
	sqe->vc = sim_below(random, UAL_VCS);
	sqe->bytes = pick_length(random);
	sqe->local = slot->arrays + MARGIN + sim_below(random, MARGIN);
	if (sqe->opcode == UAL_OPCODE_ATOMIC) {
		sqe->atomic = sim_below(random, UAL_UPLI_ATOMIC_COUNT);
		sqe->size = unit = 1U << sim_below(random, 4);
		sqe->flags = sim_below(random, (UAL_SQE_FETCH | UAL_SQE_INLINE) + 1);
		sqe->compare = slot->arrays + ARRAY + MARGIN + sim_below(random, MARGIN);
		sqe->result = slot->arrays + 2 * ARRAY + MARGIN + sim_below(random, MARGIN);
		if (sqe->flags & UAL_SQE_INLINE)
			sqe->bytes = unit;
	} else if (sim_below(random, 4) == 0) {
		unit = UAL_BEAT; /* These have forms of their own on the wire. */
	}
	sqe->bytes = ual_min(ual_align_up(sqe->bytes, unit), LONGEST / unit * unit);
	region = REGIONS_AT + (uint64_t)(slot->accel->id * UAL_VCS + sqe->vc) * REGION;
	sqe->remote =
		ual_align_up(region + sim_below(random, REGION - sqe->bytes - unit + 2), unit);
}

static void
start(struct slot *slot)
{
	struct mix *mix = slot->mix;
	const struct sim_config *pod = &mix->sim->config;
	struct ual_sqe *sqe = &slot->op.sqe;
	unsigned int peer = pod->direct ? slot->accel->id ^ (sim_below(&mix->random, 8) != 0)
					: sim_below(&mix->random, pod->accelerators);
	uint8_t *model = mix->peer[peer].model;

	if (mix->started == mix->count)
		return;
	mix->started++;
	slot->value = 0;
	slot->watched_bytes = 0;
	slot->counting = sim_below(&mix->random, 10) == 0;
	pick(slot, peer);
	if (slot->counting) {
		unsigned int vc = sqe->vc;

		*sqe = sim_atomic(peer, COUNTER_AT, UAL_UPLI_ADD, sizeof(uint64_t), 1);
		sqe->vc = vc;
		ual_store64(model + COUNTER_AT, ual_load64(model + COUNTER_AT) + 1);
	} else if (sqe->opcode == UAL_OPCODE_PUT) {
		sim_fill_random(&mix->random, model + sqe->remote, sqe->bytes);
		memcpy(slot->accel->memory + sqe->local, model + sqe->remote, sqe->bytes);
	} else if (sqe->opcode == UAL_OPCODE_GET) {
		expect_local(slot, sqe->local, model + sqe->remote, sqe->bytes);
	} else {
		plan_atomic(slot, model + sqe->remote);
	}
	sim_submit(slot->accel, &slot->op);
}

static bool
is_right(const struct slot *slot)
{
	const struct peer *peer = &slot->mix->peer[slot->op.sqe.peer];
	uint64_t value = slot->op.value;

	if (slot->counting)
		return value < ual_load64(peer->model + COUNTER_AT) && peer->seen[value]++ == 0;
	return value == slot->value && memcmp(slot->accel->memory + slot->watched_at, slot->watched,
					      slot->watched_bytes) == 0;
}

static void
on_done(struct sim_op *op)
{
	struct slot *slot = UAL_CONTAINER_OF(op, struct slot, op);
	struct sim_mix_result *result = &slot->mix->result;

	result->done++;
	if (op->status != UAL_STATUS_OKAY)
		result->failed++;
	else if (!is_right(slot))
		result->wrong_results++;
	start(slot);
}

static void
prepare(struct mix *mix, struct sim_accel *accel)
{
	struct peer *peer = &mix->peer[accel->id];

	peer->seen = calloc(mix->count, 1);
	SIM_REQUIRE(peer->seen != NULL);
	sim_fill_random(&mix->random, peer->model + REGIONS_AT, SLOTS_AT - REGIONS_AT);
	memcpy(accel->memory, peer->model, SLOTS_AT);
	for (unsigned int i = 0; i < SLOTS; i++) {
		peer->slots[i].op.on_done = on_done;
		peer->slots[i].mix = mix;
		peer->slots[i].accel = accel;
		peer->slots[i].arrays = SLOTS_AT + (uint64_t)i * 3 * ARRAY;
	}
}

struct sim_mix_result
sim_mix(struct sim *sim, uint64_t count)
{
	unsigned int accelerators = sim->config.accelerators;
	struct mix mix = {.sim = sim, .random = ual_random(&sim->net.random), .count = count};
	uint64_t before;

	SIM_REQUIRE(sim->config.memory >= SIM_MIX_MEMORY &&
		    REGIONS_AT + accelerators * UAL_VCS * REGION <= SLOTS_AT);
	mix.peer = calloc(accelerators, sizeof(*mix.peer));
	SIM_REQUIRE(mix.peer != NULL);
	for (unsigned int id = 0; id < accelerators; id++)
		prepare(&mix, &sim->accel[id]);
	for (unsigned int i = 0; i < SLOTS * accelerators; i++)
		start(&mix.peer[i % accelerators].slots[i / accelerators]);
	do
		before = mix.result.done;
	while (before < count && SIM_RUN_UNTIL(sim, mix.result.done > before, SIM_PATIENCE));

	for (unsigned int id = 0; id < accelerators; id++) {
		mix.result.wrong_memories +=
			memcmp(sim->accel[id].memory, mix.peer[id].model, SLOTS_AT) != 0;
		free(mix.peer[id].seen);
	}
	free(mix.peer);
	return mix.result;
}
