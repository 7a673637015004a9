/* Jobs that fail for what was posted or was not, and what the switch reports of them. */
#include <errno.h>

#include "sim/trio.h"

TestSuite(job_posts, .timeout = 120);

/* Posts a job that must fail before any data moves. */
static void
check_refused(struct sim_job *job, unsigned int status, uint64_t at_fault)
{
	post_all(job);
	sim_job_wait(job);
	cr_assert(sim_job_untouched(job));
	check_failure(job, status, at_fault);
}

Test(job_posts, ranks_that_disagree_on_any_shared_field)
{
	static const size_t fields[] = {offsetof(struct ual_job_descriptor, kind),
					offsetof(struct ual_job_descriptor, type),
					offsetof(struct ual_job_descriptor, op),
					offsetof(struct ual_job_descriptor, root),
					offsetof(struct ual_job_descriptor, bytes) + 1};

	start((struct sim_config){0});
	for (size_t i = 0; i < UAL_DIM(fields); i++) {
		for (unsigned int rank = 0; rank < MEMBERS; rank++) {
			struct sim_job *job = sim_job_create(&group, reduce);

			((uint8_t *)&job->rank[rank].descriptor)[fields[i]]++;
			check_refused(job, UAL_STATUS_MISMATCH, 1 << members[rank]);
		}
	}
	check_recovery_and_finish();
}

Test(job_posts, descriptors_that_make_no_sense)
{
	static const struct ual_job_descriptor bad[] = {
		{.kind = UAL_JOB_KINDS},
		{.kind = UAL_JOB_BARRIER, .reserved = 1},
		{.kind = UAL_JOB_BARRIER, .op = 1},
		{.kind = UAL_JOB_BROADCAST, .type = 1},
		{.kind = UAL_JOB_BROADCAST, .root = MEMBERS},
		{.kind = UAL_JOB_BROADCAST, .stride = 256},
		{.kind = UAL_JOB_ALL_REDUCE, .root = 1},
		{.kind = UAL_JOB_ALL_REDUCE, .type = UAL_TYPES},
		{.kind = UAL_JOB_ALL_REDUCE, .op = UAL_REDUCE_OPS},
		{.kind = UAL_JOB_ALL_REDUCE, .type = UAL_TYPE_FP32, .op = UAL_REDUCE_XOR},
		{.kind = UAL_JOB_ALL_REDUCE, .type = UAL_TYPE_FP64, .bytes = 12},
		{.kind = UAL_JOB_ALL_REDUCE, .bytes = 4, .src = 64},
		{.kind = UAL_JOB_ALL_REDUCE, .bytes = 4, .dst = 128},
		{.kind = UAL_JOB_ALL_REDUCE, .bytes = 512, .dst = UAL_ADDR_LIMIT - 256},
		{.kind = UAL_JOB_ALL_REDUCE, .bytes = UINT64_MAX, .src = 256, .dst = 256},
		{.kind = UAL_JOB_ALL_GATHER, .bytes = 257, .stride = 256},
		{.kind = UAL_JOB_ALL_GATHER, .bytes = 4, .stride = 64},
		{.kind = UAL_JOB_REDUCE_SCATTER, .bytes = 4, .stride = UINT64_C(1) << 63},
	};

	start((struct sim_config){0});
	for (size_t i = 0; i < UAL_DIM(bad); i++) {
		struct sim_job *job = sim_job_create(&group, reduce);

		for (unsigned int rank = 0; rank < MEMBERS; rank++) {
			job->rank[rank].descriptor = bad[i];
			job->rank[rank].descriptor.version = UAL_JOB_VERSION;
		}
		check_refused(job, UAL_STATUS_MALFORMED, 0xe);
	}
	check_recovery_and_finish();
}

Test(job_posts, a_mismatch_wins_over_nonsense_and_that_over_a_vote)
{
	static const uint8_t statuses[] = {UAL_STATUS_VOTED_NO, UAL_STATUS_MALFORMED,
					   UAL_STATUS_MISMATCH};

	start((struct sim_config){0});
	for (unsigned int faults = 0; faults < UAL_DIM(statuses); faults++) {
		struct sim_job *job = sim_job_create(&group, reduce);

		job->rank[0].descriptor.vote = 0x80;
		job->rank[1].descriptor.src += faults >= 1;
		job->rank[2].descriptor.op += faults >= 2;
		check_refused(job, statuses[faults], 1 << members[faults]);
	}
	check_recovery_and_finish();
}

