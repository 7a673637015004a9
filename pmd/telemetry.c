#include "telemetry.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <rte_common.h>
#include <rte_telemetry.h>
#include <rte_version.h>

#include "mgmt/snapshot.h"
#include "util/counters.h"
#include "util/json.h"
#include "util/log.h"

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

/* DPDK cuts a reply at this size without a word. A counter is "name":digits and a comma. */
#define MAX_REPLY 16384
#define X(id, name, kind, text) "\"" #name "\":18446744073709551615,"
_Static_assert(sizeof(UAL_LINK_COUNTERS(X)) < MAX_REPLY / 2 &&
		       sizeof(UAL_IFACE_COUNTERS(X) UAL_NIC_COUNTERS(X)) < MAX_REPLY / 2,
	       "the counters outgrow a telemetry reply");
#undef X
_Static_assert(UAL_LINK_COUNTER_COUNT <= RTE_TEL_MAX_DICT_ENTRIES &&
		       UAL_IFACE_COUNTER_COUNT + UAL_NIC_COUNTER_COUNT <= RTE_TEL_MAX_DICT_ENTRIES,
	       "the counters outgrow a telemetry dictionary");

#define LIST_PAGE ual_min(512, RTE_TEL_MAX_ARRAY_ENTRIES)

/* How a link or a port is named in lists and parameters. A page of these fits a reply. */
struct key {
	char text[24];
};

/* DPDK's threads outlive the daemon, and its callbacks take no argument. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ual_api *daemon_api, *snapshot;

static struct key
key_of(const json_t *items, size_t index)
{
	const json_t *item = json_array_get(items, index);
	struct key key;

	if (json_object_get(item, "end") != NULL)
		snprintf(key.text, sizeof(key.text), "%hu,%hu,%.11s",
			 (uint16_t)ual_json_number(item, "plane"),
			 (uint16_t)ual_json_number(item, "accelerator"),
			 ual_json_text(item, "end"));
	else
		snprintf(key.text, sizeof(key.text), "%zu", index);
	return key;
}

static json_t *
find(const json_t *items, const char *key)
{
	for (size_t i = 0; key != NULL && i < json_array_size(items); i++)
		if (strcmp(key_of(items, i).text, key) == 0)
			return json_array_get(items, i);
	return NULL;
}

/* An object's numbers and strings. */
static int
put_members(struct rte_tel_data *reply, json_t *object)
{
	const char *name;
	json_t *value;

	if (object == NULL)
		return -EINVAL;
	rte_tel_data_start_dict(reply);
	json_object_foreach(object, name, value) {
		if (json_is_integer(value))
			rte_tel_data_add_dict_uint(reply, name, json_integer_value(value));
		else if (json_is_string(value))
			rte_tel_data_add_dict_string(reply, name, json_string_value(value));
	}
	return 0;
}

static int
show_daemon(json_t *status, const char *params, struct rte_tel_data *reply)
{
	if (params != NULL)
		return -EINVAL;
	put_members(reply, status);
	rte_tel_data_add_dict_uint(reply, "links",
				   json_array_size(json_object_get(status, "links")));
	rte_tel_data_add_dict_uint(reply, "ports",
				   json_array_size(json_object_get(status, "ports")));
	return 0;
}

static int
show_list(json_t *items, const char *params, struct rte_tel_data *reply)
{
	uint64_t first = 0;

	if (params != NULL && ual_parse_within(UAL_NUMBER, params,
					       (struct ual_range){0, UINT32_MAX}, &first, NULL) < 0)
		return -EINVAL;
	rte_tel_data_start_array(reply, RTE_TEL_STRING_VAL);
	for (size_t i = first; i < json_array_size(items) && i - first < LIST_PAGE; i++)
		rte_tel_data_add_array_string(reply, key_of(items, i).text);
	return 0;
}

static int
show_info(json_t *items, const char *params, struct rte_tel_data *reply)
{
	return put_members(reply, find(items, params));
}

