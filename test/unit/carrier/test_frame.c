/* Frames: the vectors of carrier.json, and what a parser must refuse. */
#include <net/ethernet.h>

#include "carrier/frame.h"
#include "dl/flit.h"
#include "unit/vectors.h"

#define LONGEST (ETH_HLEN + UAL_CARRIER_HEADER + UAL_CARRIER_MAX_UNITS * UAL_CARRIER_UNIT)

static struct ual_encapsulation encapsulation = {.ethertype = 0x88b5};

static void
check_vector(const json_t *vector)
{
	const json_t *fields = member(vector, "fields");
	uint8_t wire[LONGEST] = {0}, built[LONGEST];
	size_t length = ETH_HLEN + UAL_CARRIER_HEADER;
	const struct ual_carrier_header *header;
	enum ual_iface_counter cause;
	struct ual_address to;
	struct ual_frame frame;

	hex_bytes(vector, "outer", wire, ETH_HLEN);
	hex_bytes(vector, "header", wire + ETH_HLEN, UAL_CARRIER_HEADER);
	FOR_EACH_ITEM(unit, member(vector, "units")) {
		assert_equal(as_bytes(unit, wire + length, UAL_CARRIER_UNIT), UAL_CARRIER_UNIT);
		FOR_EACH_ISA
			cr_assert(ual_dl_crc_ok(wire + length));
		length += UAL_CARRIER_UNIT;
	}
	length += number(vector, "zero_units") * UAL_CARRIER_UNIT;

	cr_assert(ual_frame_parse(&encapsulation, wire, length, &frame, &cause));
	header = &frame.header;
	assert_equal(header->flags, number(fields, "flags"));
	assert_equal(header->count, number(fields, "count"));
	assert_equal(header->plane, number(fields, "plane"));
	assert_equal(header->pod, number(fields, "pod"));
	assert_equal(header->source, number(fields, "source"));
	assert_equal(header->destination, number(fields, "destination"));
	assert_equal(header->epoch, number(fields, "epoch"));
	assert_equal(header->echo, number(fields, "echo"));
	assert_equal(header->clock, number(fields, "clock"));
	assert_equal(frame.units - wire, ual_frame_overhead(&encapsulation));

	memcpy(to.mac, wire, ETH_ALEN);
	encapsulation.self = frame.from;
	memset(built, 0xaa, sizeof(built));
	memcpy(built + (frame.units - wire), frame.units, header->count * UAL_CARRIER_UNIT);
	length = ual_max(length, ETH_ZLEN);
	assert_equal(ual_frame_finish(&encapsulation, &to, header, built), length);
	assert_same(built, wire, length, "%s", text(vector, "name"));
}

Test(frame, untagged_ethernet_vectors)
{
	unsigned int count = 0;

	FOR_EACH_ITEM(vector, load_vectors("carrier.json", "frames")) {
		if (text_is(vector, "name", "vlan") || text_is(vector, "name", "udp"))
			continue;
		check_vector(vector);
		count++;
	}
	assert_equal(count, 6);
}

Test(frame, units_that_an_mtu_holds)
{
	assert_equal(ual_frame_units(&encapsulation, 1303), 1);
	assert_equal(ual_frame_units(&encapsulation, 1304), 2);
	assert_equal(ual_frame_units(&encapsulation, 1500), 2);
	assert_equal(ual_frame_units(&encapsulation, 9000), 14);
	assert_equal(ual_frame_units(&encapsulation, 65535), UAL_CARRIER_MAX_UNITS);
}

#define ACCEPTED UAL_IFACE_COUNTER_COUNT

static uint8_t bytes[LONGEST];

static size_t
build(unsigned int flags, unsigned int count, uint32_t epoch)
{
	struct ual_carrier_header header = {.flags = flags, .count = count, .epoch = epoch};

	return ual_frame_finish(&encapsulation, &encapsulation.self, &header, bytes);
}

/* The copy has no slack, so that a sanitizer sees any read past its end. */
static enum ual_iface_counter
fate(size_t length)
{
	uint8_t *copy = memcpy(malloc(length), bytes, length);
	enum ual_iface_counter cause;
	struct ual_frame frame;
	bool accepted = ual_frame_parse(&encapsulation, copy, length, &frame, &cause);

	free(copy);
	return accepted ? ACCEPTED : cause;
}

Test(frame, a_truncated_frame_is_too_short_and_a_trailer_is_ignored)
{
	size_t length = build(3, 2, 1);

	for (size_t cut = 1; cut < length; cut++)
		assert_equal(fate(cut), UAL_IC_TOO_SHORT);
	assert_equal(fate(length), ACCEPTED);
	assert_equal(fate(length + 100), ACCEPTED);
}

Test(frame, any_flipped_header_bit_drops_it)
{
	size_t length = build(3, 1, UINT32_MAX);

	for (unsigned int at = ETH_HLEN - 2; at < ETH_HLEN + UAL_CARRIER_HEADER; at++) {
		for (unsigned int bit = 0; bit < 8; bit++) {
			bytes[at] ^= 1U << bit;
			assert_equal(fate(length), at < ETH_HLEN    ? UAL_IC_FOREIGN
						   : at == ETH_HLEN ? UAL_IC_BAD_VERSION
								    : UAL_IC_BAD_CHECK);
			bytes[at] ^= 1U << bit;
		}
	}
}

Test(frame, malformed_headers_are_dropped_and_spare_flags_ignored)
{
	assert_equal(fate(build(3, 0, 0)), UAL_IC_MALFORMED);
	assert_equal(fate(build(0, 1, 1)), UAL_IC_MALFORMED);
	assert_equal(fate(build(1, 1, 1)), UAL_IC_MALFORMED);
	assert_equal(fate(build(3 | UAL_CARRIER_FEC, 1, 1)), UAL_IC_MALFORMED);
	assert_equal(fate(build(3 | 0xc0, 1, 1)), ACCEPTED);
}
