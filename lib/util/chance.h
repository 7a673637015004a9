/* Seeded random choices. */
#pragma once

#include "util/common.h"

/** From 0 up to, but not including, 1. */
static inline double
ual_random_unit(uint64_t *state)
{
	return (double)(ual_random(state) >> 11) * 0x1p-53;
}

/** True with that chance. A chance of 0 uses no random number. */
static inline bool
ual_chance(uint64_t *state, double chance)
{
	return chance > 0 && ual_random_unit(state) < chance;
}
