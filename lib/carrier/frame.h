/* Carrier frames (doc/protocol/carrier.md part 1). The format is the project's own. */
#pragma once

#include "util/common.h"
#include "util/counters.h"

#define UAL_CARRIER_VERSION 1
#define UAL_CARRIER_HEADER 24
#define UAL_CARRIER_UNIT 640
/** The most units that an MTU of 9000 holds. */
#define UAL_CARRIER_MAX_UNITS 14

/** Bits 1:0 of the flags are the sender's enum ual_dl_state. */
#define UAL_CARRIER_SIGNAL 0x03
#define UAL_CARRIER_POLL 0x04
#define UAL_CARRIER_PROBE 0x08
#define UAL_CARRIER_PROBE_REPLY 0x10
#define UAL_CARRIER_FEC 0x20

/** In host order. */
struct ual_carrier_header {
	uint8_t flags;
	uint8_t count;
	uint8_t plane;
	uint16_t pod;
	uint16_t source;
	uint16_t destination;
	uint32_t epoch;
	uint32_t echo;
	uint32_t clock;
};

/** Where a link end is on the network. */
struct ual_address {
	uint8_t mac[6];
};

/** How one interface wraps its frames. */
struct ual_encapsulation {
	struct ual_address self;
	uint16_t ethertype;
};

struct ual_frame {
	struct ual_carrier_header header;
	struct ual_address from;
	const uint8_t *units;
	size_t length;
};

static inline bool
ual_address_equal(const struct ual_address *a, const struct ual_address *b)
{
	return memcmp(a->mac, b->mac, sizeof(a->mac)) == 0;
}

/** The bytes before the first unit. */
unsigned int ual_frame_overhead(const struct ual_encapsulation *encapsulation);

/** The units that fit an MTU. */
unsigned int ual_frame_units(const struct ual_encapsulation *encapsulation, unsigned int mtu);

/** Returns false, with the counter that names the cause, for a frame to be dropped. */
bool ual_frame_parse(const struct ual_encapsulation *encapsulation, const uint8_t *bytes,
		     size_t length, struct ual_frame *frame, enum ual_iface_counter *cause);

/** Writes the headers in front of units that are already in place. Returns the frame's length. */
size_t ual_frame_finish(const struct ual_encapsulation *encapsulation, const struct ual_address *to,
			const struct ual_carrier_header *header, uint8_t *bytes);
