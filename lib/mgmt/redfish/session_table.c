#include "mgmt/redfish/session_table.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

void
ual_rf_sessions_init(struct ual_rf_sessions *sessions)
{
	*sessions = (struct ual_rf_sessions){.lock = PTHREAD_MUTEX_INITIALIZER,
					     .seconds = UAL_RF_SESSION_SECONDS};
}

static void
lock_and_expire(struct ual_rf_sessions *sessions, uint64_t now)
{
	pthread_mutex_lock(&sessions->lock);
	for (unsigned int i = 0; i < UAL_RF_MAX_SESSIONS; i++)
		if (sessions->entries[i].used_at + sessions->seconds * UAL_SECOND <= now)
			sessions->entries[i].id = 0;
}

int
ual_rf_session_open(struct ual_rf_sessions *sessions, struct ual_rf_session *session, uint64_t now)
{
	uint64_t secret[2];

	if (getentropy(secret, sizeof(secret)) < 0)
		return -errno;
	snprintf(session->token, sizeof(session->token), "%016" PRIx64 "%016" PRIx64, secret[0],
		 secret[1]);
	session->used_at = now;
	session->id = 0;
	lock_and_expire(sessions, now);
	for (unsigned int i = 0; i < UAL_RF_MAX_SESSIONS && session->id == 0; i++) {
		if (sessions->entries[i].id == 0) {
			session->id = ++sessions->last_id;
			sessions->entries[i] = *session;
		}
	}
	pthread_mutex_unlock(&sessions->lock);
	return session->id != 0 ? 0 : -ENOSPC;
}

bool
ual_rf_session_use(struct ual_rf_sessions *sessions, const char *token, uint64_t now,
		   struct ual_rf_session *session)
{
	bool found = false;

	lock_and_expire(sessions, now);
	for (unsigned int i = 0; i < UAL_RF_MAX_SESSIONS && !found; i++) {
		struct ual_rf_session *entry = &sessions->entries[i];

		found = entry->id != 0 && ual_access_same_secret(entry->token, token);
		if (found) {
			entry->used_at = now;
			*session = *entry;
		}
	}
	pthread_mutex_unlock(&sessions->lock);
	return found;
}

unsigned int
ual_rf_sessions_list(struct ual_rf_sessions *sessions, uint64_t now,
		     struct ual_rf_session list[UAL_RF_MAX_SESSIONS])
{
	unsigned int count = 0;

	lock_and_expire(sessions, now);
	for (unsigned int i = 0; i < UAL_RF_MAX_SESSIONS; i++)
		if (sessions->entries[i].id != 0)
			list[count++] = sessions->entries[i];
	pthread_mutex_unlock(&sessions->lock);
	return count;
}

void
ual_rf_session_close(struct ual_rf_sessions *sessions, uint64_t id)
{
	pthread_mutex_lock(&sessions->lock);
	for (unsigned int i = 0; i < UAL_RF_MAX_SESSIONS; i++)
		if (sessions->entries[i].id == id)
			sessions->entries[i].id = 0;
	pthread_mutex_unlock(&sessions->lock);
}
