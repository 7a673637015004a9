/* The SessionService: logging in and out. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "mgmt/redfish/call.h"
#include "util/clock.h"

#define SERVICE_SCHEMA "SessionService.v1_2_0"
#define SESSION_SCHEMA "Session.v1_8_0"

/* The schema's range for SessionTimeout. */
#define MIN_SECONDS 30
#define MAX_SECONDS 86400

static json_t *
get_service(struct ual_rf_call *call)
{
	return json_pack("{ss ss sb si so}", "Id", "SessionService", "Name", "Session service",
			 "ServiceEnabled", true, "SessionTimeout",
			 (int)call->service->sessions.seconds, "Sessions",
			 ual_rf_link(UAL_RF_SESSIONS));
}

static void
patch_service(struct ual_rf_call *call)
{
	uint64_t seconds = ual_json_number(call->body, "SessionTimeout");

	if (!ual_rf_check_members(call, call->body, ual_rf_keep(call, get_service(call)),
				  UAL_RF_ARGS("SessionTimeout")))
		return;
	if (seconds >= MIN_SECONDS && seconds <= MAX_SECONDS)
		call->service->sessions.seconds = seconds;
	else if (json_object_get(call->body, "SessionTimeout") != NULL)
		ual_rf_fail(call, UAL_RF_PROPERTY_VALUE, UAL_RF_ARGS("SessionTimeout"),
			    "SessionTimeout must be from %d to %d seconds", MIN_SECONDS,
			    MAX_SECONDS);
	ual_rf_reply(call, MHD_HTTP_OK, SERVICE_SCHEMA, get_service(call));
}

static json_t *
get_sessions(struct ual_rf_call *call)
{
	struct ual_rf_session list[UAL_RF_MAX_SESSIONS];
	unsigned int count = ual_rf_sessions_list(&call->service->sessions, ual_clock_now(), list);
	json_t *links = json_array();

	for (unsigned int i = 0; i < count; i++)
		json_array_append_new(links, ual_rf_link(UAL_RF_SESSIONS "/%" PRIu64, list[i].id));
	return ual_rf_collection("Sessions", links);
}

static bool
find_session(struct ual_rf_call *call, const char *segment)
{
	struct ual_rf_session list[UAL_RF_MAX_SESSIONS];
	unsigned int count = ual_rf_sessions_list(&call->service->sessions, ual_clock_now(), list);

	for (unsigned int i = 0; i < count; i++)
		if (list[i].id == (uint64_t)ual_rf_number(segment))
			call->session = list[i];
	return call->session.id != 0;
}

static json_t *
get_session(struct ual_rf_call *call)
{
	const struct ual_rf_session *session = &call->session;

	return json_pack("{so ss ss sn ss ss}", "Id", json_sprintf("%" PRIu64, session->id), "Name",
			 "Session", "UserName", session->user, "Password", "SessionType", "Redfish",
			 "ClientOriginIPAddress", session->client.text);
}

static bool
log_in(struct ual_rf_call *call)
{
	struct ual_access *access = call->service->access;
	const char *user = ual_rf_required_text(call, "UserName");
	const char *password = ual_rf_required_text(call, "Password");

	if (user == NULL || password == NULL)
		return false;

	int ret = ual_access_login(access, call->request->client, user, password, ual_clock_now());

	if (ret == -EAGAIN)
		return ual_rf_fail(call, UAL_RF_TOO_MANY_REQUESTS, UAL_RF_ARGS("1"), "%s",
				   ual_access_refusal(access, ret));
	if (ret < 0)
		return ual_rf_fail(call, UAL_RF_ACCESS_UNAUTHORIZED, NULL, "%s",
				   ual_access_refusal(access, ret));
	snprintf(call->session.user, sizeof(call->session.user), "%s", user);
	call->session.client = ual_access_client_name(call->request->client);
	return true;
}

static void
post_session(struct ual_rf_call *call)
{
	char id[24];

	if (!log_in(call))
		return;

	int ret = ual_rf_session_open(&call->service->sessions, &call->session, ual_clock_now());

	if (ret == -ENOSPC) {
		ual_rf_fail(call, UAL_RF_SESSION_LIMIT, NULL, "%d sessions are open; delete one",
			    UAL_RF_MAX_SESSIONS);
	} else if (ret < 0) {
		ual_rf_fail(call, UAL_RF_INTERNAL_ERROR, NULL, "cannot make a token: %s",
			    strerror(-ret));
	} else {
		snprintf(id, sizeof(id), "%" PRIu64, call->session.id);
		ual_rf_reply_created(call, id, SESSION_SCHEMA, get_session(call));
		ual_http_add_header(call->request, "X-Auth-Token", call->session.token);
	}
}

static void
delete_session(struct ual_rf_call *call)
{
	ual_rf_session_close(&call->service->sessions, call->session.id);
	ual_rf_reply_done(call);
}

const struct ual_rf_resource ual_rf_session_service[] = {
	{UAL_RF_ROOT "/SessionService", .schema = SERVICE_SCHEMA, .get = get_service,
	 .patch = patch_service},
	{UAL_RF_SESSIONS, .schema = "SessionCollection", .private = true, .login = true,
	 .get = get_sessions, .post = post_session},
	{UAL_RF_SESSIONS "/*",
	 {find_session},
	 SESSION_SCHEMA,
	 .private = true,
	 .get = get_session,
	 .delete = delete_session},
	{0},
};
