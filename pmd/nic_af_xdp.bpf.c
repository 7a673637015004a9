/*
 * The XDP program. This pod's frames go to our socket on the queue that they came by, and all
 * others to the kernel. ARP concerns both, so the kernel gets the frame and we get a copy.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "nic_af_xdp_rules.h"

#define VLAN_ID_MASK 0x0fff
#define IP_FRAGMENT_MASK 0x3fff

struct vlan_tag {
	__be16 control;
	__be16 ethertype;
};

struct carrier_start {
	__u8 version;
	__u8 flags;
	__u8 count;
	__u8 plane;
	__be16 pod;
};

/* Set before loading, so the verifier leaves out the code that this pod does not need. */
const volatile struct ual_xdp_rules rules;

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__type(key, __u32);
	__type(value, __u32);
} sockets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 256 << 10);
} arp_frames SEC(".maps");

static __always_inline void
copy_arp(const struct ethhdr *ethernet, const void *body, const void *end)
{
	struct ual_xdp_arp copy = {.ethertype = bpf_htons(ETH_P_ARP)};

	if (body + sizeof(copy.body) > end)
		return;
	__builtin_memcpy(copy.addresses, ethernet, sizeof(copy.addresses));
	__builtin_memcpy(copy.body, body, sizeof(copy.body));
	bpf_ringbuf_output(&arp_frames, &copy, sizeof(copy), BPF_RB_NO_WAKEUP);
}

/* Returns what follows the UDP header, or NULL if the packet is not for us. */
static __always_inline const void *
udp_payload(const struct iphdr *ip, const void *end)
{
	if ((const void *)(ip + 1) > end || ip->daddr != rules.ip || ip->protocol != IPPROTO_UDP ||
	    (ip->frag_off & bpf_htons(IP_FRAGMENT_MASK)))
		return NULL;

	const struct udphdr *udp = (const void *)ip + ip->ihl * 4;

	if ((const void *)(udp + 1) > end)
		return NULL;

	__u16 plane = bpf_ntohs(udp->dest) - rules.udp_port;

	return plane < 64 && (rules.planes >> plane & 1) ? udp + 1 : NULL;
}

SEC("xdp")
int
ualpod_filter(struct xdp_md *context)
{
	const struct ethhdr *ethernet = (const void *)(long)context->data;
	const void *end = (const void *)(long)context->data_end;
	const void *next = ethernet + 1;
	__u16 vlan = 0;

	if (next + sizeof(struct vlan_tag) > end)
		return XDP_PASS;

	__be16 type = ethernet->h_proto;

	if (type == bpf_htons(ETH_P_8021Q)) {
		const struct vlan_tag *tag = next;

		vlan = bpf_ntohs(tag->control) & VLAN_ID_MASK;
		type = tag->ethertype;
		next = tag + 1;
	} else if (rules.tags_hidden) {
		vlan = rules.vlan;
	}
	if (vlan != rules.vlan)
		return XDP_PASS;

	if (rules.ip != 0 && type == bpf_htons(ETH_P_ARP))
		copy_arp(ethernet, next, end);
	if (type != rules.ethertype)
		return XDP_PASS;

	const struct carrier_start *carrier = rules.ip != 0 ? udp_payload(next, end) : next;

	if (carrier == NULL || (const void *)(carrier + 1) > end)
		return XDP_PASS;
	/* Another version may be a host of this pod that needs upgrading: let the daemon say so. */
	if (carrier->version == UAL_XDP_CARRIER_VERSION && carrier->pod != rules.pod)
		return XDP_PASS;
	return bpf_redirect_map(&sockets, context->rx_queue_index, XDP_PASS);
}
