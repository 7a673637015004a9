/* memif: shared memory between two processes, which meet at a Unix socket. */
#include "nic_kind.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

#include "util/socket_path.h"

#define LOG2_RING_SLOTS 8

/* Whether an earlier NIC of this host already listens on the same socket. */
static bool
shares_socket(const struct ual_nic *nic)
{
	for (const struct ual_host_nic *other = nic->host->nics; other < nic->plan; other++)
		if (other->port != NULL && other->port->kind == UAL_PORT_MEMIF &&
		    other->memif_server &&
		    strcmp(other->port->device, nic->plan->port->device) == 0)
			return true;
	return false;
}

static int
probe(struct ual_nic *nic, struct ual_error *error)
{
	const char *path = nic->plan->port->device;
	const char *role = ual_nic_user_arg(nic, "role");
	bool server = role != NULL ? strncmp(role, "server", 6) == 0 : nic->plan->memif_server;
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	char defaults[256];

	if (strlen(path) >= sizeof(address.sun_path))
		return ual_error_set(error, -EINVAL, "a socket's path has at most %zu bytes",
				     sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path));

	nic->plan->memif_server = server;
	nic->redials = !server;
	if (server && !shares_socket(nic)) {
		int ret = ual_socket_path_claim(&address, error);

		if (ret < 0)
			return ret;
	}
	if (ual_nic_given_mac(nic) != NULL)
		memcpy(nic->plan->info.mac, ual_nic_given_mac(nic), UAL_MAC_BYTES);

	snprintf(defaults, sizeof(defaults),
		 "socket=%s,socket-abstract=no,role=%s,id=%u,bsize=%u,rsize=%u", path,
		 server ? "server" : "client", nic->plan->memif_id, UAL_NIC_BUFFER_BYTES,
		 LOG2_RING_SLOTS);
	return ual_nic_probe_driver(nic, "net_memif", defaults, error);
}

const struct ual_nic_kind ual_nic_memif = {.probe = probe};
