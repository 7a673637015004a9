/*
 * How long a client spins before it sleeps. If it shares a core with the worker that it waits for,
 * spinning only delays the answer. So it spins briefly while spins fail, but tries again now and
 * then.
 */
#pragma once

#include "util/common.h"

struct ual_spin {
	unsigned int failures; /**< Waits in a row that ended in sleep. */
	bool slept;            /**< In this wait. */
};

/** The full time is about the cost of going to sleep and being woken. */
static inline uint64_t
ual_spin_time(const struct ual_spin *spin)
{
	return spin->failures < 2 || spin->failures % 32 == 0 ? 50 * UAL_US : 2 * UAL_US;
}

/** Notes that something has happened, after some spinning. */
static inline void
ual_spin_end(struct ual_spin *spin)
{
	spin->failures = spin->slept ? spin->failures + 1 : 0;
	spin->slept = false;
}
