/*
 * One-shot timers for one thread, in a binary heap.
 *
 * A timer can only be brought forward. To put a deadline off, its owner just notes the new time,
 * and arms the timer again when it fires early. So a deadline that keeps receding costs nothing.
 */
#pragma once

#include "util/common.h"

struct ual_timer {
	uint64_t when; /**< UAL_NEVER while it is not armed. */
	unsigned int position;
	void (*fire)(struct ual_timer *timer);
};

/** Repeats the time, as timers lie far apart and comparing them would miss the cache. */
struct ual_timer_slot {
	uint64_t when;
	struct ual_timer *timer;
};

struct ual_timers {
	struct ual_timer_slot *heap; /**< The owner provides room for every timer. */
	unsigned int count;
};

static inline void
ual_timer_init(struct ual_timer *timer, void (*fire)(struct ual_timer *))
{
	*timer = (struct ual_timer){.when = UAL_NEVER, .fire = fire};
}

void ual_timer_advance(struct ual_timers *timers, struct ual_timer *timer, uint64_t when);

/** Makes the timer fire no later than `when`. */
static inline void
ual_timer_arm(struct ual_timers *timers, struct ual_timer *timer, uint64_t when)
{
	if (when < timer->when)
		ual_timer_advance(timers, timer, when);
}

static inline uint64_t
ual_timers_next(const struct ual_timers *timers)
{
	return timers->count == 0 ? UAL_NEVER : timers->heap[0].when;
}

/** Fires those that are due. One that arms itself again must name a time after `now`. */
void ual_timers_run(struct ual_timers *timers, uint64_t now);
