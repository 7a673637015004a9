/*
 * Each slot makes one operation after another on a place of its own in its peer: a counter, bytes
 * that it writes, and bytes that it reads. Six bits of each such byte follow from its address.
 */
#include "sim/load.h"

#include "sim/check.h"

#define SLOTS_PER_PEER 4
#define LONGEST 600

enum {
	COUNTER_AT = 0,
	WRITTEN_AT = UAL_BEAT,
	READ_AT = WRITTEN_AT + 1024,
	PLACE = READ_AT + 1024 - UAL_BEAT,
};

#define FREE_BITS 3

static uint8_t
mark(uint64_t addr)
{
	return (addr * UINT64_C(0x9e3779b97f4a7c15) >> 56 | 0x80) & ~FREE_BITS;
}

static uint64_t
place_of(const struct sim_load_slot *slot)
{
	return (uint64_t)(slot - slot->load->slots) * PLACE;
}

/* Whether each byte is right for its address, or else 0. */
static bool
is_sound(const uint8_t *bytes, uint64_t addr, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (bytes[i] != 0 && (bytes[i] & ~FREE_BITS) != mark(addr + i))
			return false;
	return true;
}

static void
start(struct sim_load_slot *slot)
{
	uint64_t *random = &slot->load->random;
	uint64_t kind = sim_below(random, 3), unit = sim_below(random, 2) ? UAL_BEAT : 1;
	uint64_t bytes = ual_align_up(1 + sim_below(random, LONGEST), unit);
	uint64_t at = place_of(slot) + sim_below(random, UAL_BLOCK) / unit * unit;
	uint64_t local = SIM_LOAD_SPAN + place_of(slot), version = ual_random(random) & FREE_BITS;

	if (kind == 0) {
		slot->op.sqe = sim_put(slot->to->id, at + WRITTEN_AT, local, bytes);
		for (size_t i = 0; i < bytes; i++)
			slot->from->memory[local + i] = mark(at + WRITTEN_AT + i) | version;
	} else if (kind == 1) {
		slot->op.sqe = sim_get(slot->to->id, at + READ_AT, local, bytes);
		memset(slot->from->memory + local, 0, bytes);
	} else {
		slot->op.sqe = sim_atomic(slot->to->id, place_of(slot) + COUNTER_AT, UAL_UPLI_ADD,
					  sizeof(uint64_t), 1);
	}
	slot->op.sqe.vc = sim_below(random, UAL_VCS);
	sim_submit(slot->from, &slot->op);
}

/* Criterion's assertions are too slow to pass so often. */
static void
require(bool holds, const char *otherwise)
{
	if (!holds)
		cr_assert_fail("%s", otherwise);
}

static void
check(struct sim_load_slot *slot)
{
	const struct ual_sqe *sqe = &slot->op.sqe;

	if (sqe->opcode == UAL_OPCODE_ATOMIC && !slot->succeeded) {
		slot->most++;
	} else if (sqe->opcode == UAL_OPCODE_ATOMIC) {
		require(slot->op.value >= slot->least, "an atomic was lost");
		require(slot->op.value <= slot->most, "an atomic happened twice");
		slot->least = slot->most = slot->op.value + 1;
	} else if (slot->succeeded) {
		require(memcmp(slot->from->memory + sqe->local, slot->to->memory + sqe->remote,
			       sqe->bytes) == 0,
			"a false success");
	} else {
		require(is_sound(slot->from->memory + sqe->local, sqe->remote, sqe->bytes) &&
				is_sound(slot->to->memory + sqe->remote, sqe->remote, sqe->bytes),
			"a failed operation left garbage");
	}
}

static void
on_done(struct sim_op *op)
{
	struct sim_load_slot *slot = UAL_CONTAINER_OF(op, struct sim_load_slot, op);
	struct sim_load *load = slot->load;

	slot->succeeded = op->status == UAL_STATUS_OKAY;
	check(slot);
	load->successes += slot->succeeded;
	load->failures += !slot->succeeded;
	load->statuses |= (uint64_t)!slot->succeeded << op->status;
	if (load->stopping)
		load->open--;
	else
		start(slot);
}

