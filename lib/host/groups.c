#include "host/groups.h"

#include <errno.h>
#include <stdlib.h>

#include "host/host_plan.h"

struct change {
	struct ual_switch *sw;
	unsigned int number;
	const struct ual_ids *members;
	int status;
};

static void
change_plane(void *arg)
{
	struct change *change = arg;

	change->status = ual_switch_set_group(change->sw, change->number, change->members->id,
					      change->members->count);
}

/* Tries every plane, and returns the first failure. */
static int
set_group(struct ual_host *host, unsigned int number, const struct ual_ids *members)
{
	int ret = 0;

	for (unsigned int i = 0; i < host->plane_count; i++) {
		struct change change = {host->planes[i].sw, number, members, 0};

		ual_host_call(host, host->planes[i].worker, change_plane, &change);
		if (ret == 0)
			ret = change.status;
	}
	return ret;
}

static int
remove_group(struct ual_host *host, unsigned int number)
{
	return set_group(host, number, &(struct ual_ids){0});
}

static bool
same_members(const struct ual_ids *a, const struct ual_ids *b)
{
	return a->count == b->count && memcmp(a->id, b->id, a->count * sizeof(*a->id)) == 0;
}

static bool
answers(const struct ual_lease *lease, const struct ual_group_key *key)
{
	return lease->key.tag == key->tag && same_members(&lease->key.members, &key->members);
}

static int
find_in_pod_file(const struct ual_pod *pod, const struct ual_group_key *key)
{
	for (unsigned int i = 0; i < pod->group_count && key->tag == 0; i++)
		if (same_members(&pod->groups[i].members, &key->members))
			return (int)pod->groups[i].number;
	return -1;
}

/* A member elsewhere asks another daemon, which could not learn of a group made here. */
static bool
is_all_here(const struct ual_host *host, const struct ual_ids *members)
{
	for (unsigned int i = 0; i < members->count; i++)
		if (ual_host_find_accel(host, members->id[i]) == NULL)
			return false;
	return host->plane_count == host->pod_planes;
}

static int
next_free_number(struct ual_groups *groups)
{
	for (unsigned int i = 0; i < UAL_MAX_GROUPS; i++) {
		unsigned int number = groups->next++ % UAL_MAX_GROUPS;

		if (!groups->taken[number])
			return (int)number;
	}
	return -1;
}

static int
make_group(struct ual_groups *groups, struct ual_lease *lease)
{
	lease->number = next_free_number(groups);
	if (lease->number < 0) {
		lease->reason = "the switch has no group left";
		return 0;
	}

	int ret = set_group(groups->host, lease->number, &lease->key.members);

	if (ret < 0)
		remove_group(groups->host, lease->number);
	else
		groups->taken[lease->number] = lease->on_demand = true;
	return ret;
}

static int
decide(struct ual_groups *groups, struct ual_lease *lease)
{
	const struct ual_pod *pod = groups->host->pod;

	lease->number = pod->direct ? -1 : find_in_pod_file(pod, &lease->key);
	if (lease->number >= 0)
		return 0;
	if (pod->direct)
		lease->reason = "the pod has no switch";
	else if (is_all_here(groups->host, &lease->key.members))
		return make_group(groups, lease);
	else if (lease->key.tag != 0)
		lease->reason =
			"across daemons only the pod file's groups exist, and they have tag 0";
	else
		lease->reason = "the pod file has no group of these members in this order; add one "
				"under 'groups'";
	return 0;
}

static int
find_or_add_lease(struct ual_groups *groups, const struct ual_group_key *key,
		  struct ual_lease **result)
{
	size_t bytes = key->members.count * sizeof(*key->members.id);
	struct ual_lease *lease;

	LIST_FOREACH(lease, &groups->leases, link) {
		if (answers(lease, key)) {
			*result = lease;
			return 0;
		}
	}
	lease = calloc(1, sizeof(*lease) + bytes);
	if (lease == NULL)
		return -ENOMEM;
	lease->key = *key;
	lease->key.members.id = memcpy(lease->members, key->members.id, bytes);

	int ret = decide(groups, lease);

	if (ret < 0) {
		free(lease);
		return ret;
	}
	LIST_INSERT_HEAD(&groups->leases, lease, link);
	*result = lease;
	return 0;
}

int
ual_groups_open(struct ual_groups *groups, struct ual_group_holds *holds,
		const struct ual_group_key *key, const struct ual_lease **lease,
		struct ual_error *error)
{
	if (holds->count == UAL_MAX_GROUP_HOLDS)
		return ual_error_set(error, -ENOSPC, "a client may have %d groups open; close some",
				     UAL_MAX_GROUP_HOLDS);

	struct ual_lease **leases =
		reallocarray(holds->leases, holds->count + 1, sizeof(struct ual_lease *));

	if (leases == NULL)
		return ual_host_no_memory(error);
	holds->leases = leases;

	int ret = find_or_add_lease(groups, key, &leases[holds->count]);

	if (ret < 0)
		return ual_error_set(error, ret, "cannot make a group: %s", strerror(-ret));
	leases[holds->count]->holds++;
	*lease = leases[holds->count++];
	return 0;
}

/* Takes a lease that nobody holds off its list, and frees it unless its group is busy. */
static void
retire(struct ual_groups *groups, struct ual_lease *lease)
{
	LIST_REMOVE(lease, link);
	if (lease->on_demand) {
		if (remove_group(groups->host, lease->number) < 0) {
			LIST_INSERT_HEAD(&groups->retired, lease, link);
			return;
		}
		groups->taken[lease->number] = false;
	}
	free(lease);
}

static void
drop_hold(struct ual_groups *groups, struct ual_group_holds *holds, unsigned int index)
{
	struct ual_lease *lease = holds->leases[index];

	holds->leases[index] = holds->leases[--holds->count];
	if (--lease->holds == 0)
		retire(groups, lease);
}

int
ual_groups_close(struct ual_groups *groups, struct ual_group_holds *holds,
		 const struct ual_group_key *key)
{
	for (unsigned int i = 0; i < holds->count; i++) {
		if (answers(holds->leases[i], key)) {
			drop_hold(groups, holds, i);
			return 0;
		}
	}
	return -ENOENT;
}

void
ual_groups_close_all(struct ual_groups *groups, struct ual_group_holds *holds)
{
	while (holds->count != 0)
		drop_hold(groups, holds, holds->count - 1);
	free(holds->leases);
	holds->leases = NULL;
}

void
ual_groups_tick(struct ual_groups *groups)
{
	for (struct ual_lease *next, *lease = LIST_FIRST(&groups->retired); lease; lease = next) {
		next = LIST_NEXT(lease, link);
		retire(groups, lease);
	}
}

void
ual_groups_init(struct ual_groups *groups, struct ual_host *host)
{
	*groups = (struct ual_groups){.host = host};
	for (unsigned int i = 0; i < host->pod->group_count; i++)
		groups->taken[host->pod->groups[i].number] = true;
}

void
ual_groups_fini(struct ual_groups *groups)
{
	for (struct ual_lease *next, *lease = LIST_FIRST(&groups->retired); lease; lease = next) {
		next = LIST_NEXT(lease, link);
		free(lease);
	}
}
