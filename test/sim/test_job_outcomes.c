/* Jobs that fail, what the switch reports of them, and jobs as a raw member sees them. */
#include <errno.h>

#include "sim/check.h"
#include "sim/job.h"

/* Ranks 0 to 2 are accelerators 3, 1 and 2. Accelerator 0 is no member. */
enum {
	GROUP = 7,
	MEMBERS = 3,
	IDS = 4,
	MEMORY = 1 << 20
};
static const uint16_t members[MEMBERS] = {3, 1, 2};

/* In the tests that have a raw member. */
enum {
	RAW_RANK = 1,
	RAW_ID = 1,
	POST_TAG = 5
};

static struct sim *sim;
static struct sim_group group;
static struct sim_raw *raw;
static uint64_t failures_seen;

TestSuite(job_outcomes, .timeout = 120);

static void
start(struct sim_config config)
{
	config.accelerators = IDS;
	sim = sim_start(&config);
	group = sim_group(sim, GROUP, MEMBERS, members);
	raw = sim_raw(sim, RAW_ID);
}

static void
start_with_raw_member(void)
{
	start((struct sim_config){.raw = 1 << RAW_ID});
	group.vc = 2;
}

static void
post_raw(const struct ual_job_descriptor *descriptor, unsigned int tag)
{
	struct ual_txn post = sim_post_request(RAW_ID, GROUP, descriptor);

	post.tag = tag;
	post.vc = group.vc;
	sim_raw_send(raw, &post);
}

static void
post_all(struct sim_job *job)
{
	for (unsigned int rank = 0; rank < MEMBERS; rank++) {
		if (raw != NULL && rank == RAW_RANK)
			post_raw(&job->rank[rank].descriptor, POST_TAG);
		else
			sim_job_post(job, rank);
	}
}

static struct sim_job *
start_job(struct sim_job_spec spec)
{
	struct sim_job *job = sim_job_create(&group, spec);

	post_all(job);
	return job;
}

static void
check_answer(unsigned int tag, unsigned int status)
{
	struct ual_txn answer = sim_raw_take(raw, UAL_TL_RESPONSES);

	CHECK_EQ(answer.kind, UAL_TXN_WRITE_RESPONSE);
	CHECK_EQ(answer.status, status);
	CHECK_EQ(answer.tag, tag);
	CHECK_EQ(answer.vc, group.vc);
	CHECK_EQ(answer.dst, RAW_ID);
	cr_assert(answer.src == GROUP || answer.src == 0);
}

static struct ual_txn
take_request(void)
{
	struct ual_txn request = sim_raw_take(raw, UAL_TL_REQUESTS);

	CHECK_EQ(request.src, RAW_ID);
	CHECK_EQ(request.dst, RAW_ID);
	CHECK_EQ(request.vc, group.vc);
	cr_assert_geq(request.tag, UAL_FIRST_JOB_TAG);
	return request;
}

/* The raw member answers all that it is asked, until nothing more comes. */
static void
serve(void)
{
	while (sim_raw_waiting(raw, UAL_TL_REQUESTS) > 0) {
		struct ual_txn request = take_request();

		sim_raw_complete(raw, &request, request.addr / UAL_BLOCK);
	}
}

static void
check_success(struct sim_job_spec spec)
{
	struct sim_job *job = start_job(spec);

	if (raw != NULL) {
		serve();
		check_answer(POST_TAG, UAL_STATUS_OKAY);
	}
	sim_job_finish(job, UAL_STATUS_OKAY);
}

static void
check_recovery_and_finish(void)
{
	check_success(sim_all_reduce(1000));
	CHECK_EQ(ual_switch_open_jobs(sim->plane[0].sw, NULL, 0), 0);
	finish(sim);
}

/* Exactly one more job has failed. `at_fault` has a bit for each accelerator ID. */
static struct ual_job_status
check_report(uint64_t seq, unsigned int status, uint64_t at_fault)
{
	struct ual_job_status failed[UAL_FAILED_JOBS];

	CHECK_EQ(ual_switch_failed_jobs(sim->plane[0].sw, failures_seen, failed), 1);
	CHECK_EQ(failed->serial, ++failures_seen);
	CHECK_EQ(failed->group, GROUP);
	CHECK_EQ(failed->state, UAL_JOB_FAILED);
	CHECK_EQ(failed->descriptor.seq, seq);
	CHECK_EQ(failed->status, status);
	CHECK_EQ(failed->at_fault.word[0], at_fault);
	return *failed;
}

