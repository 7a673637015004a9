/* What the point-to-point benchmark's set-up (rma.c) hands to its measuring (rma_measure.c). */
#pragma once

#include "bench/meeting.h"
#include "bench/rma.h"

struct ual_rma {
	struct ual_rma_config config; /**< With the pair, the ranks and the sweep settled. */
	uint16_t pair[2];
	bool one_sided; /**< The target runs nothing, and is not a rank. */
	uint64_t window;
	void *saved; /**< What a one-sided target's window held. */

	struct ual_team team;
	struct ual_meeting *meeting;
	struct ual_flow *flows; /**< One for each local rank; `dev` is NULL if it sends nothing. */
};

/** Measures one size, together with the other hosts. The caller releases the row. */
int ual_rma_measure(struct ual_rma *rma, uint64_t bytes, json_t **row, struct ual_error *error);
