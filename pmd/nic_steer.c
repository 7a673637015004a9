/*
 * Has a NIC put each worker's frames in that worker's queue. RSS cannot, as it does not look past
 * our EtherType. What no rule matches, broadcasts and ARP included, goes to the lead's queue.
 */
#include "nic_share.h"

#include <rte_ethdev.h>
#include <rte_flow.h>

#include "nic_kind.h"

#define MAC_FLAG_BITS 2 /* Of the first byte: multicast, and locally administered. */

/* The port's address, made local and with the queue added to its first byte. */
static struct rte_ether_addr
queue_mac(const struct ual_nic *lead, unsigned int queue)
{
	struct rte_ether_addr mac;

	memcpy(&mac, lead->plan->info.mac, UAL_MAC_BYTES);
	mac.addr_bytes[0] += queue << MAC_FLAG_BITS;
	mac.addr_bytes[0] |= RTE_ETHER_LOCAL_ADMIN_ADDR;
	return mac;
}

/* `pattern` starts with ETH and VLAN. Drivers differ on whether a tag must, or may, be named. */
static int
add_rule(const struct ual_nic *nic, struct rte_flow_item *pattern, struct ual_error *error)
{
	const struct rte_flow_attr attr = {.ingress = 1};
	const struct rte_flow_action_queue queue = {.index = nic->queue};
	const struct rte_flow_action actions[] = {
		{RTE_FLOW_ACTION_TYPE_QUEUE, &queue},
		{RTE_FLOW_ACTION_TYPE_END, NULL},
	};
	struct rte_flow_error why = {0};

	if (nic->host->pod->vlan != 0 &&
	    rte_flow_create(nic->port_id, &attr, pattern, actions, &why) != NULL)
		return 0;
	pattern[1].type = RTE_FLOW_ITEM_TYPE_VOID;
	if (rte_flow_create(nic->port_id, &attr, pattern, actions, &why) != NULL)
		return 0;
	return ual_error_set(error, -ENOTSUP, "it refuses a flow rule (%s)",
			     why.message != NULL ? why.message : rte_strerror(rte_errno));
}

static int
steer_by_udp_port(const struct ual_nic *nic, struct ual_error *error)
{
	const struct rte_flow_item_udp mask = {.hdr.dst_port = UINT16_MAX};
	int ret = 0;

	for (unsigned int plane = 0; plane < UAL_POD_MAX_PLANES && ret == 0; plane++) {
		const struct rte_flow_item_udp udp = {
			.hdr.dst_port = rte_cpu_to_be_16(nic->host->pod->udp_port + plane),
		};
		struct rte_flow_item pattern[] = {
			{.type = RTE_FLOW_ITEM_TYPE_ETH},
			{.type = RTE_FLOW_ITEM_TYPE_VLAN},
			{.type = RTE_FLOW_ITEM_TYPE_IPV4},
			{.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &mask},
			{.type = RTE_FLOW_ITEM_TYPE_END},
		};

		if (nic->plan->planes >> plane & 1)
			ret = add_rule(nic, pattern, error);
	}
	return ret;
}

static int
steer_by_mac(const struct ual_nic *lead, struct ual_nic *nic, struct ual_error *error)
{
	struct rte_ether_addr mac = queue_mac(lead, nic->queue);
	struct rte_flow_item_eth eth = {.hdr.dst_addr = mac};
	struct rte_flow_item_eth mask = {0};
	struct rte_flow_item pattern[] = {
		{.type = RTE_FLOW_ITEM_TYPE_ETH, .spec = &eth, .mask = &mask},
		{.type = RTE_FLOW_ITEM_TYPE_VLAN},
		{.type = RTE_FLOW_ITEM_TYPE_END},
	};

	if (ual_nic_given_mac(lead) != NULL)
		return ual_error_set(error, -ENOTSUP, "the host's 'mac' gives them one address");

	int ret = rte_eth_dev_mac_addr_add(nic->port_id, &mac, 0);

	if (ret < 0)
		return ual_error_set(error, ret, "it refuses another MAC address (%s)",
				     rte_strerror(-ret));
	memcpy(nic->plan->info.mac, &mac, UAL_MAC_BYTES);
	memset(&mask.hdr.dst_addr, 0xff, UAL_MAC_BYTES);
	return add_rule(nic, pattern, error);
}

int
ual_nic_steer(struct ual_nic *lead, unsigned int queues, struct ual_error *error)
{
	bool udp = lead->host->pod->encapsulation == UAL_ENCAP_UDP;
	int ret = 0;

	for (unsigned int i = 1; i < queues && ret == 0; i++)
		ret = udp ? steer_by_udp_port(lead->share->nics[i], error)
			  : steer_by_mac(lead, lead->share->nics[i], error);
	if (ret < 0)
		ual_nic_unsteer(lead);
	return ret;
}

void
ual_nic_unsteer(struct ual_nic *lead)
{
	struct rte_flow_error why;

	rte_flow_flush(lead->port_id, &why);
	for (unsigned int i = 1; i < lead->share->count; i++) {
		uint8_t *own = lead->share->nics[i]->plan->info.mac;
		struct rte_ether_addr mac = queue_mac(lead, i);

		if (memcmp(own, &mac, UAL_MAC_BYTES) == 0)
			rte_eth_dev_mac_addr_remove(lead->port_id, &mac);
		memcpy(own, lead->plan->info.mac, UAL_MAC_BYTES);
	}
}