static struct ual_job_status
check_failure(struct sim_job *job, unsigned int status, uint64_t at_fault)
{
	uint64_t seq = job->rank[0].descriptor.seq;

	sim_job_finish(job, status);
	return check_report(seq, status, at_fault);
}

/* Posts a job that must fail before any data moves. */
static void
check_refused(struct sim_job *job, unsigned int status, uint64_t at_fault)
{
	post_all(job);
	sim_job_wait(job);
	cr_assert(sim_job_untouched(job));
	check_failure(job, status, at_fault);
}

static const struct sim_job_spec reduce = {
	.kind = UAL_JOB_REDUCE, .type = UAL_TYPE_INT32, .bytes = 512};

Test(job_outcomes, ranks_that_disagree_on_any_shared_field)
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

Test(job_outcomes, descriptors_that_make_no_sense)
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

Test(job_outcomes, a_mismatch_wins_over_nonsense_and_that_over_a_vote)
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

Test(job_outcomes, a_rank_that_never_arrives)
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

Test(job_outcomes, a_rank_that_skips_a_job_fails_it_at_once)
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

Test(job_outcomes, only_members_of_a_defined_group_may_post)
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

Test(job_outcomes, a_misshapen_post_joins_no_job)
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

Test(job_outcomes, a_repeat_and_a_fifth_post_leave_the_open_ones_alone)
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

static void
mend(struct sim_host *host)
{
	sim_cut(host, false);
	cr_assert(SIM_RUN_UNTIL(sim, sim_all_up(sim), SIM_PATIENCE));
}

Test(job_outcomes, a_link_that_is_down_or_goes_down_while_posts_are_missing)
{
	start((struct sim_config){0});
	sim_cut(sim->accel[2].host, true);
	for (unsigned int already_down = 0; already_down < 2; already_down++) {
		struct sim_job *job = sim_job_create(&group, reduce);

		sim_job_post(job, 0);
		cr_assert(SIM_RUN_UNTIL(sim, job->open == 0,
					already_down ? UAL_MS : 2 * sim->config.link_timeout));
		check_failure(job, UAL_STATUS_MEMBER_DOWN, 1 << 2);
	}
	mend(sim->accel[2].host);
	check_recovery_and_finish();
}

Test(job_outcomes, a_link_that_goes_down_at_any_moment_of_a_job)
{
	unsigned int failures = 0;

	start((struct sim_config){0});
	for (unsigned int round = 0; round < 60; round++) {
		struct sim_job *job = start_job((struct sim_job_spec){
			.kind = UAL_JOB_BROADCAST + round % 5, .bytes = 100000});
		struct sim_job_rank *lost = &job->rank[round % MEMBERS];
		unsigned int status;

		sim_run(sim, 2 * round * UAL_US);
		sim_cut(lost->accel->host, true);
		sim_job_wait(job);
		status = job->rank[(round + 1) % MEMBERS].status;
		failures += status != UAL_STATUS_OKAY;
		cr_assert(status == UAL_STATUS_OKAY || status == UAL_STATUS_MEMBER_DOWN);
		cr_assert(lost->status == UAL_STATUS_LINK_DOWN ||
			  (lost->status | status) == UAL_STATUS_OKAY);
		lost->done = false;
		sim_job_finish(job, status);
		sim_run(sim, 2 * sim->config.link_timeout);
		mend(sim->accel[members[round % MEMBERS]].host);
	}
	cr_assert(failures > 0 && failures < 60);
	check_recovery_and_finish();
}

Test(job_outcomes, the_lowest_rank_that_refuses_gives_the_status)
{
	struct sim_job *job;

	start_with_raw_member();
	for (unsigned int status = 1; status < 16; status++) {
		bool kept = status == UAL_STATUS_DECODE_ERROR ||
			    status == UAL_STATUS_PROTECTION_VIOLATION;
		struct ual_txn request;

		job = sim_job_create(&group, sim_all_reduce(UAL_BLOCK));
		job->rank[2].descriptor.src = MEMORY;
		post_all(job);
		request = take_request();
		sim_run(sim, UAL_MS);
		sim_raw_answer(raw, &request, status, 0);
		check_answer(POST_TAG, kept ? status : UAL_STATUS_TARGET_ABORT);
		check_failure(job, kept ? status : UAL_STATUS_TARGET_ABORT, 0x6);
	}
	check_recovery_and_finish();
}

