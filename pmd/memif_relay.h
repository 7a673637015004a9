/*
 * Stands between DPDK's memif driver and its peers, on the control socket only.
 *
 * The driver unmaps a connection's memory as soon as it hears that the peer has gone, on its own
 * thread and with no notice, even under a worker that is copying a frame. The relay passes on
 * every message unchanged, but holds back that news until its user has stopped using the port.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "util/common.h"

struct ual_memif_relay;

struct ual_memif_address {
	struct sockaddr_un un;
	socklen_t length;
};

enum ual_memif_event {
	UAL_MEMIF_CONNECTED, /**< The port with this ID may be used. */
	UAL_MEMIF_ENDING,    /**< It must be out of use by the time the call returns. */
	UAL_MEMIF_ENDED,     /**< The driver is done with a connection, or an attempt. No ID. */
};

struct ual_memif_relay_config {
	bool server;                     /**< The driver listens, and so peers call the relay. */
	struct ual_memif_address driver; /**< The socket that the driver was given. */
	struct ual_memif_address peer;   /**< The socket that peers know. */
	/** Called on the relay's thread. */
	void (*notify)(void *arg, enum ual_memif_event event, uint32_t id);
	void *arg;
};

/** Listens, and starts a thread. Returns 0 or a negative errno. */
int ual_memif_relay_start(const struct ual_memif_relay_config *config,
			  struct ual_memif_relay **result);

/** Ends every connection, waits for the driver to let go, and removes the socket. Takes NULL. */
void ual_memif_relay_stop(struct ual_memif_relay *relay);
