/* The fixture for tests of how jobs end: a group of three, of which one may be raw. */
#pragma once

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

extern struct sim *sim;
extern struct sim_group group;
extern struct sim_raw *raw; /**< NULL without a raw member. */

static const struct sim_job_spec reduce = {
	.kind = UAL_JOB_REDUCE, .type = UAL_TYPE_INT32, .bytes = 512};

void start(struct sim_config config);
void start_with_raw_member(void);
void post_raw(const struct ual_job_descriptor *descriptor, unsigned int tag);
void post_all(struct sim_job *job);
struct sim_job *start_job(struct sim_job_spec spec);
void check_answer(unsigned int tag, unsigned int status);
struct ual_txn take_request(void);

/** The raw member answers all that it is asked, until nothing more comes. */
void serve(void);

void check_success(struct sim_job_spec spec);
void check_recovery_and_finish(void);

/** Exactly one more job has failed. `at_fault` has a bit for each accelerator ID. */
struct ual_job_status check_report(uint64_t seq, unsigned int status, uint64_t at_fault);

struct ual_job_status check_failure(struct sim_job *job, unsigned int status, uint64_t at_fault);
