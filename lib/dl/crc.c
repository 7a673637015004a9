/*
 * The flit's CRC-32.
 *
 * ISA-L's routine serves any CPU. But a flit has a fixed length, so with wide carry-less multiplies
 * there is a shorter way: each of its 80 quadwords is multiplied by its own power of x modulo the
 * polynomial, and the products are summed. No step waits for another, and the copy that seals a
 * flit comes with the same loads.
 */
#include <isa-l/crc.h>

#include "dl/flit.h"
#include "util/cpu.h"

#define QUADWORDS (UAL_DL_FLIT / 8)

/* Polynomials are reflected throughout: the lowest bit is the highest power. */
#define POLYNOMIAL 0xedb88320

const uint8_t ual_dl_nop_body[UAL_DL_FLIT] ual_cache_aligned;

static uint32_t times_x32[256]; /* The usual table for one byte at a time. */
static uint64_t weights[QUADWORDS] ual_cache_aligned;
static uint32_t crc_of_zeros; /* Accounts for the preset and the final complement. */

static uint32_t
times_x(uint32_t value, unsigned int power)
{
	while (power-- > 0)
		value = value >> 1 ^ (value & 1 ? POLYNOMIAL : 0);
	return value;
}

/* UALink sends the x^0 coefficient first, the opposite of Ethernet. */
static inline uint32_t
to_wire(uint32_t crc)
{
	crc = (crc & 0x55555555) << 1 | (crc >> 1 & 0x55555555);
	crc = (crc & 0x33333333) << 2 | (crc >> 2 & 0x33333333);
	crc = (crc & 0x0f0f0f0f) << 4 | (crc >> 4 & 0x0f0f0f0f);
	return __builtin_bswap32(crc);
}

static uint32_t
crc_plain(const uint8_t *flit)
{
	/* A CRC is linear, so the share of the four bytes that should be zero can be taken out. */
	uint32_t share = ual_load32(flit + UAL_DL_CRC_AT);

	for (unsigned int i = 0; i < sizeof(share); i++)
		share = share >> 8 ^ times_x32[share & 0xff];
	return to_wire(crc32_gzip_refl(0, flit, UAL_DL_FLIT) ^ share);
}

static void
seal_plain(uint8_t *flit, const uint8_t *body, uint32_t header)
{
	for (unsigned int at = 0; at < UAL_DL_FLIT; at += 64)
		ual_copy64(UAL_ISA_PLAIN, flit + at, body + at);
	memcpy(flit + UAL_DL_HEADER_AT, &header, 3);
	ual_store32(flit + UAL_DL_CRC_AT, 0);
	ual_store32(flit + UAL_DL_CRC_AT, to_wire(crc32_gzip_refl(0, flit, UAL_DL_FLIT)));
}

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET_VPCLMUL256 __attribute__((target(UAL_AVX2_FEATURES ",vpclmulqdq")))

static bool has_vpclmul;

/* Reduces the 96-bit sum of products: one fold to 64 bits, then Barrett's method. */
static ual_always_inline UAL_TARGET_AVX2 uint32_t
reduce(__m256i sums)
{
	const __m128i x64 = _mm_set_epi64x(0, 0x163cd6124);
	const __m128i barrett = _mm_set_epi64x(0x1db710641, 0x1f7011641);
	const __m128i low32 = _mm_set_epi32(0, 0, 0, -1);
	__m128i sum = _mm256_castsi256_si128(sums) ^ _mm256_extracti128_si256(sums, 1);
	__m128i quotient;

	sum = _mm_srli_si128(sum, 4) ^ _mm_clmulepi64_si128(sum & low32, x64, 0x00);
	quotient = _mm_clmulepi64_si128(sum & low32, barrett, 0x00) & low32;
	sum ^= _mm_clmulepi64_si128(quotient, barrett, 0x10);
	return to_wire(_mm_extract_epi32(sum, 1) ^ crc_of_zeros);
}

/* A flit's last 32 bytes with zeros for the CRC and, when sealing, the new header. */
static ual_always_inline UAL_TARGET_AVX2 __m256i
load_tail(const uint8_t *from, bool seal, uint32_t header)
{
	__m256i tail = _mm256_loadu_si256((const __m256i *)(from + UAL_DL_FLIT - 32));

	tail &= _mm256_set_epi32(0, -1, -1, seal ? ~0xffffff : -1, -1, -1, -1, -1);
	return tail | _mm256_set_epi32(0, 0, 0, seal ? (int)header : 0, 0, 0, 0, 0);
}

