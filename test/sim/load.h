/*
 * An endless load that may meet any fault, on plane 0. Operations may fail, but it asserts that
 * none reports a false success, no atomic happens twice, and no wrong byte reaches any memory.
 */
#pragma once

#include "sim/sim.h"

/** All that an encrypted address can be garbled to. Each accelerator needs twice as much memory. */
#define SIM_LOAD_SPAN (256 << 10)

struct sim_load {
	uint64_t successes;
	uint64_t failures;
	uint64_t statuses; /**< A bit for each that an operation has failed with. */

	struct sim *sim;
	unsigned int first;
	unsigned int count;
	unsigned int open;
	bool stopping;
	uint64_t random;
	unsigned int slot_count;
	struct sim_load_slot {
		struct sim_op op;
		struct sim_load *load;
		struct sim_accel *from;
		struct sim_accel *to;
		bool succeeded;
		uint64_t least; /**< What its counter may be. */
		uint64_t most;
	} slots[];
};

/** Between each two of `count` accelerators, whose memory it clears. */
struct sim_load *sim_load_start(struct sim *sim, unsigned int first, unsigned int count);

/** Asserts that all of it comes to work again, and then fails no more. */
void sim_load_heals(struct sim_load *load);

/** Lets it end, checks all memory, and frees it. */
void sim_load_finish(struct sim_load *load);
