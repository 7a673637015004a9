#include "host/jobs.h"

#include <inttypes.h>

#include "util/log.h"

struct query {
	const struct ual_switch *sw;
	struct ual_job_status *jobs;
	uint64_t after;
	unsigned int count;
};

static void
read_open(void *arg)
{
	struct query *query = arg;
	unsigned int open = ual_switch_open_jobs(query->sw, query->jobs, query->count);

	query->count = ual_min(open, query->count);
}

static void
read_failed(void *arg)
{
	struct query *query = arg;

	query->count = ual_switch_failed_jobs(query->sw, query->after, query->jobs);
}

unsigned int
ual_host_open_jobs(struct ual_host *host, const struct ual_host_plane *plane,
		   struct ual_job_status *jobs, unsigned int max)
{
	struct query query = {.sw = plane->sw, .jobs = jobs, .count = max};

	ual_host_call(host, plane->worker, read_open, &query);
	return query.count;
}

unsigned int
ual_host_failed_jobs(struct ual_host *host, const struct ual_host_plane *plane, uint64_t after,
		     struct ual_job_status jobs[UAL_FAILED_JOBS])
{
	struct query query = {.sw = plane->sw, .jobs = jobs, .after = after};

	ual_host_call(host, plane->worker, read_failed, &query);
	return query.count;
}

struct ual_ids
ual_id_set_list(const struct ual_id_set *set, uint16_t room[UAL_MAX_ACCELERATORS])
{
	struct ual_ids ids = {.id = room};

	for (unsigned int id = 0; id < UAL_MAX_ACCELERATORS; id++)
		if (ual_id_set_has(set, id))
			room[ids.count++] = id;
	return ids;
}

static void
log_job(unsigned int plane, const struct ual_job_status *job)
{
	uint16_t room[UAL_MAX_ACCELERATORS];
	struct ual_ids at_fault = ual_id_set_list(&job->at_fault, room);

	ual_log(UAL_LOG_WARNING,
		"plane %u, group %u: %s %" PRIu64 " failed with status %#x (%s); accelerators at "
		"fault: %s",
		plane, job->group, ual_job_kind_name(job->descriptor.kind), job->descriptor.seq,
		job->status, ual_collective_status_text(job->status),
		ual_format_ids(&at_fault).text);
}

void
ual_host_log_failed_jobs(struct ual_host *host, struct ual_job_log *log)
{
	struct ual_job_status jobs[UAL_FAILED_JOBS];

	for (unsigned int i = 0; i < host->plane_count; i++) {
		const struct ual_host_plane *plane = &host->planes[i];
		unsigned int count = ual_host_failed_jobs(host, plane, log->serial[i], jobs);

		if (count == 0)
			continue;
		if (jobs[0].serial != log->serial[i] + 1)
			ual_log(UAL_LOG_WARNING,
				"plane %u: %" PRIu64 " jobs failed too fast to list", plane->plane,
				jobs[0].serial - log->serial[i] - 1);
		for (unsigned int j = 0; j < count; j++)
			log_job(plane->plane, &jobs[j]);
		log->serial[i] = jobs[count - 1].serial;
	}
}
