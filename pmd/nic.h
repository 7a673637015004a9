/*
 * A host's NIC as a DPDK port with one queue pair: opening it, and moving frames between it and
 * the engine's interface.
 *
 * Its worker receives and transmits. One other thread, the monitor, does whatever may be slow.
 */
#pragma once

#include <stdatomic.h>

#include "host/host.h"
#include "memif_relay.h"

struct rte_mbuf;
struct rte_mempool;
struct ual_nic_kind;

/** What the monitor has last seen. */
struct ual_nic_sample {
	uint64_t rx_missed;
	uint64_t rx_errors;
	uint64_t rx_no_buffer;
	uint64_t tx_errors;
	uint32_t speed_mbps;
	uint32_t up;
};

struct ual_nic {
	/* Fixed once it is open. */
	struct ual_host *host;
	struct ual_host_nic *plan;
	const struct ual_nic_kind *kind;
	void *state; /**< The kind's own. */
	struct rte_mempool *rx_pool;
	struct rte_mempool *tx_pool;
	uint16_t port_id;
	bool probed;

	/* The worker's. */
	struct ual_nic_sample sample;
	bool fenced;          /**< Its driver must not be called, whatever `sample` says. */
	uint16_t tx_count;    /**< Frames built that the port has not yet taken. */
	uint64_t tx_progress; /**< When it last took one, or had none waiting. */
	struct rte_mbuf *tx[UAL_MAX_BURST];
	uint64_t counters[UAL_NIC_COUNTER_COUNT];

	/* The monitor's. */
	struct ual_nic_sample reported;
	bool started;
	bool redials; /**< A memif client, which has to be restarted to connect. */

	/* A memif's. */
	atomic_bool hung_up; /**< The driver has finished with the last connection. */
	struct ual_memif_relay_config relay_config;
	struct ual_memif_relay *relay;
} ual_cache_aligned;

/** The DPDK memory that a NIC will take. */
uint64_t ual_nic_memory(const struct ual_host_nic *plan);

/** Opens and starts a NIC, fills in its `info`, and leaves it down. Close it even on failure. */
int ual_nic_open(struct ual_nic *nic, struct ual_host *host, unsigned int index,
		 struct ual_error *error);

/** Once every NIC of the host is open: lets peers in. */
int ual_nic_activate(struct ual_nic *nic, struct ual_error *error);

/** Its worker has stopped. Takes one that is all zero. */
void ual_nic_close(struct ual_nic *nic);

/** Any one thread but a worker's, now and then: tells the worker the port's state and counters. */
void ual_nic_monitor(struct ual_nic *nic);

/* The worker's side. Each returns whether it moved a frame. */

bool ual_nic_receive(struct ual_nic *nic);
bool ual_nic_transmit(struct ual_nic *nic, uint64_t now);

/** Gives up the frames that wait for the port. */
void ual_nic_abandon_tx(struct ual_nic *nic);
