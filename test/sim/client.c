/* The client's side of an accelerator's queue pairs. */
#include "sim/sim.h"

void
sim_submit(struct sim_accel *accel, struct sim_op *op)
{
	const struct ual_sqe *sqe = &op->sqe;
	unsigned int planes = accel->host->sim->config.planes;
	unsigned int first = ual_plane_of(sqe->peer, sqe->remote, planes);
	uint64_t pages = ual_div_up(sqe->remote % UAL_PAGE + sqe->bytes, UAL_PAGE);

	SIM_REQUIRE(accel->port[0].shared != NULL && accel->op_count < UAL_QUEUE_DEPTH);
	if (sqe->opcode == UAL_OPCODE_POST) {
		first = op->plane;
		pages = 1;
	}
	op->sqe.cookie = (uintptr_t)op;
	op->done = false;
	op->status = UAL_STATUS_OKAY;
	op->value = 0;
	op->parts = ual_max(ual_min(pages, planes), 1);
	LIST_INSERT_HEAD(&accel->ops, op, entry);
	accel->op_count++;
	for (unsigned int i = 0; i < op->parts; i++) {
		struct ual_queue_pair *shared = accel->port[(first + i) % planes].shared;
		uint32_t tail = atomic_load_explicit(&shared->sq_tail, memory_order_relaxed);

		shared->sq[tail % UAL_QUEUE_DEPTH] = *sqe;
		atomic_store_explicit(&shared->sq_tail, tail + 1, memory_order_release);
	}
	sim_wake(accel->host);
}

static void
finish(struct sim_accel *accel, struct sim_op *op)
{
	LIST_REMOVE(op, entry);
	accel->op_count--;
	op->done = true;
	if (op->on_done != NULL)
		op->on_done(op);
}

static void
reap_port(struct sim_accel *accel, struct sim_port *port)
{
	while (port->reaped != port->shared->cq_tail) {
		const struct ual_cqe *cqe = &port->shared->cq[port->reaped++ % UAL_QUEUE_DEPTH];
		struct sim_op *op;

		memcpy(&op, &cqe->cookie, sizeof(cqe->cookie));
		if (op == NULL)
			continue;
		SIM_REQUIRE(op->parts > 0);
		if (op->status == UAL_STATUS_OKAY)
			op->status = cqe->status;
		op->value |= cqe->value;
		if (--op->parts == 0)
			finish(accel, op);
	}
}

void
sim_reap(struct sim_accel *accel)
{
	for (unsigned int plane = 0; plane < accel->host->sim->config.planes; plane++)
		if (accel->port[plane].shared != NULL)
			reap_port(accel, &accel->port[plane]);
}

void
sim_abandon(struct sim_accel *accel)
{
	/* Those that `on_done` submits go in front, and are not affected. */
	for (struct sim_op *op = LIST_FIRST(&accel->ops), *next; op != NULL; op = next) {
		next = LIST_NEXT(op, entry);
		op->status = UAL_STATUS_CANCELLED;
		finish(accel, op);
	}
}

unsigned int
sim_wait(struct sim *sim, const struct sim_op *op)
{
	SIM_REQUIRE(SIM_RUN_UNTIL(sim, op->done, SIM_PATIENCE));
	return op->status;
}

unsigned int
sim_do(struct sim_accel *accel, struct ual_sqe sqe)
{
	struct sim_op op = {.sqe = sqe};

	sim_submit(accel, &op);
	return sim_wait(accel->host->sim, &op);
}