struct sim_load *
sim_load_start(struct sim *sim, unsigned int first, unsigned int count)
{
	unsigned int slots = count * (count - 1) * SLOTS_PER_PEER;
	struct sim_load *load = calloc(1, sizeof(*load) + slots * sizeof(load->slots[0]));

	SIM_REQUIRE(load != NULL && slots * PLACE <= SIM_LOAD_SPAN && sim->config.planes == 1);
	*load = (struct sim_load){.sim = sim,
				  .first = first,
				  .count = count,
				  .open = slots,
				  .random = ual_random(&sim->net.random),
				  .slot_count = slots};
	for (unsigned int id = first; id < first + count; id++)
		memset(sim->accel[id].memory, 0, SIM_LOAD_SPAN);
	for (unsigned int i = 0; i < slots; i++) {
		struct sim_load_slot *slot = &load->slots[i];
		unsigned int from = i % count, to = (from + 1 + i / count % (count - 1)) % count;

		*slot = (struct sim_load_slot){.op.on_done = on_done,
					       .load = load,
					       .from = &sim->accel[first + from],
					       .to = &sim->accel[first + to]};
		for (uint64_t at = place_of(slot) + READ_AT; at < place_of(slot) + PLACE; at++)
			slot->to->memory[at] = mark(at);
		start(slot);
	}
	return load;
}

static bool
all_succeed(const struct sim_load *load)
{
	for (unsigned int i = 0; i < load->slot_count; i++)
		if (!load->slots[i].succeeded)
			return false;
	return true;
}

static void
run_until_all_succeed(struct sim_load *load)
{
	for (unsigned int i = 0; i < load->slot_count; i++)
		load->slots[i].succeeded = false;
	cr_assert(SIM_RUN_UNTIL(load->sim, all_succeed(load),
				load->sim->config.link_timeout +
					4 * load->sim->config.transaction_timeout),
		  "traffic has not resumed; its failures were %#" PRIx64, load->statuses);
}

void
sim_load_heals(struct sim_load *load)
{
	uint64_t failures;

	/* The successes of the first round may be of operations from before a fault. */
	run_until_all_succeed(load);
	run_until_all_succeed(load);
	failures = load->failures;
	run_until_all_succeed(load);
	CHECK_EQ(load->failures, failures);
}

void
sim_load_finish(struct sim_load *load)
{
	load->stopping = true;
	cr_assert(SIM_RUN_UNTIL(load->sim, load->open == 0, SIM_PATIENCE));
	for (unsigned int i = 0; i < load->slot_count; i++) {
		const struct sim_load_slot *slot = &load->slots[i];
		uint64_t at = place_of(slot), counter = ual_load64(slot->to->memory + at);

		require(counter >= slot->least && counter <= slot->most, "a counter is wrong");
		at += WRITTEN_AT;
		require(is_sound(slot->to->memory + at, at, PLACE - WRITTEN_AT), "garbage");
		memset(slot->to->memory + at, 0, PLACE - WRITTEN_AT);
		ual_store64(slot->to->memory + place_of(slot), 0);
	}
	for (unsigned int id = load->first; id < load->first + load->count; id++) {
		const uint64_t *counters = load->sim->accel[id].port[0].link->counters;

		require(is_filled(load->sim->accel[id].memory, SIM_LOAD_SPAN, 0), "garbage");
		/* Garbage that has done no harm shows here. */
		CHECK_EQ(counters[UAL_C_STRAY_RESPONSES] + counters[UAL_C_BAD_RESPONSES], 0);
		if (counters[UAL_C_POISONED_HALVES] == 0)
			CHECK_EQ(counters[UAL_C_TARGET_ABORTS], 0);
	}
	free(load);
}