Test(job_outcomes, one_slice_that_fails_is_voted_on_by_all)
{
	struct sim_job *job;

	start((struct sim_config){.planes = 2});
	job = sim_job_create(&group, sim_all_reduce(2048));
	job->rank[2].descriptor.dst = MEMORY - 1024;
	post_all(job);
	sim_job_finish(job, UAL_STATUS_VOTED_NO);
	CHECK_EQ(AT_ACCEL(sim, 2, DECODE_ERRORS), 0);
	check_recovery_and_finish();
}

Test(job_outcomes, a_member_may_answer_in_single_beats_in_any_order)
{
	start_with_raw_member();
	for (enum ual_job_kind kind = UAL_JOB_BROADCAST; kind < UAL_JOB_KINDS; kind++)
		for (uint64_t bytes = 2; bytes < 1400; bytes += 106)
			check_success((struct sim_job_spec){.kind = kind,
							    .type = UAL_TYPE_BF16,
							    .root = RAW_RANK,
							    .bytes = bytes});
	finish(sim);
}

Test(job_outcomes, poison_and_misshapen_answers_are_never_reduced)
{
	/* Each is a list of responses to a read of two beats, up to one that is last. */
	static const struct part {
		uint8_t beats, offset, last, poison;
	} answers[][3] = {
		{{2, 0, true, 2}},
		{{1, 0, false, 1}, {1, 1, true, 0}},
		{{0, 0, true, 0}},
		{{1, 0, true, 0}},
		{{3, 0, true, 0}},
		{{1, 1, false, 0}, {1, 1, true, 0}},
		{{1, 0, false, 0}, {1, 2, true, 0}},
		{{1, 0, false, 0}, {1, 1, false, 0}, {1, 1, true, 0}},
		{{1, 0, false, 0}, {2, 0, true, 0}},
	};

	start_with_raw_member();
	for (size_t i = 0; i < UAL_DIM(answers); i++) {
		struct sim_job *job = start_job(sim_all_reduce(2 * UAL_BEAT));
		struct ual_txn request = take_request();
		const struct part *part = answers[i];

		do {
			struct ual_txn response = request;

			ual_txn_answer(&response, UAL_STATUS_OKAY, part->beats);
			response.offset = part->offset;
			response.last = part->last && part->beats > 0;
			response.poison = part->poison;
			sim_raw_send(raw, &response);
		} while (!part++->last);
		cr_assert_eq(sim_raw_waiting(raw, UAL_TL_REQUESTS), 0, "answer %zu was used", i);
		check_answer(POST_TAG, UAL_STATUS_TARGET_ABORT);
		cr_assert(sim_job_untouched(job));
		check_failure(job, UAL_STATUS_TARGET_ABORT, 1 << RAW_ID);
	}
	check_recovery_and_finish();
}

/* Starts a broadcast whose write to rank 2 is refused, and returns the raw member's write. */
static struct ual_txn
start_doomed_broadcast(struct sim_job **job)
{
	*job = sim_job_create(&group, (struct sim_job_spec){.kind = UAL_JOB_BROADCAST, .bytes = 8});
	(*job)->rank[2].descriptor.dst = MEMORY;
	post_all(*job);
	return take_request();
}

Test(job_outcomes, a_failure_is_reported_only_when_no_write_is_outstanding)
{
	struct ual_job_status status;
	struct ual_txn write;
	struct sim_job *job;

	start_with_raw_member();
	write = start_doomed_broadcast(&job);
	sim_run(sim, UAL_SECOND);
	CHECK_EQ(job->open, 2);
	CHECK_EQ(ual_switch_open_jobs(sim->plane[0].sw, &status, 1), 1);
	CHECK_EQ(status.state, UAL_JOB_RUNNING);
	sim_raw_complete(raw, &write, 0);
	check_answer(POST_TAG, UAL_STATUS_DECODE_ERROR);
	check_failure(job, UAL_STATUS_DECODE_ERROR, 1 << 2);
	check_recovery_and_finish();
}

Test(job_outcomes, a_time_out_wins_over_an_answer_and_a_lost_link_over_both)
{
	struct ual_txn writes[2];
	struct sim_job *job;

	start_with_raw_member();
	writes[0] = start_doomed_broadcast(&job);
	check_answer(POST_TAG, UAL_STATUS_CMPTO);
	check_failure(job, UAL_STATUS_CMPTO, 0x6);

	writes[1] = start_doomed_broadcast(&job);
	sim_run(sim, UAL_MS);
	sim_restart(sim->accel[members[0]].host);
	job->rank[0].done = false;
	check_answer(POST_TAG, UAL_STATUS_MEMBER_DOWN);
	check_failure(job, UAL_STATUS_MEMBER_DOWN, 0xe);
	for (size_t i = 0; i < UAL_DIM(writes); i++)
		sim_raw_complete(raw, &writes[i], 0);
	check_recovery_and_finish();
}

