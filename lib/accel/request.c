/* What each kind of operation looks like on the wire (doc/protocol/upli.md parts 6 and 7). */
#include "accel/port.h"
#include "util/cpu.h"

static bool
is_local(const struct ual_port *port, uint64_t addr, uint64_t bytes)
{
	return addr <= port->memory.local_bytes && bytes <= port->memory.local_bytes - addr;
}

static bool
atomic_valid(const struct ual_port *port, const struct ual_sqe *sqe)
{
	if (sqe->atomic >= UAL_UPLI_ATOMIC_COUNT || sqe->size > 8 ||
	    __builtin_popcount(sqe->size) != 1 || (sqe->remote | sqe->bytes) % sqe->size != 0 ||
	    sqe->flags & ~(UAL_SQE_FETCH | UAL_SQE_INLINE))
		return false;
	if (sqe->flags & UAL_SQE_INLINE)
		return sqe->bytes == sqe->size;
	return is_local(port, sqe->local, sqe->bytes) &&
	       (sqe->atomic != UAL_UPLI_CAS || is_local(port, sqe->compare, sqe->bytes)) &&
	       (!(sqe->flags & UAL_SQE_FETCH) || is_local(port, sqe->result, sqe->bytes));
}

bool
ual_sqe_valid(const struct ual_port *port, const struct ual_sqe *sqe)
{
	if (sqe->peer >= UAL_MAX_ACCELERATORS || sqe->vc >= UAL_VCS ||
	    sqe->remote > UAL_ADDR_LIMIT || sqe->bytes > UAL_ADDR_LIMIT - sqe->remote)
		return false;
	switch (sqe->opcode) {
	case UAL_OPCODE_PUT:
	case UAL_OPCODE_GET:
		return sqe->flags == 0 && is_local(port, sqe->local, sqe->bytes);
	case UAL_OPCODE_ATOMIC:
		return atomic_valid(port, sqe);
	default:
		return sqe->opcode == UAL_OPCODE_PING;
	}
}

/* Where an operation's local array has the counterpart of a remote address. */
static inline uint8_t *
local_at(const struct ual_port *port, const struct ual_sqe *sqe, uint64_t array, uint64_t remote)
{
	return port->memory.base + array + (remote - sqe->remote);
}

/* Addresses the DWs that hold the tag's bytes. */
static inline void
address(struct ual_txn *txn, const struct ual_tag *tag, unsigned int cmd)
{
	txn->cmd = cmd;
	txn->addr = tag->addr - tag->addr % UAL_DW;
	txn->len = (tag->addr % UAL_DW + tag->bytes - 1) / UAL_DW;
}

/* Gives a request `beats` of zeros, with no byte enabled. */
static void
blank_beats(struct ual_txn *txn, unsigned int beats)
{
	txn->num_beats = beats - 1;
	txn->halves = ual_request_halves(txn->cmd, txn->num_beats);
	memset(txn->data, 0, (size_t)txn->halves * UAL_HALF_FLIT);
}

static void
put_enabled_bytes(struct ual_txn *txn, const struct ual_tag *tag, const void *from)
{
	unsigned int first = tag->addr % UAL_BEAT, beats = ual_beats(tag->addr, tag->bytes);

	blank_beats(txn, beats);
	memcpy(txn->data + first, from, tag->bytes);
	for (unsigned int beat = 0; beat < beats; beat++)
		ual_store64(txn->data + ual_request_enables_at(txn, beat),
			    ual_lanes(first, first + tag->bytes, beat));
}

static ual_always_inline void
make_write(enum ual_isa isa, struct ual_txn *txn, const struct ual_tag *tag, const uint8_t *from)
{
	if (ual_unlikely((tag->addr | tag->bytes) % UAL_BEAT != 0)) {
		address(txn, tag, UAL_CMD_WRITE);
		put_enabled_bytes(txn, tag, from);
		return;
	}
	address(txn, tag, UAL_CMD_WRITE_FULL);
	txn->num_beats = tag->bytes / UAL_BEAT - 1;
	txn->halves = tag->bytes / UAL_HALF_FLIT;
	ual_copy_lines(isa, txn->data, from, tag->bytes);
}

