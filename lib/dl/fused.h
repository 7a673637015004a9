/* A batch of usual flits in one pass, for UAL_ISA_AVX512 only. pack.c is its one user. */
#pragma once

#include "dl/flit.h"

/** Takes the layout from the plain code: each byte's offset, modulo 256, in the other order. */
void ual_dl_fused_init(const uint8_t *straightened, const uint8_t *scattered);

/** Gives each flit's CRC, and writes their sectors back to back, with 12 stray bytes after. */
void ual_dl_fused_receive(const uint8_t *flits, unsigned int count, uint32_t *crcs,
			  uint8_t *sectors);

/** Makes bodies and sealed flits from sectors that lie back to back. */
void ual_dl_fused_send(uint8_t *flits, unsigned int count, uint8_t *const *bodies,
		       const uint32_t *headers, const uint64_t *segment_headers,
		       const uint8_t *sectors);
