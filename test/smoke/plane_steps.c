/*
 * Accelerators 0-2, which take one step for each character of standard input and then print ".".
 * Only `w` polls, so a test can change the planes under work that has begun.
 *
 *   0 1 2  That rank posts an all-reduce on the switch.
 *   f      0 sends 1 a message, a fence and a flag.
 *   s      0 sends 1 a message with a signal.
 *   w      Waits for all of that. A failure, a wrong sum or an early flag ends it with status 1.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <ualpod_coll.h>

#define RANKS 3
#define WORDS 4096
#define MESSAGES 32
#define SECONDS 30

struct message {
	uint64_t words[WORDS];
	uint64_t flag;
};

static struct rank {
	struct ualpod *dev;
	struct ualpod_comm *comm;
	struct message *messages;
	uint64_t address;
	uint64_t sum[WORDS];
} ranks[RANKS];

static unsigned int sent;

static void
require(int holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "plane_steps: %s (%s)\n", what, ualpod_last_error());
		exit(1);
	}
}

static void
attach(unsigned int id)
{
	const struct ualpod_comm_options options = {.flags = UALPOD_COMM_NO_FALLBACK};
	const size_t bytes = MESSAGES * sizeof(struct message);
	struct rank *rank = &ranks[id];
	void *memory = NULL;

	require(ualpod_attach(NULL, id, &rank->dev) == 0 &&
			ualpod_alloc(rank->dev, bytes, &memory, &rank->address) == 0 &&
			ualpod_export(rank->dev, memory, bytes, 0, UALPOD_READ_WRITE) == 0 &&
			ualpod_comm_create(rank->dev, NULL, 0, &options, &rank->comm) == 0,
		"cannot start");
	rank->messages = memset(memory, 0, bytes);
}

static void
reduce(unsigned int id)
{
	struct rank *rank = &ranks[id];

	for (uint64_t i = 0; i < WORDS; i++)
		rank->sum[i] = (id + 1) * i;
	require(ualpod_all_reduce(rank->comm, rank->sum, rank->sum, WORDS, UALPOD_UINT64,
				  UALPOD_SUM, UALPOD_QUIET, NULL) == 0,
		"cannot post");
}

static void
send_message(int fenced)
{
	struct ualpod *dev = ranks[0].dev;
	struct message *message = &ranks[0].messages[sent];
	const size_t bytes = sizeof(message->words);
	const uint64_t to = ranks[1].address + sent * sizeof(*message);

	require(sent++ < MESSAGES, "too many messages");
	memset(message, sent, sizeof(*message));
	if (fenced)
		require(ualpod_put(dev, 1, to, message, bytes, UALPOD_QUIET, NULL) == 0 &&
				ualpod_fence(dev) == 0 &&
				ualpod_put(dev, 1, to + bytes, &message->flag,
					   sizeof(message->flag), UALPOD_QUIET, NULL) == 0,
			"cannot post");
	else
		require(ualpod_put_signal(dev, 1, to, message, bytes, to + bytes, UALPOD_ATOMIC_ADD,
					  1, UALPOD_QUIET, NULL) == 0,
			"cannot post");
}

static unsigned int
count_arrivals(void)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < sent; i++) {
		const struct message *message = &ranks[1].messages[i];

		if (__atomic_load_n(&message->flag, __ATOMIC_ACQUIRE) == 0)
			continue;
		require(memcmp(message, &ranks[0].messages[i], sizeof(message->words)) == 0,
			"a flag overtook its message");
		count++;
	}
	return count;
}

static void
finish(void)
{
	const time_t deadline = time(NULL) + SECONDS;

	for (int busy = 1; busy; usleep(200)) {
		require(time(NULL) < deadline, "the work does not finish");
		count_arrivals();
		busy = 0;
		for (unsigned int id = 0; id < RANKS; id++) {
			int ret = ualpod_flush(ranks[id].dev, 0);

			require(ret == 0 || ret == -ETIMEDOUT, ualpod_strerror(ret));
			busy |= ret != 0;
		}
	}
	require(count_arrivals() == sent, "a flag is missing");
}

static void
check_sums(void)
{
	for (unsigned int id = 0; id < RANKS; id++)
		for (uint64_t i = 0; i < WORDS; i++)
			require(ranks[id].sum[i] == RANKS * (RANKS + 1) / 2 * i, "a sum is wrong");
}

int
main(void)
{
	int reduced = 0;

	for (unsigned int id = 0; id < RANKS; id++)
		attach(id);
	for (int step; (step = getchar()) != EOF; putchar('.'), fflush(stdout)) {
		if (step == 'w') {
			finish();
			if (reduced)
				check_sums();
		} else if (step == 'f' || step == 's') {
			send_message(step == 'f');
		} else {
			require(step >= '0' && step < '0' + RANKS, "no such step");
			reduce(step - '0');
			reduced = 1;
		}
	}
	for (unsigned int id = 0; id < RANKS; id++)
		ualpod_detach(ranks[id].dev);
	return 0;
}
