#include "conform/blocks.h"
#include "conform/case.h"

static void
bring_up(struct ual_tester *tester)
{
	ual_blocks_exchange(ual_blocks_link(tester), 300);
}

const struct ual_case ual_carrier_cases[] = {
	{"carrier.bring-up", UAL_ROLE_BOTH, UAL_CHOICE, "carrier.md part 2",
	 "A link comes up from cold, and carries traffic", bring_up},
	{0},
};
