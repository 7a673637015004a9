#include "accel/memory.h"

#include <stdlib.h>

/* What one peer, or everyone, may read or may write. Those with one key neither touch nor overlap.
 */
struct range {
	uint32_t key;
	uint64_t start;
	uint64_t end;
};

struct ual_exports {
	size_t count;
	struct range range[]; /* By key, then address. */
};

static uint32_t
key_of(unsigned int peer, bool write)
{
	return peer << 1 | write;
}

static int
compare_ranges(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	return (a->start > b->start) - (a->start < b->start);
}

struct ual_exports *
ual_exports_build(const struct ual_grant *grants, size_t count)
{
	struct ual_exports *exports = malloc(sizeof(*exports) + 2 * count * sizeof(struct range));
	size_t ranges = 0;

	if (exports == NULL)
		return NULL;
	for (const struct ual_grant *grant = grants; count > 0; count--, grant++) {
		uint64_t end = grant->addr + ual_min(grant->bytes, UINT64_MAX - grant->addr);

		exports->range[ranges++] =
			(struct range){key_of(grant->peer, false), grant->addr, end};
		if (grant->writable)
			exports->range[ranges++] =
				(struct range){key_of(grant->peer, true), grant->addr, end};
	}
	qsort(exports->range, ranges, sizeof(struct range), compare_ranges);

	exports->count = 0;
	for (size_t i = 0; i < ranges; i++) {
		struct range next = exports->range[i];
		struct range *last =
			exports->count > 0 ? &exports->range[exports->count - 1] : NULL;

		if (last != NULL && last->key == next.key && next.start <= last->end)
			last->end = ual_max(last->end, next.end);
		else
			exports->range[exports->count++] = next;
	}
	return exports;
}

/* How far from `addr` one key's access goes without a break. */
static uint64_t
reach(const struct ual_exports *exports, uint32_t key, uint64_t addr)
{
	const struct range wanted = {key, addr, addr};
	size_t low = 0, high = exports->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_ranges(&exports->range[middle], &wanted) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == 0 || exports->range[low - 1].key != key)
		return addr;
	return ual_max(exports->range[low - 1].end, addr);
}

uint64_t
ual_exports_reach(const struct ual_exports *exports, unsigned int peer, uint64_t addr, bool write)
{
	uint64_t from;

	if (exports == NULL)
		return addr;
	do {
		from = addr;
		addr = reach(exports, key_of(peer, write), addr);
		addr = reach(exports, key_of(UAL_EXPORT_EVERYONE, write), addr);
	} while (addr != from);
	return addr;
}
