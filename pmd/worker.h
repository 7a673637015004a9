/* The thread that runs one engine and its NICs. */
#pragma once

#include "daemon.h"
#include "nic.h"

struct ual_worker;

/** The clock of every engine, in nanoseconds. Needs DPDK to have started. */
uint64_t ual_worker_time(void);

/** `nics` has an entry for each NIC of the wired host, and the worker takes those that are its. */
int ual_worker_start(struct ual_host *host, unsigned int index, struct ual_nic *nics,
		     enum ual_idle_policy idle, struct ual_worker **result,
		     struct ual_error *error);

/** Ends the thread and frees the worker. Takes NULL. */
void ual_worker_stop(struct ual_worker *worker);
