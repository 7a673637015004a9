#include "unit/common.h"
#include "util/spin.h"

/* Returns how long the wait was to spin. */
static uint64_t
wait_once(struct ual_spin *spin, bool sleeps)
{
	uint64_t time = ual_spin_time(spin);

	spin->slept = sleeps;
	ual_spin_end(spin);
	return time;
}

Test(spin, it_is_brief_while_it_fails_and_recovers_at_the_first_success)
{
	struct ual_spin spin = {0};
	const uint64_t full = ual_spin_time(&spin);
	unsigned int tries = 0;

	assert_equal(wait_once(&spin, true), full);
	assert_equal(wait_once(&spin, true), full);
	for (unsigned int i = 0; i < 320; i++)
		tries += wait_once(&spin, true) == full;
	assert_equal(tries, 10);
	cr_assert_lt(wait_once(&spin, false), full);
	assert_equal(wait_once(&spin, false), full);
}
