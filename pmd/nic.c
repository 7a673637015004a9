/* Opening, watching and closing a port, whatever its kind. */
#include "nic_kind.h"

#include <stdio.h>

#include <rte_ethdev.h>

#include "eal.h"
#include "util/log.h"

#define DEVICE_DESCRIPTORS 1024
#define POOL_CACHE 64
#define SPARE_BUFFERS 256 /* For bursts and the cache, beyond what descriptors hold. */
#define BUFFER_ROOM (RTE_PKTMBUF_HEADROOM + UAL_NIC_BUFFER_BYTES)
#define BUFFER_OVERHEAD 2048 /* Its headers, and what the pool loses to alignment. */

_Static_assert(UAL_NIC_BUFFER_BYTES >= UAL_MAX_FRAME, "a buffer holds any frame that we build");

static const struct ual_nic_kind *
kind_of(const struct ual_host_nic *plan)
{
	static const struct ual_nic_kind *const kinds[] = {
		[UAL_PORT_PCI] = &ual_nic_pci,
		[UAL_PORT_AF_XDP] = &ual_nic_af_xdp,
		[UAL_PORT_KERNEL_UDP] = &ual_nic_kernel_udp,
		[UAL_PORT_AF_PACKET] = &ual_nic_af_packet,
		[UAL_PORT_MEMIF] = &ual_nic_memif,
		[UAL_PORT_VDEV] = &ual_nic_vdev,
	};

	return plan->port != NULL ? kinds[plan->port->kind] : &ual_nic_loopback;
}

/* Some drivers keep more buffers than descriptors. */
static unsigned int
pool_size(const struct ual_nic_kind *kind)
{
	return SPARE_BUFFERS + (kind->device ? 2 * DEVICE_DESCRIPTORS : 0);
}

uint64_t
ual_nic_memory(const struct ual_host_nic *plan)
{
	return UINT64_C(2) * pool_size(kind_of(plan)) * (BUFFER_ROOM + BUFFER_OVERHEAD);
}

const uint8_t *
ual_nic_given_mac(const struct ual_nic *nic)
{
	const struct ual_host_nic *plan = nic->plan;

	return plan->port && ual_host_mac_applies(plan->owner, plan->port) ? plan->owner->mac
									   : NULL;
}

static struct rte_mempool *
create_pool(const struct ual_nic *nic, const char *use)
{
	int socket = rte_eth_dev_socket_id(nic->port_id);
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "%s%u", use, ual_nic_index(nic));
	if (!rte_eal_has_hugepages())
		socket = SOCKET_ID_ANY;

	/* A stack hands out the buffer that was used last, which is still in the CPU's cache. */
	struct rte_mempool *pool = rte_pktmbuf_pool_create_by_ops(
		name, pool_size(nic->kind), POOL_CACHE, 0, BUFFER_ROOM, socket, "stack");

	if (pool == NULL)
		pool = rte_pktmbuf_pool_create(name, pool_size(nic->kind), POOL_CACHE, 0,
					       BUFFER_ROOM, SOCKET_ID_ANY);
	return pool;
}

/* An MTU of 0 leaves the port's alone. */
static int
configure(struct ual_nic *nic, unsigned int mtu, uint64_t rx_offloads)
{
	struct rte_eth_conf conf = {.rxmode = {.mtu = mtu, .offloads = rx_offloads}};
	uint16_t rx_descriptors = DEVICE_DESCRIPTORS;
	uint16_t tx_descriptors = DEVICE_DESCRIPTORS;
	uint16_t port = nic->port_id;
	unsigned int socket = nic->rx_pool->socket_id;

	ual_eal_clear_log();
	int ret = rte_eth_dev_configure(port, 1, 1, &conf);

	if (ret == 0)
		ret = rte_eth_dev_adjust_nb_rx_tx_desc(port, &rx_descriptors, &tx_descriptors);
	if (ret == 0)
		ret = rte_eth_rx_queue_setup(port, 0, rx_descriptors, socket, NULL, nic->rx_pool);
	if (ret == 0)
		ret = rte_eth_tx_queue_setup(port, 0, tx_descriptors, socket, NULL);
	if (ret == 0 && !nic->redials) {
		ret = rte_eth_dev_start(port);
		nic->started = ret == 0;
	}
	return ret;
}

