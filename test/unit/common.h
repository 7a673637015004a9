/* What many unit tests need. */
#pragma once

#include <criterion/criterion.h>

#include "util/cpu.h"

/** Runs a statement at each level of vector code that this CPU has, and leaves the best in force.
 */
#define FOR_EACH_ISA \
	for (enum ual_isa isa_ = 0; isa_ <= ual_isa_best() && (ual_isa_level = isa_, true); isa_++)

static inline unsigned int
below(uint64_t *seed, unsigned int limit)
{
	return ual_random(seed) % limit;
}

static inline void
fill_random(uint64_t *seed, uint8_t *bytes, size_t count)
{
	for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
		uint64_t value = ual_random(seed);

		memcpy(bytes + at, &value, ual_min(count - at, sizeof(value)));
	}
}

#define assert_same(got, expected, size, ...) \
	cr_assert(memcmp(got, expected, size) == 0, __VA_ARGS__)

/** Equality of integers that shows both on failure. */
#define assert_equal(got, expected) \
	do { \
		unsigned long long got_ = (got), expected_ = (expected); \
		cr_assert(got_ == expected_, "%s is %#llx, not %#llx", #got, got_, expected_); \
	} while (0)
