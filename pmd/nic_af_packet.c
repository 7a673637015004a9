/* af_packet: an interface that stays the kernel's, and that we leave as we find it. */
#include "nic_kernel.h"

#include <dirent.h>
#include <linux/if_packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/log.h"

struct packet_port {
	struct ual_udp_sockets reserved;
	int sender;
	_Atomic uint64_t tx_errors;
	int receiver; /* The driver's own socket, or -1. */
	uint64_t overflows;
};

/* Bound to no protocol, it receives nothing. Past the qdisc, the driver does not hear it. */
static int
open_sender(const struct ual_nic *nic, struct ual_error *error)
{
	struct packet_port *port = nic->state;
	struct sockaddr_ll address = {
		.sll_family = AF_PACKET,
		.sll_ifindex = (int)if_nametoindex(nic->plan->port->device),
	};
	int on = 1;

	port->sender = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (port->sender < 0)
		return ual_error_errno(error, "needs root, or CAP_NET_RAW and CAP_NET_ADMIN");
	if (setsockopt(port->sender, SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof(on)) < 0 ||
	    bind(port->sender, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return ual_error_errno(error, "cannot set up a packet socket");
	return 0;
}

/*
 * The driver's transmit ring is not used: if the interface drops a frame, as a veth does one that
 * is too long for its other end, the kernel tries that frame for ever and sends no other.
 */
static uint16_t
send_burst(struct ual_nic *nic, struct rte_mbuf **burst, uint16_t count)
{
	struct packet_port *port = nic->state;
	struct mmsghdr messages[UAL_MAX_BURST];
	struct iovec frames[UAL_MAX_BURST];

	count = ual_min(count, UAL_MAX_BURST);
	for (unsigned int i = 0; i < count; i++) {
		frames[i] = (struct iovec){rte_pktmbuf_mtod(burst[i], void *), burst[i]->data_len};
		messages[i].msg_hdr = (struct msghdr){.msg_iov = &frames[i], .msg_iovlen = 1};
	}
	count = ual_kernel_send(port->sender, messages, count, &port->tx_errors);
	rte_pktmbuf_free_bulk(burst, count);
	return count;
}

static int
probe_with_ring(struct ual_nic *nic, unsigned int slot_bytes, unsigned int slots,
		struct ual_error *error)
{
	/* The driver takes slots to be contiguous, so they must fill blocks of whole pages. */
	unsigned int block_slots = (unsigned int)sysconf(_SC_PAGESIZE) / 1024;
	char defaults[128];

	snprintf(defaults, sizeof(defaults), "iface=%s,framesz=%u,blocksz=%u,framecnt=%u",
		 nic->plan->port->device, slot_bytes, slot_bytes * block_slots,
		 (unsigned int)ual_align_up(slots, block_slots));
	return ual_nic_probe_driver(nic, "net_af_packet", defaults, error);
}

/* The driver locks both rings in memory. Without privilege, the limit on that sets their size. */
static int
probe_deepest(struct ual_nic *nic, struct ual_error *error)
{
	unsigned int slot_bytes = ual_packet_slot_bytes(nic->plan->info.mtu);
	unsigned int wanted = ual_packet_slots(nic->plan->info.mtu, nic->plan->port_links);

	ual_kernel_allow_locking();
	for (unsigned int slots = wanted;; slots /= 2) {
		int ret = probe_with_ring(nic, slot_bytes, slots, error);

		if (ret == 0 && slots < wanted)
			ual_log(UAL_LOG_WARNING,
				"%s: its ring holds %u frames rather than %u, so bursts may be "
				"lost "
				"and replayed; raise ulimit -l",
				nic->plan->name, slots, wanted);
		if (ret == 0 || slots < 2 * UAL_MAX_BURST)
			return ret;
	}
}

/* Only the driver's socket knows of frames that found its ring full, and ethdev does not give it.
 */
static int
find_receiver(const struct ual_nic *nic)
{
	int index = (int)if_nametoindex(nic->plan->port->device);
	DIR *fds = opendir("/proc/self/fd");
	int found = -1;

	for (struct dirent *entry; fds != NULL && (entry = readdir(fds)) != NULL;) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		struct sockaddr_ll address = {0};
		socklen_t length = sizeof(address);

		if (getsockname(fd, (struct sockaddr *)&address, &length) == 0 &&
		    address.sll_family == AF_PACKET && address.sll_ifindex == index &&
		    address.sll_protocol != 0)
			found = fd;
	}
	if (fds != NULL)
		closedir(fds);
	if (found < 0)
		ual_log(UAL_LOG_WARNING,
			"%s: cannot find its socket in /proc, so rx_missed stays 0",
			nic->plan->name);
	return found;
}

static int
probe(struct ual_nic *nic, struct ual_error *error)
{
	struct packet_port *port = calloc(1, sizeof(*port));
	struct ifreq flags = {0};

	if (port == NULL)
		return ual_error_set(error, -ENOMEM, "out of memory");
	nic->state = port;
	port->sender = -1;

	int ret = ual_kernel_read_interface(nic, error);

	if (ret == 0)
		ret = open_sender(nic, error);
	if (ret == 0)
		ret = ual_udp_reserve(&port->reserved, nic, error);
	if (ret == 0)
		ret = probe_deepest(nic, error);
	if (ret == 0)
		port->receiver = find_receiver(nic);
	/* Starting a port imposes ethdev's idea of this flag, so tell it what somebody else set. */
	if (ret == 0 && ual_kernel_ask(nic->plan->port->device, SIOCGIFFLAGS, &flags) == 0 &&
	    (flags.ifr_flags & IFF_PROMISC))
		rte_eth_promiscuous_enable(nic->port_id);
	return ret;
}

static void
sense(const struct ual_nic *nic, struct ual_nic_sample *sample)
{
	struct packet_port *port = nic->state;
	struct tpacket_stats kernel;
	socklen_t length = sizeof(kernel);
	struct rte_eth_stats driver;

	/* Reading clears the kernel's count, so a driver that reads it too has the rest. */
	if (getsockopt(port->receiver, SOL_PACKET, PACKET_STATISTICS, &kernel, &length) == 0)
		port->overflows += kernel.tp_drops;
	if (rte_eth_stats_get(nic->port_id, &driver) == 0)
		sample->counters[UAL_NC_RX_MISSED] = port->overflows + driver.imissed;
	ual_kernel_sense(nic, sample); /* The driver always reports a link. */
	sample->counters[UAL_NC_TX_ERRORS] = port->tx_errors;
}

static void
release(struct ual_nic *nic)
{
	struct packet_port *port = nic->state;

	ual_udp_close(&port->reserved);
	if (port->sender >= 0)
		close(port->sender);
	free(port);
}

const struct ual_nic_kind ual_nic_af_packet = {
	.probe = probe,
	.send = send_burst,
	.sense = sense,
	.release = release,
};
