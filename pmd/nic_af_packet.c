/* af_packet: an interface that stays the kernel's, and that we leave as we find it. */
#include "nic_kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "carrier/frame.h"
#include "dl/replay.h"
#include "util/log.h"

#define SLOT_OVERHEAD 128 /* The kernel's header and the MAC header. */
#define MIN_SLOTS 256
#define MAX_RING_BYTES (64 << 20)

static int
check_permission(struct ual_error *error)
{
	int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return ual_error_errno(error, "needs root, or CAP_NET_RAW and CAP_NET_ADMIN");
	close(fd);
	return 0;
}

/* The kernel drops what does not fit: allow each link a window, and as much for part-full frames.
 */
static unsigned int
slots_wanted(const struct ual_host_nic *plan, unsigned int slot_bytes)
{
	unsigned int flits =
		(ual_max(plan->info.mtu, UAL_MIN_MTU) - UAL_CARRIER_HEADER) / UAL_CARRIER_UNIT;
	uint64_t slots = 2 * ual_div_up(UAL_DL_WINDOW, flits) * plan->link_count;

	return ual_min(ual_max(slots, MIN_SLOTS), MAX_RING_BYTES / slot_bytes);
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
	unsigned int slot_bytes = ual_align_up(nic->plan->info.mtu + SLOT_OVERHEAD, 1024);
	unsigned int wanted = slots_wanted(nic->plan, slot_bytes);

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

static int
probe(struct ual_nic *nic, struct ual_error *error)
{
	struct ifreq flags = {0};

	nic->state = calloc(1, sizeof(struct ual_udp_sockets));
	if (nic->state == NULL)
		return ual_error_set(error, -ENOMEM, "out of memory");

	int ret = ual_kernel_read_interface(nic, error);

	if (ret == 0)
		ret = check_permission(error);
	if (ret == 0)
		ret = ual_udp_reserve(nic->state, nic, error);
	if (ret == 0)
		ret = probe_deepest(nic, error);
	/* Starting a port imposes ethdev's idea of this flag, so tell it what somebody else set. */
	if (ret == 0 && ual_kernel_ask(nic->plan->port->device, SIOCGIFFLAGS, &flags) == 0 &&
	    (flags.ifr_flags & IFF_PROMISC))
		rte_eth_promiscuous_enable(nic->port_id);
	return ret;
}

static void
release(struct ual_nic *nic)
{
	ual_udp_close(nic->state);
	free(nic->state);
}

const struct ual_nic_kind ual_nic_af_packet = {
	.probe = probe,
	.sense = ual_kernel_sense, /* The driver always reports a link. */
	.release = release,
};
