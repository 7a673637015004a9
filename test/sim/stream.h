/* A steady load: one operation, repeated with a fixed number under way. */
#pragma once

#include "sim/sim.h"

struct sim_stream {
	uint64_t bytes;    /**< Of the operations that succeeded. */
	uint64_t failures; /**< Operations that did not. Each is repeated like any other. */
	unsigned int last_failure;

	struct sim_accel *accel;
	unsigned int open;
	bool stopping;
	struct sim_stream_op {
		struct sim_op op;
		struct sim_stream *stream;
	} ops[];
};

/** Operation k of the `depth` has its remote address k lengths on. */
struct sim_stream *sim_stream_start(struct sim_accel *accel, struct ual_sqe sqe,
				    unsigned int depth);

/** Runs until what is under way is done, and frees the stream. Returns its failures. */
uint64_t sim_stream_finish(struct sim_stream *stream);
