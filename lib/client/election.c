/*
 * How the ranks of a communicator agree on the planes for its jobs (doc/planes.md).
 *
 * In the poll every rank posts a barrier on every plane, and votes against those that it avoids.
 * The planes whose barrier succeeds are chosen. A rank that loses an answer with its link may have
 * chosen differently, so a second barrier asks whether any has, and if so the poll is repeated.
 */
#include "client/comm.h"

/* No status is positive. */
#define AWAITED 1

static void
on_answer(struct ualpod *dev, void *context, int status, uint64_t value)
{
	(void)dev;
	(void)value;
	*(int *)context = status;
}

/* The planes that were asked, and gave this answer. */
static uint64_t
answered(const struct ual_election *election, int status)
{
	uint64_t planes = 0;

	for (uint64_t left = election->asked; left != 0; left &= left - 1)
		if (election->answers[__builtin_ctzll(left)] == status)
			planes |= left & -left;
	return planes;
}

static void
ask(struct ualpod_comm *comm, uint64_t planes, uint64_t against)
{
	struct ual_election *election = &comm->election;

	election->asked = planes;
	for (; planes != 0; planes &= planes - 1) {
		unsigned int plane = __builtin_ctzll(planes);

		election->answers[plane] = AWAITED;
		ual_comm_post_job(comm, plane,
				  (struct ual_job_descriptor){.kind = UAL_JOB_BARRIER,
							      .vote = against >> plane & 1,
							      .seq = election->seq},
				  on_answer, &election->answers[plane]);
	}
}

static void
start_poll(struct ualpod_comm *comm)
{
	struct ual_election *election = &comm->election;
	const struct ualpod *dev = comm->dev;

	election->confirming = false;
	election->against = ual_client_avoided_planes(dev) | election->lost;
	ask(comm, dev->all_planes & ~(ual_client_lost_planes(dev) | election->lost),
	    election->against);
}

void
ual_election_start(struct ualpod_comm *comm, uint64_t seq)
{
	comm->election = (struct ual_election){.seq = seq};
	start_poll(comm);
}

/* Why no plane could be agreed on. */
static int
failure(const struct ual_election *election)
{
	for (uint64_t left = election->asked; left != 0; left &= left - 1) {
		int status = election->answers[__builtin_ctzll(left)];

		if (status != UALPOD_ERROR_LINK_DOWN)
			return status == UALPOD_ERROR_CMPTO ? -ETIMEDOUT : status;
	}
	return UALPOD_ERROR_LINK_DOWN;
}

int
ual_election_advance(struct ualpod_comm *comm)
{
	struct ual_election *election = &comm->election;

	while (answered(election, AWAITED) == 0) {
		const uint64_t passed = answered(election, 0);
		const uint64_t refused = answered(election, UALPOD_ERROR_PEER_FAILED);
		const uint64_t lost = answered(election, UALPOD_ERROR_LINK_DOWN);

		if ((passed | refused) == 0)
			return failure(election);
		if (!election->confirming) {
			/* If each plane has a rank against it, those that all can reach must do. */
			election->chosen = passed != 0 ? passed : refused;
			election->lost |= lost;
			election->confirming = true;
			ask(comm, passed | refused, lost != 0 ? UINT64_MAX : 0);
		} else if (refused == 0) {
			comm->avoided = comm->dev->all_planes & ~election->chosen;
			comm->voted_against = election->against;
			return 0;
		} else if (++election->repeats < UAL_CLIENT_MAX_PLANES) {
			start_poll(comm);
		} else {
			return UALPOD_ERROR_PEER_FAILED;
		}
	}
	return -EINPROGRESS;
}
