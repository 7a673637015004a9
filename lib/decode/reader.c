#include "decode/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <pcap/pcap.h>
#include <stdlib.h>

#include "carrier/frame.h"
#include "engine/engine.h"

#define ETHERTYPE_QINQ 0x88a8
#define ETHERTYPE_OLD_QINQ 0x9100
#define TAG_BYTES 4
#define IPV4_BYTES 20
#define IPV6_BYTES 40
#define UDP_BYTES 8

static const struct link_type {
	int dlt;
	unsigned int bytes;
	int type_at; /* Of its EtherType; -1 if IP always follows. */
} link_types[] = {
	{DLT_EN10MB, ETH_HLEN, 12}, {DLT_LINUX_SLL, 16, 14}, {DLT_LINUX_SLL2, 20, 0},
	{DLT_RAW, 0, -1},           {DLT_IPV4, 0, -1},       {DLT_NULL, 4, -1},
};

struct ual_reader {
	pcap_t *pcap;
	const struct link_type *link;
	uint64_t packets;
	char buffer[1 << 18];
};

static int
open_pcap(struct ual_reader *reader, FILE *file, struct ual_error *error)
{
	char why[PCAP_ERRBUF_SIZE];
	int first = getc(file);

	if (first == EOF)
		return ferror(file) ? ual_error_errno(error, "cannot read it")
				    : ual_error_set(error, -EINVAL, "the file is empty");
	ungetc(first, file);
	reader->pcap =
		pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, why);
	if (reader->pcap == NULL)
		return ual_error_set(error, -EINVAL, "not a pcap or pcapng capture (%s)", why);
	for (size_t i = 0; i < UAL_DIM(link_types); i++) {
		reader->link = &link_types[i];
		if (reader->link->dlt == pcap_datalink(reader->pcap))
			return 0;
	}
	return ual_error_set(error, -EINVAL,
			     "its link type is %s; capture Ethernet, Linux cooked or IP packets",
			     pcap_datalink_val_to_description_or_dlt(pcap_datalink(reader->pcap)));
}

struct ual_reader *
ual_reader_open(const char *path, struct ual_error *error)
{
	FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
	struct ual_reader *reader = file != NULL ? calloc(1, sizeof(*reader)) : NULL;

	if (reader == NULL) {
		ual_error_errno(error, "cannot open it");
	} else {
		if (file != stdin)
			setvbuf(file, reader->buffer, _IOFBF, sizeof(reader->buffer));
		if (open_pcap(reader, file, error) == 0)
			return reader;
	}
	if (file != NULL && file != stdin && (reader == NULL || reader->pcap == NULL))
		fclose(file);
	ual_reader_close(reader);
	return NULL;
}

void
ual_reader_close(struct ual_reader *reader)
{
	if (reader != NULL && reader->pcap != NULL)
		pcap_close(reader->pcap);
	free(reader);
}

static unsigned int
load_be16(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

static bool
skip(struct ual_packet *packet, size_t bytes)
{
	if (packet->captured < bytes)
		return false;
	packet->payload += bytes;
	packet->captured -= bytes;
	packet->length -= bytes;
	return true;
}

/* The first fragment of a datagram passes for one that was cut. */
static bool
unwrap_udp(struct ual_packet *packet)
{
	const uint8_t *ip = packet->payload, *udp;

	if (packet->captured < IPV4_BYTES)
		return false;
	if (ip[0] >> 4 == IPVERSION) {
		if (ip[9] != IPPROTO_UDP || (load_be16(ip + 6) & IP_OFFMASK) != 0 ||
		    !skip(packet, (ip[0] & 0xf) * sizeof(uint32_t)))
			return false;
	} else if (ip[0] >> 4 != 6 || ip[6] != IPPROTO_UDP || !skip(packet, IPV6_BYTES)) {
		return false;
	}
	udp = packet->payload;
	if (!skip(packet, UDP_BYTES) || load_be16(udp + 4) < UDP_BYTES)
		return false;
	packet->length = load_be16(udp + 4) - UDP_BYTES;
	packet->captured = ual_min(packet->captured, packet->length);
	/* Other programs get these ports too, as ephemeral ones. */
	packet->expected = load_be16(udp + 2) - UAL_DEFAULT_UDP_PORT <= UINT8_MAX &&
			   packet->captured > 0 && packet->payload[0] == UAL_CARRIER_VERSION;
	return true;
}

static bool
unwrap(const struct link_type *link, struct ual_packet *packet)
{
	const uint8_t *header = packet->payload;
	unsigned int type;

	if (!skip(packet, link->bytes))
		return false;
	type = link->type_at < 0 ? ETHERTYPE_IP : load_be16(header + link->type_at);
	while (type == ETHERTYPE_VLAN || type == ETHERTYPE_QINQ || type == ETHERTYPE_OLD_QINQ) {
		if (!skip(packet, TAG_BYTES))
			return false;
		type = load_be16(packet->payload - 2);
	}
	packet->expected = type == UAL_DEFAULT_ETHERTYPE;
	return (type != ETHERTYPE_IP && type != ETHERTYPE_IPV6) || unwrap_udp(packet);
}

int
ual_reader_next(struct ual_reader *reader, struct ual_packet *packet, struct ual_error *error)
{
	struct pcap_pkthdr *header;
	const uint8_t *bytes;
	int result = pcap_next_ex(reader->pcap, &header, &bytes);

	if (result == PCAP_ERROR_BREAK)
		return 0;
	if (result != 1)
		return ual_error_set(error, -EINVAL, "the file is %s after frame %" PRIu64 " (%s)",
				     feof(pcap_file(reader->pcap)) ? "truncated" : "unreadable",
				     reader->packets, pcap_geterr(reader->pcap));
	reader->packets++;
	*packet = (struct ual_packet){
		.time = header->ts.tv_sec * UAL_SECOND + header->ts.tv_usec,
		.payload = bytes,
		.captured = header->caplen,
		.length = ual_max(header->len, header->caplen),
		.wire_bytes = header->len,
		.cut = header->caplen < header->len,
	};
	if (!unwrap(reader->link, packet))
		packet->payload = NULL;
	return 1;
}
