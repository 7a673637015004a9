/*
 * Random operations of every kind, checked against a plain model of memory.
 *
 * Each source and VC has a region of its own in each peer, where its operations take effect in
 * order, so the model knows what every get and fetch must return. Regions share beats with their
 * neighbours. All sources also add to one counter in each peer, and must see each value once.
 */
#pragma once

#include "sim/sim.h"

/** The memory that a pod of up to 16 accelerators needs for this. */
#define SIM_MIX_MEMORY (4 << 20)

/** Of a run. All is well if `done` is what was asked for, and the rest are 0. */
struct sim_mix_result {
	uint64_t done;
	uint64_t failed;
	uint64_t wrong_results;  /**< Operations that left the wrong local bytes or value. */
	uint64_t wrong_memories; /**< Accelerators that differ from the model at the end. */
};

/** Runs `count` operations in all. If they stop making progress, the pod can only be destroyed. */
struct sim_mix_result sim_mix(struct sim *sim, uint64_t count);
