/* The pieces of the vector CRC that crc.c and fused.c share. crc.c explains the method. */
#pragma once

#include "dl/flit.h"
#include "util/cpu.h"

/** What to multiply each quadword of a flit by. */
extern uint64_t ual_crc_weights[UAL_DL_FLIT / 8];
/** Accounts for the preset and the final complement. */
extern uint32_t ual_crc_of_zeros;

#ifdef __x86_64__
#include <immintrin.h>

#define UAL_TARGET_VPCLMUL __attribute__((target(UAL_AVX2_FEATURES ",vpclmulqdq")))

static ual_always_inline UAL_TARGET_AVX2 __m128i
ual_crc_narrow(__m256i sums)
{
	return _mm256_castsi256_si128(sums) ^ _mm256_extracti128_si256(sums, 1);
}

/*
 * Reduces two flits' 96-bit sums of products to their CRCs: one fold to 64 bits, Barrett's method,
 * and the reversal into the wire's order.
 */
static ual_always_inline UAL_TARGET_VPCLMUL void
ual_crc_reduce_two(__m256i sums, uint32_t *crcs)
{
	const __m256i x64 = _mm256_set1_epi64x(0x163cd6124);
	const __m256i barrett =
		_mm256_set_epi64x(0x1db710641, 0x1f7011641, 0x1db710641, 0x1f7011641);
	const __m256i low32 = _mm256_set1_epi64x(UINT32_MAX);
	const __m128i mirror = _mm_setr_epi8(0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15);
	const __m128i nibble = _mm_set1_epi8(0xf);
	__m256i quotient;
	__m128i both;

	sums = _mm256_srli_si256(sums, 4) ^ _mm256_clmulepi64_epi128(sums & low32, x64, 0x00);
	quotient = _mm256_clmulepi64_epi128(sums & low32, barrett, 0x00) & low32;
	sums ^= _mm256_clmulepi64_epi128(quotient, barrett, 0x10);
	both = _mm_unpacklo_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
	both = _mm_shuffle_epi8(both ^ _mm_set1_epi32((int)ual_crc_of_zeros),
				_mm_set_epi64x(0, 0x0c0d0e0f08090a0b));
	both = _mm_slli_epi16(_mm_shuffle_epi8(mirror, both & nibble), 4) |
	       _mm_shuffle_epi8(mirror, _mm_srli_epi16(both, 4) & nibble);
	_mm_storel_epi64((__m128i *)crcs, both);
}

/* A flit's last 32 bytes with zeros for the CRC and, when sealing, the new header. */
static ual_always_inline UAL_TARGET_AVX2 __m256i
ual_crc_tail(__m256i tail, bool seal, uint32_t header)
{
	tail &= _mm256_set_epi32(0, -1, -1, seal ? ~0xffffff : -1, -1, -1, -1, -1);
	return tail | _mm256_set_epi32(0, 0, 0, seal ? (int)header : 0, 0, 0, 0, 0);
}

/**
 * Reductions are long chains, so they wait until a batch's sums are done, and then overlap each
 * other. `sums` has room for one more.
 */
static ual_always_inline UAL_TARGET_VPCLMUL void
ual_crc_reduce(__m128i *sums, unsigned int count, uint32_t *crcs)
{
	sums[count] = _mm_setzero_si128();
	for (unsigned int i = 0; i < count; i += 2)
		ual_crc_reduce_two(_mm256_set_m128i(sums[i + 1], sums[i]), crcs + i);
}
#endif
