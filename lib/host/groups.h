/*
 * The groups of a host's switch planes, as its clients hold them (doc/control-api.md).
 *
 * One thread, not a worker's, uses them.
 */
#pragma once

#include <sys/queue.h>

#include "host/host.h"
#include "switch/group.h"

#define UAL_MAX_GROUP_HOLDS 4096

/** What a client asks for. The members are in rank order. */
struct ual_group_key {
	struct ual_ids members;
	uint64_t tag;
};

/** The answer that all who ask alike share, even if it is that there is no group. */
struct ual_lease {
	LIST_ENTRY(ual_lease) link;
	int number;         /**< Of the group, or -1. */
	const char *reason; /**< Why there is none. Static. */
	bool on_demand;
	unsigned int holds;
	struct ual_group_key key;
	uint16_t members[];
};

/** What one client holds. It starts empty, as zeros. */
struct ual_group_holds {
	struct ual_lease **leases;
	unsigned int count;
};

struct ual_groups {
	struct ual_host *host;
	LIST_HEAD(, ual_lease) leases;
	LIST_HEAD(, ual_lease) retired; /**< Nobody holds them, but a plane is still busy. */
	bool taken[UAL_MAX_GROUPS];
	unsigned int next; /**< Numbers go round, so that a late post finds no new group. */
};

void ual_groups_init(struct ual_groups *groups, struct ual_host *host);

/** Nobody holds anything any more. */
void ual_groups_fini(struct ual_groups *groups);

/**
 * Takes a hold on the answer to `key`, whose members are distinct and of one virtual pod.
 * Returns 0, or a negative errno with the cause in `error`.
 */
int ual_groups_open(struct ual_groups *groups, struct ual_group_holds *holds,
		    const struct ual_group_key *key, const struct ual_lease **lease,
		    struct ual_error *error);

/** Gives up one hold. Returns 0, or -ENOENT if there is none. */
int ual_groups_close(struct ual_groups *groups, struct ual_group_holds *holds,
		     const struct ual_group_key *key);

void ual_groups_close_all(struct ual_groups *groups, struct ual_group_holds *holds);

/** Removes retired groups that are no longer busy. Call it now and then while there are any. */
void ual_groups_tick(struct ual_groups *groups);