/* Tries the largest MTU that the device claims: in one buffer, then in several; then 1500. */
static int
configure_device(struct ual_nic *nic, const struct rte_eth_dev_info *dev)
{
	struct ual_nic_info *info = &nic->plan->info;
	uint32_t frame_limit = dev->max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
	uint16_t actual;

	rte_eth_promiscuous_disable(nic->port_id);
	info->mtu = ual_min(info->mtu, ual_min(dev->max_mtu, frame_limit));

	int ret = configure(nic, info->mtu, 0);

	if (ret < 0 && (dev->rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER))
		ret = configure(nic, info->mtu, RTE_ETH_RX_OFFLOAD_SCATTER);
	if (ret < 0 && info->mtu > RTE_ETHER_MTU) {
		ual_log(UAL_LOG_WARNING, "%s: refuses an MTU of %u; trying %u", nic->plan->name,
			info->mtu, RTE_ETHER_MTU);
		info->mtu = RTE_ETHER_MTU;
		ret = configure(nic, 0, 0);
	}
	if (ret == 0 && rte_eth_dev_get_mtu(nic->port_id, &actual) == 0)
		info->mtu = ual_min(info->mtu, actual);
	return ret;
}

static int
settle_mac(struct ual_nic *nic, struct ual_error *error)
{
	const uint8_t *given = ual_nic_given_mac(nic);
	struct rte_ether_addr mac;

	memcpy(&mac, nic->plan->info.mac, UAL_MAC_BYTES);
	if (!rte_is_zero_ether_addr(&mac))
		return 0;

	int ret = rte_eth_macaddr_get(nic->port_id, &mac);

	if (ret == 0 && given != NULL && memcmp(given, &mac, UAL_MAC_BYTES) != 0) {
		memcpy(&mac, given, UAL_MAC_BYTES);
		ret = rte_eth_dev_default_mac_addr_set(nic->port_id, &mac);
	}
	if (ret < 0)
		return ual_eal_error(error, ret, "cannot give it the host's 'mac'");
	/* Zero would mean that a partner is unknown. */
	if (rte_is_zero_ether_addr(&mac))
		rte_eth_random_addr(mac.addr_bytes);
	memcpy(nic->plan->info.mac, &mac, UAL_MAC_BYTES);
	return 0;
}

static int
set_up(struct ual_nic *nic, struct ual_error *error)
{
	struct ual_nic_info *info = &nic->plan->info;
	struct rte_eth_dev_info dev;

	ual_eal_clear_log();
	int ret = rte_eth_dev_info_get(nic->port_id, &dev);

	if (ret < 0)
		return ual_eal_error(error, ret, "cannot query it");
	snprintf(info->driver, sizeof(info->driver), "%s", dev.driver_name);

	nic->rx_pool = create_pool(nic, "rx");
	nic->tx_pool = create_pool(nic, "tx");
	if (nic->rx_pool == NULL || nic->tx_pool == NULL)
		return ual_eal_error(error, -rte_errno,
				     rte_eal_has_hugepages() ? "too few huge pages for its buffers"
							     : "cannot allocate its buffers");

	ret = nic->kind->device ? configure_device(nic, &dev) : configure(nic, 0, 0);
	if (ret < 0)
		return ual_eal_error(error, ret, "cannot start it");
	return settle_mac(nic, error);
}

static void
read_status(void *driver, struct ual_nic_status *status)
{
	const struct ual_nic *nic = driver;

	status->up = nic->sample.up;
	status->speed_mbps = nic->sample.speed_mbps;
	memcpy(status->counters, nic->counters, sizeof(status->counters));
	status->counters[UAL_NC_RX_MISSED] = nic->sample.rx_missed;
	status->counters[UAL_NC_RX_ERRORS] = nic->sample.rx_errors;
	status->counters[UAL_NC_RX_NO_BUFFER] = nic->sample.rx_no_buffer;
	status->counters[UAL_NC_TX_ERRORS] = nic->sample.tx_errors;
}

