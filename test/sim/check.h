/* What the simulator's tests assert again and again. */
#pragma once

#include <criterion/criterion.h>
#include <inttypes.h>

#include "sim/mix.h"
#include "sim/raw.h"
#include "sim/stream.h"

/** Under the sanitizers a long test has a tenth of its length, or only some of its settings. */
#ifdef __SANITIZE_ADDRESS__
#define SANITIZED true
#else
#define SANITIZED false
#endif
#define SCALED(count) (SANITIZED ? (count) / 10 : (count))

#define CHECK_EQ(actual, expected) \
	do { \
		uint64_t check_is = (actual), check_wanted = (expected); \
		cr_assert_eq(check_is, check_wanted, "%s is %#" PRIx64 ", not %#" PRIx64, #actual, \
			     check_is, check_wanted); \
	} while (0)

/** A counter of an accelerator's link on plane 0, at its own end or at the switch's. */
#define AT_ACCEL(sim, id, name) ((sim)->accel[id].port[0].link->counters[UAL_C_##name])
#define AT_SWITCH(sim, id, name) ((sim)->plane[0].link[id]->counters[UAL_C_##name])

/** Loses a tenth of the frames, and does everything else to some. */
extern const struct sim_path awful_path;

/** The least that a TL may release, with every form uncompressed. */
extern const struct ual_tl_config tiny_tl;

/** For sim_config's `tl`. */
const struct ual_tl_config *tiny_everywhere(unsigned int plane, unsigned int local,
					    unsigned int partner);

bool is_filled(const uint8_t *bytes, size_t count, uint8_t value);

/** Runs mixed operations, all of which must be right, without a link going down. */
void check_mix(struct sim *sim, uint64_t count);

/** Asserts that the pod comes to rest with no buffer, tag or credit missing, and destroys it. */
void finish(struct sim *sim);
