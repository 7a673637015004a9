/* The 640-byte DL flit: its layout, header and CRC (doc/protocol/data-link.md parts 1 and 2). */
#pragma once

#include "util/bits.h"

#define UAL_DL_FLIT 640
#define UAL_DL_SECTORS 157
#define UAL_DL_SEGMENTS 5

#define UAL_DL_HEADER_AT 624
#define UAL_DL_CRC_AT 636

static inline unsigned int
ual_dl_segment_header_at(unsigned int segment)
{
	return 67 + 128 * segment;
}

enum ual_dl_header_bits {
	UAL_FH_OP = UAL_BITS(23, 21),
	UAL_FH_PAYLOAD = UAL_BITS(20, 20),
	UAL_FH_ACK_REQ_SEQ = UAL_BITS(19, 11), /**< Command format. */
	UAL_FH_FLIT_SEQ_LO = UAL_BITS(10, 8),  /**< Command format. */
	UAL_FH_FLIT_SEQ_NO = UAL_BITS(16, 8),  /**< Explicit format. */
};

enum ual_dl_op {
	UAL_DL_OP_FIRST,  /**< Explicit: a first transmission, or a NOP. */
	UAL_DL_OP_RESENT, /**< Explicit: a retransmission. */
	UAL_DL_OP_ACK,
	UAL_DL_OP_REPLAY_REQUEST,
};

static inline uint32_t
ual_dl_explicit_header(enum ual_dl_op op, bool payload, unsigned int seq)
{
	return ual_bits(UAL_FH_OP, op) | ual_bits(UAL_FH_PAYLOAD, payload) |
	       ual_bits(UAL_FH_FLIT_SEQ_NO, seq);
}

static inline uint32_t
ual_dl_command_header(enum ual_dl_op op, bool payload, unsigned int ack_req_seq, unsigned int seq)
{
	return ual_bits(UAL_FH_OP, op) | ual_bits(UAL_FH_PAYLOAD, payload) |
	       ual_bits(UAL_FH_ACK_REQ_SEQ, ack_req_seq) | ual_bits(UAL_FH_FLIT_SEQ_LO, seq & 7);
}

static inline uint32_t
ual_dl_header(const uint8_t *flit)
{
	return ual_load32(flit + UAL_DL_HEADER_AT) & 0xffffff;
}

/** The body of a NOP flit. */
extern const uint8_t ual_dl_nop_body[UAL_DL_FLIT];

/** The CRC that a flit should have, as ual_load32() reads it. Its own CRC bytes are ignored. */
uint32_t ual_dl_crc(const uint8_t *flit);

static inline bool
ual_dl_crc_ok(const uint8_t *flit)
{
	return ual_dl_crc(flit) == ual_load32(flit + UAL_DL_CRC_AT);
}

/** Writes a flit: a copy of `body`, whose header and CRC bytes are ignored, with its own. */
void ual_dl_seal(uint8_t *flit, const uint8_t *body, uint32_t header);