int
ual_nic_open(struct ual_nic *nic, struct ual_host *host, unsigned int index,
	     struct ual_error *error)
{
	struct ual_host_nic *plan = &host->nics[index];

	*nic = (struct ual_nic){.host = host, .plan = plan, .kind = kind_of(plan)};
	plan->info.mtu = host->pod->mtu != 0 ? host->pod->mtu : UAL_MAX_MTU;
	plan->read_status = read_status;
	plan->driver = nic;

	int ret = nic->kind->probe(nic, error);

	nic->probed = ret == 0;
	if (ret == 0)
		ret = set_up(nic, error);
	if (ret < 0 && error != NULL)
		ual_error_set(error, ret, "%s: %s", plan->name, error->message);
	return ret;
}

int
ual_nic_activate(struct ual_nic *nic, struct ual_error *error)
{
	int ret = nic->kind->activate != NULL ? nic->kind->activate(nic, error) : 0;

	if (ret < 0 && error != NULL)
		ual_error_set(error, ret, "%s: %s", nic->plan->name, error->message);
	return ret;
}

void
ual_nic_close(struct ual_nic *nic)
{
	if (nic->state != NULL)
		nic->kind->release(nic);
	if (!nic->probed)
		return;
	if (nic->kind->deactivate != NULL)
		nic->kind->deactivate(nic);
	ual_nic_abandon_tx(nic);
	if (nic->started)
		rte_eth_dev_stop(nic->port_id);
	rte_eth_dev_close(nic->port_id);
	rte_mempool_free(nic->rx_pool);
	rte_mempool_free(nic->tx_pool);
}

static struct ual_nic_sample
take_sample(const struct ual_nic *nic)
{
	struct ual_nic_sample sample = nic->reported;
	struct rte_eth_stats stats;
	struct rte_eth_link link;

	if (!nic->started)
		return sample;
	/* A port that cannot tell is taken to be up. */
	sample.up = true;
	if (rte_eth_link_get_nowait(nic->port_id, &link) == 0) {
		sample.up = link.link_status == RTE_ETH_LINK_UP;
		sample.speed_mbps = 0;
		if (nic->kind->device && link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN)
			sample.speed_mbps = link.link_speed;
	}
	if (rte_eth_stats_get(nic->port_id, &stats) == 0) {
		sample.rx_missed = stats.imissed;
		sample.rx_errors = stats.ierrors;
		sample.rx_no_buffer = stats.rx_nombuf;
		sample.tx_errors = stats.oerrors;
	}
	if (nic->kind->sense != NULL)
		nic->kind->sense(nic, &sample);
	return sample;
}

/* On the worker. */
static void
adopt_sample(void *arg)
{
	struct ual_nic *nic = arg;

	if (nic->sample.up != nic->reported.up) {
		nic->counters[UAL_NC_DOWNS] += nic->sample.up;
		ual_iface_set_up(nic->plan->iface, nic->reported.up);
	}
	nic->sample = nic->reported;
}

/* Neither the worker nor the driver's own thread is using a port that has hung up. */
static void
redial(struct ual_nic *nic)
{
	if (nic->started)
		rte_eth_dev_stop(nic->port_id);
	nic->started = rte_eth_dev_start(nic->port_id) == 0;
	if (!nic->started)
		nic->hung_up = true;
}

void
ual_nic_monitor(struct ual_nic *nic)
{
	struct ual_nic_sample sample = take_sample(nic);

	if (memcmp(&sample, &nic->reported, sizeof(sample)) != 0) {
		nic->reported = sample;
		ual_host_call(nic->host, nic->plan->worker, adopt_sample, nic);
	}
	if (nic->redials && atomic_exchange(&nic->hung_up, false))
		redial(nic);
}
