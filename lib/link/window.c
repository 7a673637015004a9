#include "link/window.h"

/* With fewer, a frame's explicit header would leave no flit to carry an Ack. */
#define SMALLEST 2

/* A loss on a path that was nearly idle says little, so at least this much is taken as in flight.
 */
#define LEAST_EVIDENCE 64

/* The n-th round after a cut adds n / GROWTH_SCALE flits, up to LONGEST_STEP. */
#define GROWTH_SCALE 4
#define LONGEST_STEP 64

void
ual_window_init(struct ual_window *window)
{
	*window = (struct ual_window){.size = UAL_WINDOW_UNLIMITED};
	TAILQ_INIT(&window->waiting);
}

void
ual_share_leave(struct ual_share *share)
{
	if (share->waiting)
		TAILQ_REMOVE(&share->window->waiting, share, entry);
	share->waiting = false;
}

unsigned int
ual_share_contend(struct ual_share *share, unsigned int in_flight, unsigned int wanted)
{
	struct ual_window *window = share->window;
	const struct ual_share *first = TAILQ_FIRST(&window->waiting);
	unsigned int used = window->in_flight - share->counted + in_flight;
	unsigned int room = 0;

	if (used < window->size && (first == NULL || first == share))
		room = window->size - used;
	window->binding |= room < wanted;
	if (room > 0 || share->suspect) {
		ual_share_leave(share);
	} else if (!share->waiting) {
		share->waiting = true;
		TAILQ_INSERT_TAIL(&window->waiting, share, entry);
	}
	return ual_min(room, wanted);
}

void
ual_window_on_ack(struct ual_window *window, unsigned int flits)
{
	window->acked += flits;
	if (window->acked < window->size)
		return;
	if (window->binding) {
		window->rounds = ual_min(window->rounds + 1, LONGEST_STEP * GROWTH_SCALE);
		window->fraction += window->rounds;
		window->size += window->fraction / GROWTH_SCALE;
		window->fraction %= GROWTH_SCALE;
	}
	window->acked = 0;
	window->binding = false;
}

void
ual_window_on_loss(struct ual_window *window, uint64_t now, uint64_t round_trip)
{
	unsigned int used = ual_min(window->size, ual_max(window->in_flight, LEAST_EVIDENCE));

	if (now < window->cut_until)
		return;
	window->cut_until = now + round_trip;
	window->size = ual_max(used / 2, SMALLEST);
	window->acked = 0;
	window->rounds = 0;
}
