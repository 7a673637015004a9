/* The product passes every case, and every case says where its rule comes from. */
#include <criterion/criterion.h>

#include "conform/rig.h"

/* One device takes all the cases in turn, as it does from the command. */
static void
passes_all(enum ual_role role)
{
	struct rig *rig = rig_create(role, NULL);
	const struct ual_case *each;

	for (unsigned int i = 0; (each = ual_case_at(i)) != NULL; i++) {
		if (each->roles & role) {
			struct ual_outcome outcome = ual_tester_run(rig->tester, each);

			cr_expect_eq(outcome.verdict, UAL_PASSED, "%s: %s", each->name,
				     outcome.message);
		}
	}
	rig_destroy(rig);
}

Test(product, switch_passes)
{
	passes_all(UAL_ROLE_SWITCH);
}

Test(product, accelerator_passes)
{
	passes_all(UAL_ROLE_ACCELERATOR);
}

Test(product, cases_are_named_and_cited)
{
	const struct ual_case *each;

	for (unsigned int i = 0; (each = ual_case_at(i)) != NULL; i++) {
		cr_expect_eq(ual_case_find(each->name), each, "two are named %s", each->name);
		cr_expect_not_null(strstr(each->cites, ".md"), "%s cites no page", each->name);
		cr_expect(each->basis == UAL_CHOICE || strstr(each->cites, "§") != NULL ||
				  strstr(each->cites, "Table") != NULL,
			  "%s cites no section of the specification", each->name);
	}
}
