#include "carrier/frame.h"

#include <endian.h>
#include <net/ethernet.h>

#include "dl/dl.h"

struct __attribute__((packed, may_alias)) wire_header {
	uint8_t version;
	uint8_t flags;
	uint8_t count;
	uint8_t plane;
	uint16_t pod;
	uint16_t check;
	uint16_t source;
	uint16_t destination;
	uint32_t epoch;
	uint32_t echo;
	uint32_t clock;
};

_Static_assert(sizeof(struct wire_header) == UAL_CARRIER_HEADER, "the header has no padding");

/* RFC 1071, over a multiple of 4 bytes. The sum does not depend on byte order. */
static inline uint16_t
checksum(const void *bytes, size_t length)
{
	uint64_t sum = 0;

	for (size_t at = 0; at < length; at += sizeof(uint32_t))
		sum += ual_load32((const uint8_t *)bytes + at);
	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

unsigned int
ual_frame_overhead(const struct ual_encapsulation *encapsulation)
{
	(void)encapsulation;
	return ETH_HLEN + UAL_CARRIER_HEADER;
}

unsigned int
ual_frame_units(const struct ual_encapsulation *encapsulation, unsigned int mtu)
{
	return ual_min((mtu + ETH_HLEN - ual_frame_overhead(encapsulation)) / UAL_CARRIER_UNIT,
		       UAL_CARRIER_MAX_UNITS);
}

static bool
drop(enum ual_iface_counter *cause, enum ual_iface_counter counter)
{
	*cause = counter;
	return false;
}

static bool
parse_carrier(const uint8_t *bytes, size_t length, struct ual_frame *frame,
	      enum ual_iface_counter *cause)
{
	const struct wire_header *wire = (const struct wire_header *)bytes;

	if (length < sizeof(*wire))
		return drop(cause, UAL_IC_TOO_SHORT);
	if (wire->version != UAL_CARRIER_VERSION)
		return drop(cause, UAL_IC_BAD_VERSION);
	if (checksum(wire, sizeof(*wire)) != 0)
		return drop(cause, UAL_IC_BAD_CHECK);
	if (wire->epoch == 0 || wire->flags & UAL_CARRIER_FEC ||
	    (wire->count > 0 && (wire->flags & UAL_CARRIER_SIGNAL) < UAL_DL_NOP))
		return drop(cause, UAL_IC_MALFORMED);
	if (length - sizeof(*wire) < (size_t)wire->count * UAL_CARRIER_UNIT)
		return drop(cause, UAL_IC_TOO_SHORT);

	frame->header = (struct ual_carrier_header){
		.flags = wire->flags,
		.count = wire->count,
		.plane = wire->plane,
		.pod = be16toh(wire->pod),
		.source = be16toh(wire->source),
		.destination = be16toh(wire->destination),
		.epoch = be32toh(wire->epoch),
		.echo = be32toh(wire->echo),
		.clock = be32toh(wire->clock),
	};
	frame->units = bytes + sizeof(*wire);
	return true;
}

bool
ual_frame_parse(const struct ual_encapsulation *encapsulation, const uint8_t *bytes, size_t length,
		struct ual_frame *frame, enum ual_iface_counter *cause)
{
	const struct ether_header *ether = (const struct ether_header *)bytes;

	if (length < ETH_HLEN)
		return drop(cause, UAL_IC_TOO_SHORT);
	if (be16toh(ether->ether_type) != encapsulation->ethertype)
		return drop(cause, UAL_IC_FOREIGN);
	memcpy(frame->from.mac, ether->ether_shost, ETH_ALEN);
	frame->length = length;
	return parse_carrier(bytes + ETH_HLEN, length - ETH_HLEN, frame, cause);
}

size_t
ual_frame_finish(const struct ual_encapsulation *encapsulation, const struct ual_address *to,
		 const struct ual_carrier_header *header, uint8_t *bytes)
{
	struct ether_header *ether = (struct ether_header *)bytes;
	size_t length =
		ual_frame_overhead(encapsulation) + (size_t)header->count * UAL_CARRIER_UNIT;
	struct wire_header wire = {
		.version = UAL_CARRIER_VERSION,
		.flags = header->flags,
		.count = header->count,
		.plane = header->plane,
		.pod = htobe16(header->pod),
		.source = htobe16(header->source),
		.destination = htobe16(header->destination),
		.epoch = htobe32(header->epoch),
		.echo = htobe32(header->echo),
		.clock = htobe32(header->clock),
	};

	wire.check = checksum(&wire, sizeof(wire));
	memcpy(ether->ether_dhost, to->mac, ETH_ALEN);
	memcpy(ether->ether_shost, encapsulation->self.mac, ETH_ALEN);
	ether->ether_type = htobe16(encapsulation->ethertype);
	memcpy(bytes + ETH_HLEN, &wire, sizeof(wire));
	/* Not every driver pads a short frame. */
	if (length < ETH_ZLEN) {
		memset(bytes + length, 0, ETH_ZLEN - length);
		length = ETH_ZLEN;
	}
	return length;
}
