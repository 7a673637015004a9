#include "unit/common.h"
#include "util/timer.h"

#define TIMERS 50

static struct ual_timer timer[TIMERS];
static uint64_t due[TIMERS];
static uint64_t now, last_due;

static void
fire(struct ual_timer *fired)
{
	uint64_t *when = &due[fired - timer];

	cr_assert(*when <= now && *when >= last_due);
	last_due = *when;
	*when = UAL_NEVER;
}

Test(timer, each_fires_once_in_order_at_its_earliest_time)
{
	struct ual_timer_slot heap[TIMERS];
	struct ual_timers timers = {.heap = heap};
	uint64_t seed = 1;

	for (unsigned int i = 0; i < TIMERS; i++) {
		ual_timer_init(&timer[i], fire);
		due[i] = UAL_NEVER;
	}
	for (; now < 20000; now += below(&seed, 10)) {
		unsigned int chosen = below(&seed, TIMERS);
		uint64_t when = now + below(&seed, 500), next = UAL_NEVER;

		ual_timer_arm(&timers, &timer[chosen], when);
		due[chosen] = ual_min(due[chosen], when);
		ual_timers_run(&timers, now);
		for (unsigned int i = 0; i < TIMERS; i++)
			next = ual_min(next, due[i]);
		cr_assert_gt(next, now);
		assert_equal(ual_timers_next(&timers), next);
	}
}
