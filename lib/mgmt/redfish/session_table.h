/* Redfish's login sessions. Any thread may call. */
#pragma once

#include <pthread.h>

#include "mgmt/access.h"

#define UAL_RF_MAX_SESSIONS 64
#define UAL_RF_SESSION_SECONDS 1800

struct ual_rf_session {
	uint64_t id; /**< Never used again; 0 in a free entry. */
	uint64_t used_at;
	char token[33];
	char user[UAL_ACCESS_MAX_NAME + 1];
	struct ual_access_name client;
};

struct ual_rf_sessions {
	pthread_mutex_t lock;
	_Atomic unsigned int seconds; /**< That a session lasts unused. */
	uint64_t last_id;
	struct ual_rf_session entries[UAL_RF_MAX_SESSIONS];
};

void ual_rf_sessions_init(struct ual_rf_sessions *sessions);

/** Takes the session's user and client, and fills in the rest. -ENOSPC if the table is full. */
int ual_rf_session_open(struct ual_rf_sessions *sessions, struct ual_rf_session *session,
			uint64_t now);

/** Copies the session that has this token, and renews it. */
bool ual_rf_session_use(struct ual_rf_sessions *sessions, const char *token, uint64_t now,
			struct ual_rf_session *session);

/** Copies the open sessions, and returns how many there are. */
unsigned int ual_rf_sessions_list(struct ual_rf_sessions *sessions, uint64_t now,
				  struct ual_rf_session list[UAL_RF_MAX_SESSIONS]);

void ual_rf_session_close(struct ual_rf_sessions *sessions, uint64_t id);
