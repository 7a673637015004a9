/* Small things that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "ualpod reads flits in place and needs a little-endian CPU"
#endif

#define UAL_CACHE_LINE 64

#define ual_likely(x) __builtin_expect(!!(x), 1)
#define ual_unlikely(x) __builtin_expect(!!(x), 0)
#define ual_always_inline inline __attribute__((always_inline))
#define ual_cold __attribute__((cold, noinline))
#define ual_unused __attribute__((unused))
#define ual_cache_aligned __attribute__((aligned(UAL_CACHE_LINE)))

#define UAL_DIM(array) (sizeof(array) / sizeof((array)[0]))
#define UAL_CONTAINER_OF(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))

static inline uint64_t
ual_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t
ual_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t
ual_div_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) / unit;
}

static inline uint64_t
ual_align_up(uint64_t value, uint64_t unit)
{
	return ual_div_up(value, unit) * unit;
}

/* Time is a uint64_t of nanoseconds from any start. The protocol core is always told it. */
#define UAL_US UINT64_C(1000)
#define UAL_MS UINT64_C(1000000)
#define UAL_SECOND UINT64_C(1000000000)
#define UAL_NEVER UINT64_MAX

/* Little-endian loads and stores at any alignment. */

static inline uint32_t
ual_load32(const void *from)
{
	uint32_t value;

	memcpy(&value, from, sizeof(value));
	return value;
}

static inline uint64_t
ual_load64(const void *from)
{
	uint64_t value;

	memcpy(&value, from, sizeof(value));
	return value;
}

static inline void
ual_store32(void *to, uint32_t value)
{
	memcpy(to, &value, sizeof(value));
}

static inline void
ual_store64(void *to, uint64_t value)
{
	memcpy(to, &value, sizeof(value));
}

/** The next value of a SplitMix64 sequence. Any seed will do. Not for keys. */
static inline uint64_t
ual_random(uint64_t *state)
{
	uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);

	z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
	return z ^ z >> 31;
}
