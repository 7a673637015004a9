/* A host's poll loop, which takes a turn only when there is a reason to. */
#include "sim/sim.h"

#define RING_FRAMES 4096

void
sim_wake(struct sim_host *host)
{
	struct sim_net *net = &host->sim->net;

	ual_engine_set_time(host->engine, net->now);
	ual_timer_arm(&net->events, &host->turn, net->now + host->sim->config.turn);
}

static void
enqueue(struct sim_host *host, struct sim_frame *frame)
{
	if (host->ring_length == RING_FRAMES) {
		frame->to->in.tail_drops++;
		free(frame);
		return;
	}
	STAILQ_INSERT_TAIL(&host->ring, frame, entry);
	host->ring_length++;
	sim_wake(host);
}

static void
receive(struct sim_station *station, struct sim_frame *frame)
{
	enqueue(UAL_CONTAINER_OF(station, struct sim_host, station), frame);
}

static void
receive_standby(struct sim_station *station, struct sim_frame *frame)
{
	enqueue(UAL_CONTAINER_OF(station, struct sim_host, standby), frame);
}

static void
empty_ring(struct sim_host *host, bool deliver)
{
	for (; host->ring_length > 0; host->ring_length--) {
		struct sim_frame *frame = STAILQ_FIRST(&host->ring);

		STAILQ_REMOVE_HEAD(&host->ring, entry);
		if (deliver)
			ual_iface_rx(frame->to == &host->standby ? host->standby_iface
								 : host->iface,
				     frame->bytes, frame->length);
		free(frame);
	}
}

void
sim_host_flush(struct sim_host *host)
{
	empty_ring(host, false);
}

/* Builds frames until the port has enough to stay busy past the next turn. */
static void
transmit(struct sim_host *host, struct ual_iface *iface, struct sim_station *station)
{
	struct sim_net *net = &host->sim->net;
	const struct sim_cable *out = &station->out;
	uint64_t turn = host->sim->config.turn;
	uint8_t frame[UAL_MAX_FRAME];

	while (out->busy_until <= net->now + turn) {
		size_t length = ual_iface_tx(iface, frame);

		if (length == 0)
			return;
		sim_net_send(net, station, frame, length);
	}
	if (ual_iface_has_tx(iface))
		ual_timer_arm(&net->events, &host->turn,
			      ual_max(out->busy_until - turn, net->now + turn));
}

static void
take_turn(struct ual_timer *timer)
{
	struct sim_host *host = UAL_CONTAINER_OF(timer, struct sim_host, turn);
	struct sim_net *net = &host->sim->net;

	if (host->stalled)
		return;
	ual_engine_set_time(host->engine, net->now);
	empty_ring(host, true);
	ual_engine_poll(host->engine);
	transmit(host, host->iface, &host->station);
	if (host->standby_iface != NULL)
		transmit(host, host->standby_iface, &host->standby);
	if (ual_engine_sweep(host->engine))
		sim_wake(host);
	for (unsigned int i = 0; i < host->accel_count; i++)
		sim_reap(&host->accel[i]);
	ual_timer_arm(
		&net->events, timer,
		ual_max(ual_engine_deadline(host->engine), net->now + host->sim->config.turn));
}

void
sim_host_init(struct sim *sim, struct sim_host *host)
{
	host->sim = sim;
	host->station.out.path = sim->config.out;
	host->station.in.path = sim->config.in;
	host->station.receive = receive;
	sim_net_attach(&sim->net, &host->station);
	if (sim->config.standby) {
		host->standby = host->station;
		host->standby.receive = receive_standby;
		sim_net_attach(&sim->net, &host->standby);
	}
	ual_timer_init(&host->turn, take_turn);
	STAILQ_INIT(&host->ring);
}

void
sim_stall(struct sim_host *host, bool stalled)
{
	host->stalled = stalled;
	sim_wake(host);
}

void
sim_cut(struct sim_host *host, bool cut)
{
	host->station.out.path.cut = cut;
	host->station.in.path.cut = cut;
}

void
sim_run(struct sim *sim, uint64_t duration)
{
	uint64_t limit = sim->net.now + duration;

	while (sim_net_step(&sim->net, limit))
		;
}
