/*
 * The simulated pod that the frame, TL and queue fuzzers disturb. Each input gets a new one.
 *
 * It has three accelerators on a switch, where group 0 holds them all and group 1 the first two;
 * or two accelerators on a direct link. An input's first two bytes are enum scene_option.
 */
#pragma once

#include "fuzz/input.h"
#include "sim/sim.h"

#define SCENE_MEMORY (32 << 10)
#define SCENE_GUARDED (4 << 10)
#define SCENE_OPS 32

enum scene_option {
	SCENE_DIRECT = 0x01,
	SCENE_VLAN = 0x02,
	SCENE_UDP = 0x04,
	SCENE_DISCOVER = 0x08,
	SCENE_SMALL_MTU = 0x10,
	SCENE_COLD = 0x20, /**< The steps begin before the links are up. */
	SCENE_ISA = 0xc0,  /**< How many levels below the CPU's best vector code. */
	SCENE_TL = 0xf00,  /**< Which credits and other settings the TL has. */
	SCENE_STANDBY = 0x1000,
	SCENE_SPEC_RECOVERY = 0x2000,
	SCENE_SECURITY = 0xc000, /**< enum ual_security; or 3, integrity with a trusted switch. */
};

/** A step's first byte. Each fuzzer numbers its own steps from SCENE_STEPS. */
enum scene_step {
	SCENE_WAIT,    /**< The logarithm of a time. */
	SCENE_OPERATE, /**< A well-behaved client posts an operation, */
	SCENE_POST,    /**< or all such clients post a job. */
	SCENE_FLAP,    /**< A host's Ethernet port goes down and comes back. */
	SCENE_STALL,   /**< A host stops taking turns, or resumes. */
	SCENE_STEPS
};

struct scene {
	struct sim *sim;
	struct sim_op op[SCENE_OPS];
	unsigned int op_count;
	/** The input has spoken in the name of others than accelerator 0, who may write anywhere.
	 */
	bool impersonated;
};

typedef void scene_step_fn(struct scene *scene, struct fuzz_input *step);

/** Takes the input's options. `planes` and `raw` are as in struct sim_config. */
void scene_begin(struct scene *scene, struct fuzz_input *input, unsigned int planes, uint64_t raw);

/** Plays the rest of the input, with `own` as the fuzzer's `count` kinds of step. */
void scene_play(struct scene *scene, struct fuzz_input *input, scene_step_fn *const *own,
		unsigned int count);

/** Runs for that long, or less if there is much to do. */
void scene_run(struct scene *scene, uint64_t duration);

/** Takes a byte that names a host. */
struct sim_host *scene_host(const struct scene *scene, struct fuzz_input *step);

/**
 * Resets or recovers every link, and destroys the pod. Aborts unless every operation ended, no
 * buffer leaked, guarded memory is untouched, and the pod carries data again.
 */
void scene_end(struct scene *scene);
