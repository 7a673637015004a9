/*
 * One rank of a load that checks itself: plane_load ACCELERATOR. It runs until any rank gets
 * SIGTERM. Each round prints "." or, if an operation failed, "x". A wrong result ends it with
 * status 1. The last line has the fetch-adds that succeeded, those that failed, and their counter.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <ualpod_coll.h>

#define WORDS 2500 /* Five pages, so that some change planes and some do not. */
#define BYTES (WORDS * sizeof(uint64_t))
#define ADDS 8
#define COUNTER 0x1000
#define TARGET 0x2000

static volatile sig_atomic_t stopping;
static struct ualpod *dev;
static unsigned int peer;
static uint64_t *buffer, added, lost;

static void
require(int holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "plane_load: %s (%s)\n", what, ualpod_last_error());
		exit(1);
	}
}

static void
on_signal(int number)
{
	stopping = number;
}

static int
flush(void)
{
	int ret = ualpod_flush(dev, UALPOD_FOREVER);

	if (ret != 0)
		fprintf(stderr, "%s\n", ualpod_strerror(ret));
	return ret;
}

/* With no fence between them, the get must see the second put. */
static int
transfer(uint64_t round)
{
	uint64_t *first = buffer, *second = first + WORDS, *back = second + WORDS;

	for (uint64_t i = 0; i < WORDS; i++) {
		first[i] = ~(round + i);
		second[i] = round + i;
	}
	require(ualpod_put(dev, peer, TARGET, first, BYTES, UALPOD_QUIET, NULL) == 0 &&
			ualpod_put(dev, peer, TARGET, second, BYTES, UALPOD_QUIET, NULL) == 0 &&
			ualpod_get(dev, peer, TARGET, back, BYTES, UALPOD_QUIET, NULL) == 0,
		"cannot post");
	if (flush() != 0)
		return 1;
	for (uint64_t i = 0; i < WORDS; i++)
		require(back[i] == round + i, "the get overtook a put");
	return 0;
}

/* The counter has no other writer, so the old values count upward. */
static int
add(void)
{
	const uint64_t lost_before = lost;
	struct ualpod_completion done;

	for (unsigned int i = 0; i < ADDS; i++)
		require(ualpod_atomic(dev, peer, COUNTER, UALPOD_ATOMIC_ADD, 8, 1, 0, 0, NULL) == 0,
			"cannot post");
	for (unsigned int i = 0; i < ADDS; i++) {
		require(ualpod_wait(dev, &done, 1, UALPOD_FOREVER) == 1, "no completion");
		require(done.status != 0 || (done.value >= added && done.value <= added + lost),
			"a fetch-add was lost, repeated or out of order");
		added += done.status == 0;
		lost += done.status != 0;
	}
	flush();
	return lost != lost_before;
}

/* In place, so that a slice which ran twice would show. The first word says whether to stop. */
static int
reduce(struct ualpod_comm *comm, uint64_t round)
{
	const uint64_t size = ualpod_comm_size(comm);

	for (uint64_t i = 0; i < WORDS; i++)
		buffer[i] = (ualpod_comm_rank(comm) + 1) * (round + i);
	buffer[0] = stopping;
	require(ualpod_all_reduce(comm, buffer, buffer, WORDS, UALPOD_UINT64, UALPOD_SUM,
				  UALPOD_QUIET, NULL) == 0,
		"cannot post");
	if (flush() != 0) {
		fprintf(stderr, "%s\n", ualpod_comm_error(comm));
		return 1;
	}
	for (uint64_t i = 1; i < WORDS; i++)
		require(buffer[i] == size * (size + 1) / 2 * (round + i), "the sum is wrong");
	return 0;
}

int
main(int argc, char **argv)
{
	const struct ualpod_comm_options options = {.flags = UALPOD_COMM_NO_FALLBACK};
	struct ualpod_comm *comm;
	uint64_t counter;
	void *memory = NULL;
	int failed = 1;

	signal(SIGTERM, on_signal);
	require(argc == 2 && ualpod_attach(NULL, strtoul(argv[1], NULL, 10), &dev) == 0 &&
			ualpod_wait_links(dev, 60000) == 0 &&
			ualpod_alloc(dev, 3 * BYTES, &memory, NULL) == 0 &&
			ualpod_comm_create(dev, NULL, 0, &options, &comm) == 0,
		"cannot start");
	buffer = memory;
	peer = (ualpod_id(dev) + 1) % ualpod_comm_size(comm);
	for (uint64_t round = 0; failed || buffer[0] == 0; round++) {
		int others = transfer(round) + add();

		ualpod_comm_set_algorithm(comm, UALPOD_ALGORITHM_SWITCH + round % 3);
		failed = reduce(comm, round);
		putchar(failed || others ? 'x' : '.');
		fflush(stdout);
	}
	require(ualpod_read(dev, peer, COUNTER, &counter, sizeof(counter)) == 0, "cannot read");
	printf("\n%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", added, lost, counter);
	ualpod_detach(dev);
	return 0;
}
