/*
 * A raw endpoint: a real link with the test in place of an accelerator.
 *
 * It sends whatever the TL can encode, and answers nothing by itself. What arrives waits until the
 * test takes it, and until then a request keeps its credits. Transactions are passed by value.
 */
#pragma once

#include "sim/sim.h"

struct sim_raw {
	struct sim_host *host;
	unsigned int id;
	struct ual_txn_queue arrived[UAL_TL_CLASSES];
	struct ual_link link;
};

/** For pod.c. The host's engine frees it. */
struct sim_raw *sim_raw_create(struct sim_host *host, const struct ual_port_config *config);

/** The link must be up. */
void sim_raw_send(struct sim_raw *raw, const struct ual_txn *txn);

/** Gives it a guard of the pod's mode, which agrees on keys and opens what arrives. */
void sim_raw_secure(struct sim_raw *raw);

/** As sim_raw_send(), under the keys that it has with a peer; without any, it sends nothing. */
void sim_raw_seal(struct sim_raw *raw, unsigned int peer, const struct ual_txn *txn);

/** Runs until a transaction of the class has arrived, and takes it. */
struct ual_txn sim_raw_take(struct sim_raw *raw, enum ual_tl_class cls);

/** Sends a request, and takes the next response. */
struct ual_txn sim_raw_ask(struct sim_raw *raw, const struct ual_txn *request);

/** Sends the well-shaped answer to a request, every data byte being `fill`. */
void sim_raw_answer(struct sim_raw *raw, const struct ual_txn *request, unsigned int status,
		    uint8_t fill);

/** Sends one beat of the OKAY answer to a read, in single-beat mode. */
void sim_raw_answer_beat(struct sim_raw *raw, const struct ual_txn *request, unsigned int offset,
			 bool last, uint8_t fill);

/**
 * Answers a request as a completer would, from and to the accelerator's memory. A read goes back
 * in single-beat mode, starting with beat `first_beat` and wrapping round.
 */
void sim_raw_complete(struct sim_raw *raw, const struct ual_txn *request, unsigned int first_beat);

/** Runs for a millisecond, and returns how many of the class then wait to be taken. */
unsigned int sim_raw_waiting(struct sim_raw *raw, enum ual_tl_class cls);

/** A request for whole DWs with tag 0: as many beats as they touch, zeros, and all enabled. */
struct ual_txn sim_request(unsigned int cmd, unsigned int src, unsigned int dst, uint64_t addr,
			   unsigned int bytes);

/** Gives a request with data this many beats, with no byte enabled. */
void sim_request_set_beats(struct ual_txn *request, unsigned int beats);

void sim_request_enable(struct ual_txn *request, unsigned int beat, uint64_t lanes);

/** An endpoint's port on plane 0. */
static inline struct sim_raw *
sim_raw(const struct sim *sim, unsigned int id)
{
	return sim->accel[id].port[0].raw;
}
