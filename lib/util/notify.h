/* Tells a service manager how the process is doing, by the protocol of sd_notify(3). */
#pragma once

/** Sends a state such as "READY=1" to $NOTIFY_SOCKET, if that is set. Returns 0 or -errno. */
int ual_notify(const char *state);