/* Lets a job time out on a read that the raw member has taken, and returns that read. */
static struct ual_txn
abandon_a_read(void)
{
	struct sim_job *job = start_job(sim_all_reduce(UAL_BLOCK));
	struct ual_txn read = take_request();

	sim_run(sim, sim->config.transaction_timeout - UAL_MS);
	CHECK_EQ(job->open, 2);
	cr_assert(SIM_RUN_UNTIL(sim, job->open == 0, 2 * UAL_MS));
	check_answer(POST_TAG, UAL_STATUS_CMPTO);
	check_failure(job, UAL_STATUS_CMPTO, 1 << RAW_ID);
	return read;
}

Test(job_outcomes, a_late_answer_does_not_reach_the_next_job)
{
	struct ual_txn late;
	struct sim_job *job;

	start_with_raw_member();
	late = abandon_a_read();
	check_success(sim_all_reduce(3000));
	job = start_job(sim_all_reduce(3000));
	sim_run(sim, UAL_MS);
	sim_raw_answer(raw, &late, UAL_STATUS_OKAY, 0x55);
	serve();
	check_answer(POST_TAG, UAL_STATUS_OKAY);
	sim_job_finish(job, UAL_STATUS_OKAY);
	CHECK_EQ(AT_SWITCH(sim, RAW_ID, LATE_RESPONSES), 1);
	finish(sim);
}

/* With no post open, a member may use the upper tags for requests to itself. */
Test(job_outcomes, a_late_answer_does_not_complete_the_members_own_request)
{
	struct ual_txn late, own = sim_request(UAL_CMD_READ, RAW_ID, RAW_ID, 0, UAL_BLOCK);

	start_with_raw_member();
	late = abandon_a_read();
	own.tag = late.tag;
	sim_raw_send(raw, &own);
	sim_run(sim, UAL_MS);
	sim_raw_answer(raw, &late, UAL_STATUS_OKAY, 0x55);
	CHECK_EQ(sim_raw_take(raw, UAL_TL_RESPONSES).status, UAL_STATUS_CMPTO);
	CHECK_EQ(sim_raw_waiting(raw, UAL_TL_RESPONSES), 0);

	sim_raw_send(raw, &own);
	own = sim_raw_take(raw, UAL_TL_REQUESTS);
	sim_raw_answer(raw, &own, UAL_STATUS_OKAY, 0x66);
	CHECK_EQ(sim_raw_take(raw, UAL_TL_RESPONSES).data[0], 0x66);
	check_recovery_and_finish();
}

Test(job_outcomes, a_late_answer_to_a_primitive_does_not_reach_a_job)
{
	struct ual_txn late = sim_request(UAL_CMD_GROUP_REDUCE, RAW_ID, GROUP, 0, UAL_BLOCK), read;
	struct sim_job *job;

	start_with_raw_member();
	late.tag = UAL_FIRST_JOB_TAG;
	CHECK_EQ(sim_raw_ask(raw, &late).status, UAL_STATUS_CMPTO);
	late = sim_raw_take(raw, UAL_TL_REQUESTS);

	job = start_job(sim_all_reduce(UAL_BLOCK));
	read = take_request();
	cr_assert_neq(read.tag, late.tag);
	sim_raw_answer(raw, &late, UAL_STATUS_OKAY, 0x55);
	sim_raw_complete(raw, &read, 0);
	serve();
	check_answer(POST_TAG, UAL_STATUS_OKAY);
	sim_job_finish(job, UAL_STATUS_OKAY);
	check_recovery_and_finish();
}

Test(job_outcomes, a_member_that_never_answers_is_sent_no_more_than_its_tags)
{
	start_with_raw_member();
	for (unsigned int round = 0; round < 16; round++) {
		struct sim_job *job = start_job(sim_all_reduce(100000));

		check_answer(POST_TAG, UAL_STATUS_CMPTO);
		check_failure(job, UAL_STATUS_CMPTO, 1 << RAW_ID);
	}
	CHECK_EQ(raw->arrived[UAL_TL_REQUESTS].length, UAL_TAGS - UAL_FIRST_JOB_TAG);
	sim_restart(raw->host);
	raw = sim_raw(sim, RAW_ID);
	sim_run(sim, UAL_SECOND);
	check_recovery_and_finish();
}

Test(job_outcomes, the_latest_failures_are_remembered)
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
