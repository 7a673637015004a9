#include "decode/rules.h"

#include "tl/tl.h"

#define TL(error) (UAL_RULE_TL + UAL_TL_##error)

static const struct ual_rule_info rules[] = {
	[UAL_RULE_CARRIER] = {"carrier", "carrier header", "carrier.md part 1",
			      "a frame has a valid header and all its units"},
	[UAL_RULE_FEC] = {"fec", "FEC codeword", "carrier.md part 5",
			  "a codeword has at most 15 bad symbols"},
	[UAL_RULE_CRC] = {"crc", "CRC", "6.3.7", "a flit carries the CRC of its 640 bytes"},
	[UAL_RULE_DL_OP] = {"dl_op", "flit header op", "6.6, Table 6-14",
			    "reserved ops are not sent"},
	[UAL_RULE_SEQ_ZERO] = {"seq_zero", "flitSeqNo or ackReqSeq", "6.6.6.1",
			       "sequence numbers run from 1 to 511"},
	[UAL_RULE_SEQUENCE] = {"sequence", "flitSeqNo or flitSeqLo", "6.6.6.1",
			       "a new payload flit takes the next number, and a NOP the last"},
	[UAL_RULE_SEGMENT] = {"segment", "segment header", "6.3.4",
			      "a TL flit starts only where its segment has room"},
	[UAL_RULE_DL_MESSAGE] = {"dl_message", "mclass and mtype", "6.4",
				 "reserved DL messages are not sent"},
	[UAL_RULE_RATE] = {"rate", "control half-flit", "5.7",
			   "requests and responses must fit the catch buffers"},
	[UAL_RULE_COMMAND] = {"command", "ReqCmd", "2.7.4.6", "reserved commands are not sent"},
	[UAL_RULE_BOUNDARY] = {"boundary", "ReqAddr and ReqLen", "2.8",
			       "a request does not cross a 256-byte boundary"},
	[UAL_RULE_BEATS] = {"beats", "ReqNumBeats", "2.8",
			    "a request has the beats that its address and length touch"},
	[UAL_RULE_WRITE_FULL] = {"write_full", "ReqAddr and ReqLen", "2.8",
				 "a WriteFull covers whole 64-byte beats"},
	[UAL_RULE_ENABLES] = {"enables", "OrigDataByteEn", "2.8",
			      "no byte outside a write's range is enabled"},
	[UAL_RULE_ATOMIC] = {"atomic", "ReqAddr and ReqLen", "2.8",
			     "an atomic covers whole, aligned elements of one beat"},
	[UAL_RULE_SOURCE] = {"source", "SRCACCID", "2.4",
			     "a request names the accelerator that sends it"},
	[UAL_RULE_STATUS] = {"status", "STATUS", "2.7.5.1", "reserved statuses are not sent"},
	[UAL_RULE_TAG_REUSE] = {"tag_reuse", "ReqTag", "2.7.4.2",
				"a tag is not used again before its response"},
	[UAL_RULE_UNREQUESTED] = {"unrequested", "TAG", "2.7.3",
				  "a response answers an open request"},
	[UAL_RULE_RESPONSE_KIND] = {"response_kind", "RDWR", "2.7.4.6",
				    "a request is answered on its command's channel"},
	[UAL_RULE_RESPONSE_BEATS] = {"response_beats", "LEN, OFFSET and LAST", "2.7.8",
				     "a read returns each beat once, and Last with the final one"},
	[UAL_RULE_RESPONSE_VC] = {"response_vc", "VCHAN", "2.7, Tables 2-8 and 2-11",
				  "a response has the VC of its request"},
	[TL(BAD_FTYPE)] = {"ftype", "FTYPE", "5.1.1", "a field's type is 0 to 5"},
	[TL(BAD_ALIGN)] = {"align", "FTYPE", "5.1.1", "a field is aligned to its size"},
	[TL(BAD_CREQ_CMD)] = {"creq_cmd", "CMD", "5.1.1, Table 5-33",
			      "a compressed request is a Read, Write or WriteFull"},
	[TL(CACHE_MISS)] = {"cache_miss", "CWAY", "5.6",
			    "a compressed request uses a loaded address cache entry"},
	[TL(BAD_NOP)] = {"nop", "upper half-flit", "5.1.1", "a mandatory NOP is all zeros"},
	[TL(BAD_POISON)] = {"poison", "message half-flit", "5.3",
			    "poison replaces only a half of a beat"},
	[TL(BAD_SWAP)] = {"swap", "upper half-flit", "5.1.1", "the last data half-flit is swapped"},
	[TL(BAD_AUTH)] = {"auth", "authentication tags", "5.1.1",
			  "up to four fields have their tags in the same flit"},
	[TL(BAD_MESSAGE)] = {"msg_type", "message type", "5.1.2",
			     "reserved TL messages are not sent"},
	[TL(SECOND_RELEASE)] = {"release", "message type", "5.8", "the credit release ends once"},
	[TL(FC_DUP)] = {"fc_dup", "FC", "5.7", "a half-flit has one count for a credit counter"},
	[TL(NO_CREDIT)] = {"credit", "POOL and VCHAN", "5.8", "a field is sent only with credits"},
	[TL(EXCESS_CREDIT)] = {"fc_excess", "FC", "5.8", "only spent credits are returned"},
};

const struct ual_rule_info *
ual_rule_info(unsigned int rule)
{
	return &rules[rule];
}
