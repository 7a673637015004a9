/* What the XDP program and its loader agree on. */
#pragma once

#include <linux/types.h>

/** The first byte of a carrier header that has its pod number where we look for it. */
#define UAL_XDP_CARRIER_VERSION 1

/** Which frames are the pod's. */
struct ual_xdp_rules {
	__u64 planes; /**< For UDP: a bit for each port from `udp_port` on. */
	__be32 ip;    /**< 0 without UDP. */
	__u16 udp_port;
	__be16 ethertype;
	__be16 pod;
	__u16 vlan;        /**< 0 for none. */
	__u32 tags_hidden; /**< The NIC may have taken the tag off. */
};

/** An ARP frame, without any tag. */
struct ual_xdp_arp {
	__u8 addresses[12];
	__be16 ethertype;
	__u8 body[28];
};