static int
show_stats(json_t *items, const char *params, struct rte_tel_data *reply)
{
	const char *name;
	json_t *value;

	if (params != NULL)
		return put_members(reply, json_object_get(find(items, params), "counters"));
	rte_tel_data_start_dict(reply);
	json_object_foreach(json_object_get(json_array_get(items, 0), "counters"), name, value) {
		uint64_t sum = 0;

		for (size_t i = 0; i < json_array_size(items); i++)
			sum += ual_json_number(
				json_object_get(json_array_get(items, i), "counters"), name);
		rte_tel_data_add_dict_uint(reply, name, sum);
	}
	return 0;
}

static const struct command {
	const char *name;
	int (*show)(json_t *subject, const char *params, struct rte_tel_data *reply);
	const char *subject; /* A member of the daemon's status, or NULL for all of it. */
	const char *help;
} commands[] = {
	{"/ualpod/info", show_daemon, NULL,
	 "Returns the daemon's identity, and its numbers of links and ports. Takes no parameters"},
	{"/ualpod/link/list", show_list, "links",
	 "Returns up to 512 link ends. Parameters: int how many to skip (optional)"},
	{"/ualpod/link/info", show_info, "links",
	 "Returns a link end's state. Parameters: int plane, int accelerator, string end"},
	{"/ualpod/link/stats", show_stats, "links",
	 "Returns a link end's counters. Parameters: as for info, or none for the sums"},
	{"/ualpod/port/list", show_list, "ports",
	 "Returns up to 512 ports. Parameters: int how many to skip (optional)"},
	{"/ualpod/port/info", show_info, "ports", "Returns a port's state. Parameters: int port"},
	{"/ualpod/port/stats", show_stats, "ports",
	 "Returns a port's counters. Parameters: int port, or none for the sums"},
};

static int
run_command(const char *name, const char *params, struct rte_tel_data *reply)
{
	json_t *status = NULL;
	struct ual_error error;
	int ret = -EINVAL;

	pthread_mutex_lock(&lock);
	if (snapshot != NULL)
		ual_api_call(snapshot, "status", NULL, &status, &error);
	for (const struct command *c = commands; status != NULL && c < commands + UAL_DIM(commands);
	     c++)
		if (strcmp(c->name, name) == 0)
			ret = c->show(c->subject != NULL ? json_object_get(status, c->subject)
							 : status,
				      params, reply);
	json_decref(status);
	pthread_mutex_unlock(&lock);
	return ret;
}

/* DPDK does not tell which path it took, and adds a suffix if another process has the usual one. */
static bool
find_socket(struct sockaddr_un *address)
{
	DIR *fds = opendir("/proc/self/fd");
	const struct dirent *entry;
	bool found = false;

	while (fds != NULL && !found && (entry = readdir(fds)) != NULL) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		*address = (struct sockaddr_un){0};
		found = getsockname(fd, (struct sockaddr *)address,
				    &(socklen_t){sizeof(*address)}) == 0 &&
			address->sun_family == AF_UNIX &&
			strstr(address->sun_path, "/dpdk_telemetry.v2") != NULL;
	}
	if (fds != NULL)
		closedir(fds);
	return found;
}

int
ual_telemetry_start(const char *socket_path, struct ual_error *error)
{
	struct sockaddr_un address;

	daemon_api = ual_api_of_socket(socket_path);
	if (daemon_api != NULL)
		snapshot = ual_snapshot_create(daemon_api, UAL_SNAPSHOT_AGE);
	if (snapshot == NULL)
		return ual_error_set(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < UAL_DIM(commands); i++) {
		int ret =
			rte_telemetry_register_cmd(commands[i].name, run_command, commands[i].help);

		if (ret < 0)
			return ual_error_set(error, -EIO, "DPDK refuses the command %s: %s",
					     commands[i].name, strerror(-ret));
	}
	if (!find_socket(&address))
		return ual_error_set(error, -EIO,
				     "DPDK has opened no telemetry socket; --verbose shows why");
	ual_log(UAL_LOG_INFO, "DPDK telemetry answers on %s", address.sun_path);
	return 0;
}

void
ual_telemetry_stop(void)
{
	pthread_mutex_lock(&lock);
	if (snapshot != NULL)
		snapshot->destroy(snapshot);
	if (daemon_api != NULL)
		daemon_api->destroy(daemon_api);
	snapshot = daemon_api = NULL;
	pthread_mutex_unlock(&lock);
}