static inline void
make_read(struct ual_txn *txn, struct ual_tag *tag)
{
	unsigned int first_dw = 0xf << tag->addr % UAL_DW & 0xf;
	unsigned int last_dw = 0xf >> -(tag->addr + tag->bytes) % UAL_DW;

	address(txn, tag, UAL_CMD_READ);
	txn->attr = txn->len == 0 ? first_dw & last_dw : first_dw | last_dw << 4;
	tag->beats = ual_beats(tag->addr, tag->bytes);
}

static void
make_atomic(const struct ual_port *port, const struct ual_sqe *sqe, struct ual_txn *txn,
	    struct ual_tag *tag)
{
	bool immediate = sqe->flags & UAL_SQE_INLINE;
	const void *operands =
		immediate ? (const void *)&sqe->local : local_at(port, sqe, sqe->local, tag->addr);
	unsigned int span = sqe->atomic == UAL_UPLI_CAS ? UAL_CAS_SPAN : UAL_BEAT;
	unsigned int first = tag->addr % span;

	tag->bytes = ual_min(tag->bytes, span - first);
	tag->beats = !!(sqe->flags & UAL_SQE_FETCH);
	address(txn, tag, tag->beats > 0 ? UAL_CMD_ATOMIC_R : UAL_CMD_ATOMIC_NR);
	txn->attr = ual_atomic_attr(sqe->atomic, sqe->size);
	if (sqe->atomic != UAL_UPLI_CAS) {
		put_enabled_bytes(txn, tag, operands);
		return;
	}
	txn->addr = tag->addr - first;
	txn->len = UAL_BEAT / UAL_DW - 1;
	blank_beats(txn, 1);
	memcpy(txn->data + first,
	       immediate ? (const void *)&sqe->compare
			 : local_at(port, sqe, sqe->compare, tag->addr),
	       tag->bytes);
	memcpy(txn->data + UAL_CAS_SPAN + first, operands, tag->bytes);
	ual_store64(txn->data + ual_request_enables_at(txn, 0),
		    ual_lanes(first, first + tag->bytes, 0) * (UINT64_C(1) << UAL_CAS_SPAN | 1));
}

static ual_always_inline void
make_request(enum ual_isa isa, const struct ual_port *port, const struct ual_op *op,
	     struct ual_txn *txn, struct ual_tag *tag)
{
	const struct ual_sqe *sqe = &op->sqe;

	tag->addr = op->cursor;
	tag->bytes =
		ual_min(sqe->remote + sqe->bytes - op->cursor, UAL_BLOCK - op->cursor % UAL_BLOCK);
	tag->beats = 0;
	txn->kind = UAL_TXN_REQUEST;
	txn->src = port->id;
	txn->dst = sqe->peer;
	txn->vc = sqe->vc;
	txn->attr = 0;
	txn->asi = 0;
	txn->metadata = 0;
	txn->num_beats = 0;
	txn->halves = 0;

	switch (sqe->opcode) {
	case UAL_OPCODE_PUT:
		make_write(isa, txn, tag, local_at(port, sqe, sqe->local, tag->addr));
		break;
	case UAL_OPCODE_GET:
		make_read(txn, tag);
		break;
	case UAL_OPCODE_ATOMIC:
		make_atomic(port, sqe, txn, tag);
		break;
	default:
		txn->cmd = UAL_CMD_WRITE_MESSAGE;
		txn->addr = 0;
		txn->len = 0;
		blank_beats(txn, 1);
	}
}

UAL_ISA_DISPATCH(void, ual_op_request, make_request,
		 (const struct ual_port *port, const struct ual_op *op, struct ual_txn *txn,
		  struct ual_tag *tag),
		 port, op, txn, tag)

void
ual_op_store(const struct ual_port *port, const struct ual_tag *tag, const struct ual_txn *response)
{
	const struct ual_sqe *sqe = &tag->op->sqe;
	uint64_t lane0 = tag->addr - tag->addr % UAL_BEAT + (uint64_t)response->offset * UAL_BEAT;
	uint64_t start = ual_max(tag->addr, lane0);
	uint64_t end = ual_min(tag->addr + tag->bytes,
			       lane0 + (uint64_t)ual_txn_beats(response) * UAL_BEAT);
	void *to = &tag->op->value;

	if (sqe->opcode != UAL_OPCODE_ATOMIC)
		to = local_at(port, sqe, sqe->local, start);
	else if (!(sqe->flags & UAL_SQE_INLINE))
		to = local_at(port, sqe, sqe->result, start);
	memcpy(to, response->data + (start - lane0), end - start);
}
