/* Configuring a port and giving it buffers. Private to nic*.c. */
#pragma once

#include "nic.h"

/**
 * Starts the probed port of a lead NIC with as much as it will accept, warning of what it refuses,
 * and makes the pools of every NIC on it. Returns how many queue pairs it has, or a negative errno.
 */
int ual_nic_set_up(struct ual_nic *lead, struct ual_error *error);
