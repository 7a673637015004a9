#include "sim/stream.h"

static void
on_done(struct sim_op *op)
{
	struct sim_stream *stream = UAL_CONTAINER_OF(op, struct sim_stream_op, op)->stream;

	if (op->status == UAL_STATUS_OKAY) {
		stream->bytes += op->sqe.bytes;
	} else {
		stream->failures++;
		stream->last_failure = op->status;
	}
	if (stream->stopping)
		stream->open--;
	else
		sim_submit(stream->accel, op);
}

struct sim_stream *
sim_stream_start(struct sim_accel *accel, struct ual_sqe sqe, unsigned int depth)
{
	struct sim_stream *stream = calloc(1, sizeof(*stream) + depth * sizeof(stream->ops[0]));

	SIM_REQUIRE(stream != NULL);
	stream->accel = accel;
	stream->open = depth;
	for (unsigned int i = 0; i < depth; i++, sqe.remote += sqe.bytes) {
		stream->ops[i] = (struct sim_stream_op){{.sqe = sqe, .on_done = on_done}, stream};
		sim_submit(accel, &stream->ops[i].op);
	}
	return stream;
}

uint64_t
sim_stream_finish(struct sim_stream *stream)
{
	uint64_t failures;

	stream->stopping = true;
	SIM_REQUIRE(SIM_RUN_UNTIL(stream->accel->host->sim, stream->open == 0, SIM_PATIENCE));
	failures = stream->failures;
	free(stream);
	return failures;
}
