/* The files that Unix sockets leave behind. */
#pragma once

#include <sys/un.h>

#include "util/error.h"

/**
 * Clears the way for a listener, by removing a socket that a dead process left. Returns 0,
 * -EADDRINUSE if a live one has it, -EEXIST if the file is no socket, or another negative errno.
 */
int ual_socket_path_claim(const struct sockaddr_un *address, struct ual_error *error);
