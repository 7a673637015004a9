/* From a frame to the device: carrier, then DL, then TL. */
#include "link/link.h"

/* These return why the link must be reset, or NULL. */

static const char *
deliver(struct ual_link *link, struct ual_tl_stream *stream)
{
	unsigned int flits = ual_dl_unpack_end(stream, &link->dl.rx_carry);
	enum ual_tl_error error;

	if (flits == 0)
		return NULL;
	error = ual_tl_receive(&link->tl, stream, flits);
	if (ual_unlikely(!link->up)) {
		ual_link_check_up(link);
		/* Credits do not count until both releases are complete. */
		if (!link->up && error == UAL_TL_OK && link->tl.rx.arrived.head != NULL)
			error = UAL_TL_NO_CREDIT;
	}
	if (ual_unlikely(error != UAL_TL_OK)) {
		link->counters[UAL_C_TL_ERRORS]++;
		return ual_tl_errors[error].description;
	}
	link->ops->receive(link);
	return NULL;
}

static const char *
receive_flits(struct ual_link *link, const uint8_t *flit, unsigned int count)
{
	struct ual_tl_stream *stream = &link->context->stream;
	const char *failure = NULL;

	link->counters[UAL_C_RX_FLITS] += count;
	while (count > 0 && failure == NULL) {
		unsigned int batch = ual_min(count, UAL_DL_BATCH);

		ual_dl_unpack_begin(stream, &link->dl.rx_carry);
		if (ual_unlikely(ual_dl_receive(&link->dl, flit, batch, stream) < 0))
			return "a DL flit had impossible segment headers";
		flit += (size_t)batch * UAL_DL_FLIT;
		count -= batch;
		failure = deliver(link, stream);
	}
	return failure;
}

void
ual_link_receive(struct ual_link *link, const struct ual_frame *frame)
{
	uint64_t now = link->context->now;
	const char *failure = NULL;

	link->counters[UAL_C_RX_FRAMES]++;
	link->counters[UAL_C_RX_BYTES] += frame->length;
	switch (ual_carrier_receive(&link->carrier, frame, now)) {
	case UAL_CARRIER_FLITS:
		failure = receive_flits(link, frame->units, frame->header.count);
		ual_carrier_received(&link->carrier, frame, now);
		break;
	case UAL_CARRIER_RESTARTED:
		failure = "the partner restarted";
		break;
	case UAL_CARRIER_DONE:
		break;
	}
	if (ual_unlikely(failure != NULL))
		ual_link_reset(link, failure);
	ual_link_wake(link);
}
