#include "mgmt/http_deadline.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "util/clock.h"

#define PERIOD (500 * UAL_MS)

struct ual_deadline {
	LIST_ENTRY(ual_deadline) link;
	int fd;
	_Atomic uint64_t at;
};

struct ual_deadlines {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	bool stopping;
	LIST_HEAD(, ual_deadline) list;
};

static void *
watch(void *context)
{
	struct ual_deadlines *self = context;
	struct ual_deadline *deadline;

	pthread_mutex_lock(&self->lock);
	while (!self->stopping) {
		uint64_t now = ual_clock_now();
		struct timespec next = ual_timespec(now + PERIOD);

		LIST_FOREACH(deadline, &self->list, link)
			if (deadline->at <= now)
				shutdown(deadline->fd, SHUT_RDWR);
		pthread_cond_clockwait(&self->wake, &self->lock, CLOCK_MONOTONIC, &next);
	}
	pthread_mutex_unlock(&self->lock);
	return NULL;
}

struct ual_deadlines *
ual_deadlines_start(void)
{
	struct ual_deadlines *self = malloc(sizeof(*self));

	if (self == NULL)
		return NULL;
	*self = (struct ual_deadlines){.lock = PTHREAD_MUTEX_INITIALIZER,
				       .wake = PTHREAD_COND_INITIALIZER};
	if (pthread_create(&self->thread, NULL, watch, self) == 0)
		return self;
	free(self);
	return NULL;
}

void
ual_deadlines_stop(struct ual_deadlines *deadlines)
{
	if (deadlines == NULL)
		return;
	pthread_mutex_lock(&deadlines->lock);
	deadlines->stopping = true;
	pthread_cond_signal(&deadlines->wake);
	pthread_mutex_unlock(&deadlines->lock);
	pthread_join(deadlines->thread, NULL);
	free(deadlines);
}

struct ual_deadline *
ual_deadline_add(struct ual_deadlines *deadlines, int fd, uint64_t at)
{
	struct ual_deadline *deadline = malloc(sizeof(*deadline));

	if (deadline == NULL)
		return NULL;
	deadline->fd = fd;
	deadline->at = at;
	pthread_mutex_lock(&deadlines->lock);
	LIST_INSERT_HEAD(&deadlines->list, deadline, link);
	pthread_mutex_unlock(&deadlines->lock);
	return deadline;
}

void
ual_deadline_move(struct ual_deadline *deadline, uint64_t at)
{
	deadline->at = at;
}

void
ual_deadline_remove(struct ual_deadlines *deadlines, struct ual_deadline *deadline)
{
	if (deadline == NULL)
		return;
	pthread_mutex_lock(&deadlines->lock);
	LIST_REMOVE(deadline, link);
	pthread_mutex_unlock(&deadlines->lock);
	free(deadline);
}