Test(job_posts, a_rank_that_never_arrives)
{
	struct ual_job_status status;
	struct sim_job *job;

	start((struct sim_config){0});
	job = sim_job_create(&group, reduce);
	sim_job_post(job, 0);
	sim_run(sim, UAL_SECOND);
	sim_job_post(job, 2);
	sim_run(sim, sim->config.collective_timeout - UAL_SECOND - UAL_MS);

	CHECK_EQ(ual_switch_open_jobs(sim->plane[0].sw, &status, 1), 1);
	CHECK_EQ(status.group, GROUP);
	CHECK_EQ(status.state, UAL_JOB_WAITING);
	CHECK_EQ(status.descriptor.bytes, reduce.bytes);
	CHECK_EQ(status.arrived.word[0], 0xc);
	CHECK_EQ(status.missing.word[0], 0x2);
	cr_assert_gt(status.age, sim->config.collective_timeout - UAL_SECOND);
	CHECK_EQ(ual_switch_set_group(sim->plane[0].sw, GROUP, NULL, 0), -EBUSY);

	cr_assert(SIM_RUN_UNTIL(sim, job->open == 0, 2 * UAL_MS));
	/* Its post starts a new job, which fails as soon as the others go on to the next. */
	sim_job_post(job, 1);
	CHECK_EQ(check_report(0, UAL_STATUS_CMPTO, 0x2).missing.word[0], 0x2);
	CHECK_EQ(job->rank[0].status, UAL_STATUS_CMPTO);
	CHECK_EQ(job->rank[2].status, UAL_STATUS_CMPTO);
	job->rank[0].done = job->rank[2].done = false;
	sim_run(sim, UAL_MS);
	check_success((struct sim_job_spec){.at = MEMORY / 2});
	sim_job_finish(job, UAL_STATUS_MISMATCH);
	check_recovery_and_finish();
}

Test(job_posts, a_rank_that_skips_a_job_fails_it_at_once)
{
	start((struct sim_config){0});
	for (unsigned int skipper_first = 0; skipper_first < 2; skipper_first++) {
		struct sim_job *skipped = sim_job_create(&group, (struct sim_job_spec){.at = 8192});
		struct sim_job *next = sim_job_create(&group, reduce);

		sim_job_post(skipper_first ? next : skipped, skipper_first ? 2 : 0);
		sim_run(sim, UAL_MS);
		sim_job_post(skipper_first ? skipped : next, skipper_first ? 0 : 2);
		cr_assert(SIM_RUN_UNTIL(sim, skipped->open == 0, UAL_MS));
		check_failure(skipped, UAL_STATUS_MISMATCH, 1 << members[2]);
		sim_job_post(next, 0);
		sim_job_post(next, 1);
		sim_job_finish(next, UAL_STATUS_OKAY);
	}
	finish(sim);
}

static unsigned int
post_barrier(unsigned int id, unsigned int number)
{
	return sim_do(&sim->accel[id], (struct ual_sqe){.opcode = UAL_OPCODE_POST,
							.peer = number,
							.job.version = UAL_JOB_VERSION});
}

Test(job_posts, only_members_of_a_defined_group_may_post)
{
	struct ual_switch *sw;
	struct sim_job *job;

	start((struct sim_config){0});
	sw = sim->plane[0].sw;
	job = sim_job_create(&group, reduce);
	sim_job_post(job, 0);
	CHECK_EQ(post_barrier(0, GROUP), UAL_STATUS_NOT_MEMBER);
	CHECK_EQ(post_barrier(1, GROUP + 1), UAL_STATUS_NOT_MEMBER);
	sim_job_post(job, 1);
	sim_job_post(job, 2);
	sim_job_finish(job, UAL_STATUS_OKAY);

	CHECK_EQ(ual_switch_set_group(sw, GROUP, (uint16_t[]){0, 0}, 2), -EINVAL);
	CHECK_EQ(ual_switch_set_group(sw, GROUP, (uint16_t[]){0, IDS}, 2), -EINVAL);
	check_success(reduce);
	sim_group(sim, GROUP, 1, NULL);
	CHECK_EQ(post_barrier(0, GROUP), UAL_STATUS_OKAY);
	CHECK_EQ(post_barrier(1, GROUP), UAL_STATUS_NOT_MEMBER);
	sim_group(sim, GROUP, 0, NULL);
	CHECK_EQ(post_barrier(0, GROUP), UAL_STATUS_NOT_MEMBER);
	finish(sim);
}

