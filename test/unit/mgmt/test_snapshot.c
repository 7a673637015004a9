#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "mgmt/snapshot.h"
#include "unit/common.h"
#include "util/json.h"

#define FOR_EVER (3600 * UAL_SECOND)

/* The source answers with the number of the call, and the parameters. */
static atomic_uint calls;
static bool refuses;
static void (*during_status)(void);
static struct ual_api *snapshot;

static int
answer(struct ual_api *api, const char *method, json_t *params, json_t **result,
       struct ual_error *error)
{
	unsigned int number = ++calls;
	json_t *value = json_pack("{si so*}", "call", number, "params", params);

	(void)api;
	if (during_status != NULL && strcmp(method, "status") == 0)
		during_status();
	if (!refuses && result != NULL)
		*result = json_incref(value);
	json_decref(value);
	return refuses ? ual_error_set(error, -EBUSY, "refusal %u", number) : 0;
}

static struct ual_api source = {.call = answer};

static void
set_up(void)
{
	snapshot = ual_snapshot_create(&source, FOR_EVER);
	cr_assert_not_null(snapshot);
}

static void
tear_down(void)
{
	snapshot->destroy(snapshot);
}

TestSuite(snapshot, .init = set_up, .fini = tear_down);

/* Returns the number of the source's call that gave the answer, or 0 for an error. */
static uint64_t
ask(const char *method, json_t *params)
{
	json_t *result = NULL;
	uint64_t number;

	ual_api_call(snapshot, method, params, &result, NULL);
	number = ual_json_number(result, "call");
	json_decref(result);
	return number;
}

static json_t *
after(int seq)
{
	return json_pack("{si}", "after", seq);
}

Test(snapshot, an_answer_is_repeated_for_the_same_method_and_parameters)
{
	for (int round = 0; round < 2; round++) {
		assert_equal(ask("status", NULL), 1);
		assert_equal(ask("events", after(5)), 2);
		assert_equal(ask("events", NULL), 3);
		assert_equal(ask("events", after(6)), 4);
	}
}

Test(snapshot, an_answer_expires)
{
	snapshot->destroy(snapshot);
	snapshot = ual_snapshot_create(&source, 0);
	assert_equal(ask("status", NULL), 1);
	assert_equal(ask("status", NULL), 2);
}

Test(snapshot, many_parameters_push_out_old_answers_and_never_get_a_wrong_one)
{
	for (int seq = 0; seq < 100; seq++) {
		json_t *result;

		assert_equal(ual_api_call(snapshot, "events", after(seq), &result, NULL), 0);
		assert_equal(ual_json_number(json_object_get(result, "params"), "after"), seq);
		json_decref(result);
	}
	assert_equal(ask("events", after(99)), 100);
	assert_equal(ask("events", after(0)), 101);
}

Test(snapshot, a_change_goes_through_and_ends_the_snapshot_even_if_refused)
{
	assert_equal(ask("status", NULL), 1);
	assert_equal(ask("vpod.create", NULL), 2);
	assert_equal(ask("vpod.create", NULL), 3);
	assert_equal(ask("status", NULL), 4);
	refuses = true;
	assert_equal(ask("apply", NULL), 0);
	refuses = false;
	assert_equal(ask("status", NULL), 6);
}

static void
make_a_change(void)
{
	ask("fault.set", NULL);
}

Test(snapshot, an_answer_that_a_change_overtook_is_not_repeated)
{
	during_status = make_a_change;
	assert_equal(ask("status", NULL), 1);
	during_status = NULL;
	assert_equal(ask("status", NULL), 3);
}

Test(snapshot, a_refusal_is_repeated_with_its_words)
{
	refuses = true;
	for (int round = 0; round < 2; round++) {
		struct ual_error error = {0};
		json_t *result = NULL;

		cr_assert_eq(ual_api_call(snapshot, "status", NULL, &result, &error), -EBUSY);
		cr_assert_str_eq(error.message, "refusal 1");
		cr_assert_null(result);
	}
}

static void *
read_often(void *sum)
{
	for (int i = 0; i < 1000; i++)
		*(uint64_t *)sum += ask("status", NULL);
	return NULL;
}

Test(snapshot, threads_share_one_call)
{
	pthread_t threads[8];
	uint64_t sums[UAL_DIM(threads)] = {0};

	for (size_t i = 0; i < UAL_DIM(threads); i++)
		assert_equal(pthread_create(&threads[i], NULL, read_often, &sums[i]), 0);
	for (size_t i = 0; i < UAL_DIM(threads); i++) {
		pthread_join(threads[i], NULL);
		assert_equal(sums[i], 1000);
	}
	assert_equal(calls, 1);
}
