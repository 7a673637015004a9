/* Reads test/vectors/. Anything missing or of the wrong type fails the test. */
#pragma once

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "unit/common.h"
#include "util/bits.h"

/** Declares `item` and runs a statement for each member of an array. */
#define FOR_EACH_ITEM(item, array) \
	for (json_t * (item), *item##_all = (array), *item##_once = item##_all; \
	     item##_once != NULL; item##_once = NULL) \
		for (size_t item##_index = 0; \
		     ((item) = json_array_get(item##_all, item##_index)) != NULL; item##_index++)

/** A subfield under its name in the vectors. A NULL name ends a table of them. */
struct named_bits {
	const char *name;
	unsigned int bits;
};

static inline json_t *
member(const json_t *object, const char *key)
{
	json_t *value = json_object_get(object, key);

	cr_assert_not_null(value, "no \"%s\" in the vector", key);
	return value;
}

/** A section of a file. It stays valid until the next call. */
static inline json_t *
load_vectors(const char *file, const char *section)
{
	static json_t *root;
	json_error_t error;
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s", VECTOR_DIR, file);
	json_decref(root);
	root = json_load_file(path, 0, &error);
	cr_assert_not_null(root, "%s: %s", path, error.text);
	return member(root, section);
}

/** A JSON integer, or a string that starts with 0x. */
static inline uint64_t
as_number(const json_t *value)
{
	if (json_is_integer(value))
		return json_integer_value(value);
	cr_assert(json_is_string(value) && strncmp(json_string_value(value), "0x", 2) == 0);
	return strtoull(json_string_value(value), NULL, 16);
}

/** Converts a hex string of at most `room` bytes, and returns their number. */
static inline size_t
as_bytes(const json_t *value, uint8_t *bytes, size_t room)
{
	const char *hex = json_string_value(value);
	size_t count = json_string_length(value) / 2;

	cr_assert(hex != NULL && count <= room);
	for (size_t i = 0; i < count; i++)
		bytes[i] = strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
	return count;
}

static inline uint64_t
number(const json_t *object, const char *key)
{
	return as_number(member(object, key));
}

static inline const char *
text(const json_t *object, const char *key)
{
	cr_assert(json_is_string(member(object, key)));
	return json_string_value(member(object, key));
}

static inline bool
text_is(const json_t *object, const char *key, const char *expected)
{
	return strcmp(text(object, key), expected) == 0;
}

/** A hex string of exactly `count` bytes. */
static inline void
hex_bytes(const json_t *object, const char *key, void *bytes, size_t count)
{
	assert_equal(as_bytes(member(object, key), bytes, count), count);
}

static inline json_t *
named(json_t *array, const char *name)
{
	FOR_EACH_ITEM(vector, array)
		if (text_is(vector, "name", name))
			return vector;
	cr_assert_fail("no vector called %s", name);
	return NULL;
}

/** Puts each of `values` in its place in a word, and checks that it can be read back. */
static inline ual_u128
compose(const json_t *values, const struct named_bits *layout)
{
	ual_u128 word = 0;
	size_t placed = 0;

	for (const struct named_bits *sub = layout; sub->name != NULL; sub++) {
		if (json_object_get(values, sub->name) != NULL) {
			word |= ual_bits(sub->bits, number(values, sub->name));
			placed++;
		}
	}
	assert_equal(placed, json_object_size(values));
	for (const struct named_bits *sub = layout; sub->name != NULL; sub++)
		if (json_object_get(values, sub->name) != NULL)
			assert_equal(ual_bits_get(word, sub->bits), number(values, sub->name));
	return word;
}