Test(job_posts, a_misshapen_post_joins_no_job)
{
	struct ual_job_descriptor barrier = {.version = UAL_JOB_VERSION};
	struct ual_txn bad[7];

	start_with_raw_member();
	for (size_t i = 0; i < UAL_DIM(bad); i++)
		bad[i] = sim_post_request(RAW_ID, GROUP, &barrier);
	bad[0].addr = UAL_BLOCK;
	bad[1].len--;
	bad[2].attr = 1;
	bad[3].poison = 1;
	bad[4].data[0]++;
	sim_request_enable(&bad[5], 0, UINT64_MAX >> 1);
	sim_request_set_beats(&bad[6], 2);
	sim_request_enable(&bad[6], 0, UINT64_MAX);
	for (size_t i = 0; i < UAL_DIM(bad); i++) {
		bad[i].vc = group.vc;
		sim_raw_send(raw, &bad[i]);
		check_answer(0, UAL_STATUS_MALFORMED);
		CHECK_EQ(ual_switch_open_jobs(sim->plane[0].sw, NULL, 0), 0);
	}
	CHECK_EQ(AT_SWITCH(sim, RAW_ID, COLLECTIVE_FAILURES), UAL_DIM(bad));
	check_recovery_and_finish();
}

Test(job_posts, a_repeat_and_a_fifth_post_leave_the_open_ones_alone)
{
	struct ual_job_status open[UAL_MAX_OPEN_POSTS];
	struct sim_job *jobs[UAL_MAX_OPEN_POSTS];

	start_with_raw_member();
	for (unsigned int i = 0; i < UAL_MAX_OPEN_POSTS; i++) {
		jobs[i] = sim_job_create(&group, (struct sim_job_spec){.at = 8192 * i});
		post_raw(&jobs[i]->rank[RAW_RANK].descriptor, i);
		post_raw(&jobs[0]->rank[RAW_RANK].descriptor, 100);
		check_answer(100, UAL_STATUS_MALFORMED);
	}
	post_raw(&(struct ual_job_descriptor){.version = UAL_JOB_VERSION, .seq = group.seq}, 101);
	check_answer(101, UAL_STATUS_MALFORMED);

	CHECK_EQ(ual_switch_open_jobs(sim->plane[0].sw, open, UAL_DIM(open)), UAL_DIM(open));
	for (unsigned int i = 0; i < UAL_MAX_OPEN_POSTS; i++) {
		CHECK_EQ(open[i].descriptor.seq, i);
		sim_job_post(jobs[i], 0);
		sim_job_post(jobs[i], 2);
		sim_job_finish(jobs[i], UAL_STATUS_OKAY);
		check_answer(i, UAL_STATUS_OKAY);
	}
	check_recovery_and_finish();
}

Test(job_posts, the_latest_failures_are_remembered)
{
	struct ual_job_status failed[UAL_FAILED_JOBS];

	start((struct sim_config){0});
	for (unsigned int i = 0; i < UAL_FAILED_JOBS + 3; i++) {
		struct sim_job *job = sim_job_create(&group, reduce);

		job->rank[0].descriptor.vote = 1;
		check_refused(job, UAL_STATUS_VOTED_NO, 1 << members[0]);
	}
	CHECK_EQ(ual_switch_failed_jobs(sim->plane[0].sw, 0, failed), UAL_FAILED_JOBS);
	for (unsigned int i = 0; i < UAL_FAILED_JOBS; i++) {
		CHECK_EQ(failed[i].descriptor.seq, i + 3);
		cr_assert(i == 0 || failed[i].age < failed[i - 1].age);
	}
	finish(sim);
}
