/* Ends connections at a fixed time. An idle time-out alone lets a client stay by trickling bytes.
 */
#pragma once

#include "util/common.h"

struct ual_deadlines;
struct ual_deadline;

/** Starts a thread, which has the caller's signal mask. NULL if it cannot. */
struct ual_deadlines *ual_deadlines_start(void);

/** After the last deadline has been removed. Accepts NULL. */
void ual_deadlines_stop(struct ual_deadlines *deadlines);

/** Shuts the socket down at the time `at`, or up to a second later. NULL without memory. */
struct ual_deadline *ual_deadline_add(struct ual_deadlines *deadlines, int fd, uint64_t at);

void ual_deadline_move(struct ual_deadline *deadline, uint64_t at);

/** Before the socket is closed. Accepts NULL. */
void ual_deadline_remove(struct ual_deadlines *deadlines, struct ual_deadline *deadline);
