#include <criterion/criterion.h>
#include <errno.h>

#include "util/units.h"

#define MIB (UINT64_C(1) << 20)

Test(units, every_spelling_gives_its_value)
{
	static const struct {
		enum ual_quantity kind;
		const char *text;
		uint64_t value;
	} cases[] = {
		{UAL_NUMBER, "0", 0},
		{UAL_NUMBER, " +12 ", 12},
		{UAL_NUMBER, "010", 10},
		{UAL_NUMBER, "0X1f", 31},
		{UAL_NUMBER, "1_000", 1000},
		{UAL_NUMBER, "9000.0", 9000},
		{UAL_NUMBER, "18446744073709551615", UINT64_MAX},
		{UAL_SIZE, "1MiB", MIB},
		{UAL_SIZE, "1 MiB", MIB},
		{UAL_SIZE, "1\u00a0MiB", MIB},
		{UAL_SIZE, "1m", MIB},
		{UAL_SIZE, "1MB", MIB},
		{UAL_SIZE, "0x1B", 27},
		{UAL_SIZE, "64B", 64},
		{UAL_SIZE, "1.5G", 1536 * MIB},
		{UAL_DURATION, "2", 2 * UAL_SECOND},
		{UAL_DURATION, "0.25", 250 * UAL_MS},
		{UAL_DURATION, "250 ms", 250 * UAL_MS},
		{UAL_DURATION, "7us", 7 * UAL_US},
		{UAL_DURATION, "2m", 120 * UAL_SECOND},
	};

	for (size_t i = 0; i < UAL_DIM(cases); i++) {
		uint64_t value = 1;

		cr_expect_eq(ual_parse_within(cases[i].kind, cases[i].text,
					      (struct ual_range){0, UINT64_MAX}, &value, NULL),
			     0, "%s", cases[i].text);
		cr_expect_eq(value, cases[i].value, "%s", cases[i].text);
	}
}

Test(units, a_wrong_size_changes_nothing)
{
	static const char *const wrong[] = {"",     "-1",   "M",  "1X", "1 M B",
					    "1,5M", "0.3K", "1.", "0x", "1e3"};
	uint64_t value = 7;

	for (size_t i = 0; i < UAL_DIM(wrong); i++)
		cr_expect_eq(ual_parse_size(wrong[i], &value, NULL), -EINVAL, "%s", wrong[i]);
	cr_expect_eq(ual_parse_size("18446744073709551616", &value, NULL), -ERANGE);
	cr_expect_eq(ual_parse_size("16777216T", &value, NULL), -ERANGE);
	cr_expect_eq(ual_parse_number("4k", &value, NULL), -EINVAL);
	cr_expect_eq(value, 7);
}

Test(units, a_range_error_gives_the_range_in_units)
{
	struct ual_error error;
	uint64_t value;

	cr_assert_eq(
		ual_parse_within(UAL_SIZE, "2M", (struct ual_range){1024, MIB}, &value, &error),
		-ERANGE);
	cr_expect_str_eq(error.message, "2M is out of range; use 1KiB to 1MiB");
}

Test(units, what_is_formatted_parses_back)
{
	uint64_t seed = 1, back;

	for (int i = 0; i < 1000; i++) {
		uint64_t value = ual_random(&seed) % 5000 * (i % 2 ? UAL_MS : 1) << i % 31;

		cr_assert_eq(ual_parse_size(ual_format_size(value).text, &back, NULL), 0);
		cr_assert_eq(back, value);
		cr_assert_eq(ual_parse_duration(ual_format_duration(value).text, &back, NULL), 0);
		cr_assert_eq(back, value);
	}
}

Test(units, ids_keep_their_order_and_survive_an_error)
{
	static const char *const wrong[] = {"9,2", "9,9",  "5-4", "16", "9,",
					    "-1",  "9 10", "9-",  ""};
	struct ual_ids ids = {0};

	cr_assert_eq(ual_parse_ids("8, 0 - 3", 16, &ids, NULL), 0);
	for (size_t i = 0; i < UAL_DIM(wrong); i++)
		cr_expect_lt(ual_parse_ids(wrong[i], 16, &ids, NULL), 0, "%s", wrong[i]);
	cr_expect_eq(strcmp(ual_format_ids(&ids).text, "8,0-3"), 0);
	cr_expect_eq(ual_ids_find(&ids, 2), 3);
	cr_expect_eq(ual_ids_find(&ids, 4), -1);
	ual_ids_sort(&ids);
	cr_expect_eq(strcmp(ual_format_ids(&ids).text, "0-3,8"), 0);
	ual_ids_free(&ids);
}

Test(units, a_long_list_is_cut_visibly)
{
	uint16_t values[100];
	struct ual_text text;

	for (unsigned int i = 0; i < UAL_DIM(values); i++)
		values[i] = (uint16_t)(60000 + i + i / 2);
	text = ual_format_ids(&(struct ual_ids){values, UAL_DIM(values)});
	cr_expect_str_eq(strrchr(text.text, ','), ",...");
}

Test(units, mac_addresses)
{
	static const char *const wrong[] = {
		"", "02:00:00:00:00", "02:00:00:00:00:01:", "2:0:0:0:0:1", "02:00:00:00:00:0g"};
	uint8_t mac[6];

	cr_assert_eq(ual_parse_mac("02-AB-00-00-00-ff", mac, NULL), 0);
	for (size_t i = 0; i < UAL_DIM(wrong); i++)
		cr_expect_eq(ual_parse_mac(wrong[i], mac, NULL), -EINVAL, "%s", wrong[i]);
	cr_expect_eq(strcmp(ual_format_mac(mac).text, "02:ab:00:00:00:ff"), 0);
}
