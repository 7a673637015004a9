#include "host/allocator.h"

#include <errno.h>
#include <stdlib.h>

#include "accel/queue_abi.h"

void
ual_allocator_fini(struct ual_allocator *allocator)
{
	free(allocator->extents);
	allocator->extents = NULL;
	allocator->count = 0;
}

static int
insert(struct ual_allocator *allocator, struct ual_extent extent)
{
	struct ual_extent *extents;
	size_t at = allocator->count;

	if (allocator->count == UAL_MAX_EXTENTS)
		return -ENOSPC;
	extents = reallocarray(allocator->extents, allocator->count + 1, sizeof(extent));
	if (extents == NULL)
		return -ENOMEM;
	for (; at > 0 && extents[at - 1].addr > extent.addr; at--)
		extents[at] = extents[at - 1];
	extents[at] = extent;
	allocator->extents = extents;
	allocator->count++;
	return 0;
}

int
ual_allocator_take(struct ual_allocator *allocator, uint64_t bytes, const void *owner,
		   uint64_t *addr)
{
	uint64_t align = bytes >= UAL_PAGE ? UAL_PAGE : UAL_BLOCK;
	uint64_t at = ual_align_up(allocator->start, align);

	if (bytes > allocator->end)
		return -ENOMEM;
	for (size_t i = 0; i < allocator->count; i++) {
		const struct ual_extent *extent = &allocator->extents[i];

		if (at + bytes <= extent->addr)
			break;
		at = ual_max(at, ual_align_up(extent->addr + extent->bytes, align));
	}
	if (at + bytes > allocator->end)
		return -ENOMEM;
	*addr = at;
	return insert(allocator, (struct ual_extent){at, bytes, owner});
}

static bool
overlaps(const struct ual_extent *extent, uint64_t addr, uint64_t bytes)
{
	return extent->addr < addr + bytes && addr < extent->addr + extent->bytes;
}

int
ual_allocator_take_at(struct ual_allocator *allocator, uint64_t addr, uint64_t bytes,
		      const void *owner)
{
	if (addr < allocator->start || addr > allocator->end || bytes > allocator->end - addr)
		return -ERANGE;
	for (size_t i = 0; i < allocator->count; i++)
		if (overlaps(&allocator->extents[i], addr, bytes))
			return -EBUSY;
	return insert(allocator, (struct ual_extent){addr, bytes, owner});
}

int
ual_allocator_reserve(struct ual_allocator *allocator, uint64_t addr, uint64_t bytes)
{
	for (size_t i = 0; i < allocator->count; i++) {
		const struct ual_extent *extent = &allocator->extents[i];

		if (extent->owner != NULL && overlaps(extent, addr, bytes))
			return -EBUSY;
	}
	return insert(allocator, (struct ual_extent){addr, bytes, NULL});
}

void
ual_allocator_unreserve(struct ual_allocator *allocator, uint64_t addr, uint64_t bytes)
{
	for (size_t i = 0; i < allocator->count; i++) {
		const struct ual_extent *extent = &allocator->extents[i];

		if (extent->owner == NULL && extent->addr == addr && extent->bytes == bytes) {
			ual_allocator_remove(allocator, extent);
			return;
		}
	}
}

const struct ual_extent *
ual_allocator_find(const struct ual_allocator *allocator, uint64_t addr, const void *owner)
{
	for (size_t i = 0; i < allocator->count; i++) {
		const struct ual_extent *extent = &allocator->extents[i];

		if (extent->owner == owner && addr - extent->addr < extent->bytes)
			return extent;
	}
	return NULL;
}

void
ual_allocator_remove(struct ual_allocator *allocator, const struct ual_extent *extent)
{
	size_t at = extent - allocator->extents;

	allocator->count--;
	memmove(&allocator->extents[at], extent + 1, (allocator->count - at) * sizeof(*extent));
}

uint64_t
ual_allocator_used(const struct ual_allocator *allocator)
{
	uint64_t used = 0;

	for (size_t i = 0; i < allocator->count; i++)
		if (allocator->extents[i].owner != NULL)
			used += allocator->extents[i].bytes;
	return used;
}