/* With `seal`, also copies the flit to `to` under `header`. */
static ual_always_inline TARGET_VPCLMUL256 uint32_t
sum256(const uint8_t *from, bool seal, uint8_t *to, uint32_t header)
{
	__m256i sum = _mm256_setzero_si256();

#pragma GCC unroll 20
	for (unsigned int at = 0; at < UAL_DL_FLIT; at += 32) {
		__m256i weight = _mm256_load_si256((const __m256i *)&weights[at / 8]);
		__m256i data = at + 32 < UAL_DL_FLIT
				       ? _mm256_loadu_si256((const __m256i *)(from + at))
				       : load_tail(from, seal, header);

		if (seal)
			_mm256_storeu_si256((__m256i *)(to + at), data);
		sum ^= _mm256_clmulepi64_epi128(data, weight, 0x00) ^
		       _mm256_clmulepi64_epi128(data, weight, 0x11);
	}
	return reduce(sum);
}

static ual_always_inline UAL_TARGET_AVX512 uint32_t
sum512(const uint8_t *from, bool seal, uint8_t *to, uint32_t header)
{
	__m512i sum = _mm512_setzero_si512();

#pragma GCC unroll 10
	for (unsigned int at = 0; at < UAL_DL_FLIT; at += 64) {
		__m512i weight = _mm512_load_si512(&weights[at / 8]);
		__m512i data = _mm512_loadu_si512(from + at);

		if (at + 64 == UAL_DL_FLIT)
			data = _mm512_inserti64x4(data, load_tail(from, seal, header), 1);
		if (seal)
			_mm512_storeu_si512(to + at, data);
		sum ^= _mm512_clmulepi64_epi128(data, weight, 0x00) ^
		       _mm512_clmulepi64_epi128(data, weight, 0x11);
	}
	return reduce(_mm512_castsi512_si256(sum) ^ _mm512_extracti64x4_epi64(sum, 1));
}

static TARGET_VPCLMUL256 uint32_t
crc_256(const uint8_t *flit)
{
	return sum256(flit, false, NULL, 0);
}

static TARGET_VPCLMUL256 void
seal_256(uint8_t *flit, const uint8_t *body, uint32_t header)
{
	ual_store32(flit + UAL_DL_CRC_AT, sum256(body, true, flit, header));
}

static UAL_TARGET_AVX512 uint32_t
crc_512(const uint8_t *flit)
{
	return sum512(flit, false, NULL, 0);
}

static UAL_TARGET_AVX512 void
seal_512(uint8_t *flit, const uint8_t *body, uint32_t header)
{
	ual_store32(flit + UAL_DL_CRC_AT, sum512(body, true, flit, header));
}
#endif

uint32_t
ual_dl_crc(const uint8_t *flit)
{
#ifdef __x86_64__
	if (ual_isa_level == UAL_ISA_AVX512)
		return crc_512(flit);
	if (ual_isa_level == UAL_ISA_AVX2 && has_vpclmul)
		return crc_256(flit);
#endif
	return crc_plain(flit);
}

void
ual_dl_seal(uint8_t *flit, const uint8_t *body, uint32_t header)
{
	void (*seal)(uint8_t *, const uint8_t *, uint32_t) = seal_plain;

#ifdef __x86_64__
	if (ual_isa_level == UAL_ISA_AVX512)
		seal = seal_512;
	else if (ual_isa_level == UAL_ISA_AVX2 && has_vpclmul)
		seal = seal_256;
#endif
	seal(flit, body, header);
}

static __attribute__((constructor)) void
make_tables(void)
{
	uint32_t power = times_x(UINT32_C(1) << 31, 32);

	for (unsigned int byte = 0; byte < UAL_DIM(times_x32); byte++)
		times_x32[byte] = times_x(byte, 8);
	/* The product of two reflected values comes out one bit low; the shift makes up for it. */
	for (unsigned int i = QUADWORDS; i-- > 0; power = times_x(power, 64))
		weights[i] = (uint64_t)power << 1;
	crc_of_zeros = ~times_x(UINT32_MAX, 8 * UAL_DL_FLIT);
#ifdef __x86_64__
	__builtin_cpu_init();
	has_vpclmul = __builtin_cpu_supports("vpclmulqdq");
#endif
}
