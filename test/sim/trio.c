#include "sim/trio.h"

struct sim *sim;
struct sim_group group;
struct sim_raw *raw;

static uint64_t failures_seen;

void
start(struct sim_config config)
{
	config.accelerators = IDS;
	sim = sim_start(&config);
	group = sim_group(sim, GROUP, MEMBERS, members);
	raw = sim_raw(sim, RAW_ID);
}

void
start_with_raw_member(void)
{
	start((struct sim_config){.raw = 1 << RAW_ID});
	group.vc = 2;
}

void
post_raw(const struct ual_job_descriptor *descriptor, unsigned int tag)
{
	struct ual_txn post = sim_post_request(RAW_ID, GROUP, descriptor);

	post.tag = tag;
	post.vc = group.vc;
	sim_raw_send(raw, &post);
}

void
post_all(struct sim_job *job)
{
	for (unsigned int rank = 0; rank < MEMBERS; rank++) {
		if (raw != NULL && rank == RAW_RANK)
			post_raw(&job->rank[rank].descriptor, POST_TAG);
		else
			sim_job_post(job, rank);
	}
}

struct sim_job *
start_job(struct sim_job_spec spec)
{
	struct sim_job *job = sim_job_create(&group, spec);

	post_all(job);
	return job;
}

void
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

struct ual_txn
take_request(void)
{
	struct ual_txn request = sim_raw_take(raw, UAL_TL_REQUESTS);

	CHECK_EQ(request.src, RAW_ID);
	CHECK_EQ(request.dst, RAW_ID);
	CHECK_EQ(request.vc, group.vc);
	cr_assert_geq(request.tag, UAL_FIRST_JOB_TAG);
	return request;
}

void
serve(void)
{
	while (sim_raw_waiting(raw, UAL_TL_REQUESTS) > 0) {
		struct ual_txn request = take_request();

		sim_raw_complete(raw, &request, request.addr / UAL_BLOCK);
	}
}

void
check_success(struct sim_job_spec spec)
{
	struct sim_job *job = start_job(spec);

	if (raw != NULL) {
		serve();
		check_answer(POST_TAG, UAL_STATUS_OKAY);
	}
	sim_job_finish(job, UAL_STATUS_OKAY);
}

void
check_recovery_and_finish(void)
{
	check_success(sim_all_reduce(1000));
	CHECK_EQ(ual_switch_open_jobs(sim->plane[0].sw, NULL, 0), 0);
	finish(sim);
}

struct ual_job_status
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

struct ual_job_status
check_failure(struct sim_job *job, unsigned int status, uint64_t at_fault)
{
	uint64_t seq = job->rank[0].descriptor.seq;

	sim_job_finish(job, status);
	return check_report(seq, status, at_fault);
}
