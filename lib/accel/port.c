#include "accel/port.h"

static void
receive(struct ual_link *link)
{
	struct ual_port *port = ual_port_of(link);
	struct ual_txn *txn;

	while ((txn = ual_link_next(link)) != NULL) {
		if (txn->kind != UAL_TXN_REQUEST) {
			ual_originator_response(port, txn);
			ual_link_retire(link, txn);
		} else if (ual_unlikely(port->partner != UAL_SWITCH_ID &&
					txn->src != port->partner)) {
			/* On a direct link there is no switch to have checked the source. */
			link->counters[UAL_C_FORGED_SOURCE]++;
			ual_link_retire(link, txn);
		} else {
			ual_complete(port, txn);
			ual_link_send(link, UAL_TL_RESPONSES, txn);
		}
	}
}

static const struct ual_link_ops port_ops = {
	.receive = receive,
	.fill = ual_originator_fill,
	.up = ual_originator_up,
	.down = ual_originator_down,
};

struct ual_port *
ual_port_create(struct ual_engine *engine, const struct ual_port_config *config)
{
	struct ual_port *port = ual_engine_alloc(engine, sizeof(*port));

	if (port == NULL || ual_engine_add_link(engine, &port->link, &port_ops, &config->link,
						config->plane, config->id, config->partner) < 0)
		return NULL;
	port->engine = engine;
	port->id = config->id;
	port->partner = config->partner;
	port->plane = config->plane;
	port->planes = config->planes;
	port->memory = config->memory;
	port->memory.local_bytes = ual_max(config->memory.local_bytes, config->memory.bytes);
	ual_originator_init(port);
	return port;
}

struct ual_link *
ual_port_link(struct ual_port *port)
{
	return &port->link;
}

void
ual_port_set_exports(struct ual_port *port, const struct ual_exports *exports)
{
	port->exports = exports;
	memset(port->allowed, 0, sizeof(port->allowed));
}
