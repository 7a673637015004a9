#include "util/timer.h"

static void
put(struct ual_timers *timers, unsigned int position, struct ual_timer_slot slot)
{
	timers->heap[position] = slot;
	slot.timer->position = position;
}

void
ual_timer_advance(struct ual_timers *timers, struct ual_timer *timer, uint64_t when)
{
	unsigned int at = timer->when == UAL_NEVER ? timers->count++ : timer->position;

	timer->when = when;
	for (; at > 0 && timers->heap[(at - 1) / 2].when > when; at = (at - 1) / 2)
		put(timers, at, timers->heap[(at - 1) / 2]);
	put(timers, at, (struct ual_timer_slot){when, timer});
}

static void
remove_first(struct ual_timers *timers)
{
	struct ual_timer_slot *heap = timers->heap;
	struct ual_timer_slot last = heap[--timers->count];
	unsigned int at = 0;

	for (unsigned int child = 1; child < timers->count; child = 2 * at + 1) {
		if (child + 1 < timers->count && heap[child + 1].when < heap[child].when)
			child++;
		if (heap[child].when >= last.when)
			break;
		put(timers, at, heap[child]);
		at = child;
	}
	put(timers, at, last);
}

void
ual_timers_run(struct ual_timers *timers, uint64_t now)
{
	while (ual_timers_next(timers) <= now) {
		struct ual_timer *timer = timers->heap[0].timer;

		remove_first(timers);
		timer->when = UAL_NEVER;
		timer->fire(timer);
	}
}
