/* ualpod keys list|load|swap: the keys of a running pod, none of which it ever shows. */
#include <inttypes.h>
#include <stdio.h>

#include "commands.h"
#include "pod/pod.h"
#include "socket.h"

struct request {
	const char *socket;
	bool json;
};

/* `report` prints unless the result has gone out as JSON, and returns the exit status. */
static int
call(const struct request *request, const char *method, json_t *params,
     int (*report)(const json_t *result, bool print))
{
	json_t *result;
	int status = socket_request(request->socket, method, params, &result);

	if (status != CLI_DONE)
		return status;
	if (request->json)
		status = cli_print_json(json_incref(result));
	if (status == CLI_DONE)
		status = report(result, !request->json);
	json_decref(result);
	return status;
}

static void
print_association(const json_t *way)
{
	const json_t *epochs = json_object_get(way, "key_epochs");
	char text[48];

	snprintf(text, sizeof(text), "%lld/%lld/%lld",
		 json_integer_value(json_array_get(epochs, 0)),
		 json_integer_value(json_array_get(epochs, 1)),
		 json_integer_value(json_array_get(epochs, 2)));
	printf("  %9" PRIu64 "  %14s  %9s", ual_json_number(way, "master_key"), text,
	       json_is_true(json_object_get(way, "has_alternate")) ? "yes" : "no");
}

static int
report_list(const json_t *result, bool print)
{
	const json_t *pairings = json_object_get(result, "pairings"), *pairing;
	size_t i;

	if (!print)
		return CLI_DONE;
	puts(json_array_size(pairings) == 0
		     ? "no pairings: the accelerator is not secured, or has yet to meet a peer"
		     : "plane    peer  state     TX master          epochs  alternate  "
		       "RX master          epochs  alternate");
	json_array_foreach(pairings, i, pairing) {
		const json_t *failure = json_object_get(pairing, "failure");

		printf("%5" PRIu64 "  %6s  %-8s", ual_json_number(pairing, "plane"),
		       ual_json_format_end(json_object_get(pairing, "peer")).text,
		       ual_json_text(pairing, "state"));
		print_association(json_object_get(pairing, "tx"));
		print_association(json_object_get(pairing, "rx"));
		putchar('\n');
		if (json_is_object(failure))
			printf("%13s  %s\n", "failure", ual_json_text(failure, "reason"));
	}
	return CLI_DONE;
}

static int
keys_list(int argc, char **argv)
{
	struct request request = {0};
	uint64_t id = 0;
	const struct cli_option options[] = {
		{"ID", .number = &id, .max = UAL_MAX_ACCELERATORS - 1, .operand = true,
		 .required = true, .help = "the accelerator"},
		DAEMON_OPTIONS(request),
		{0},
	};
	const struct cli_usage usage = {
		"Shows an accelerator's pairing with each peer on each plane: how often its "
		"master\n"
		"keys have been swapped, the epochs of its three streams, and any failure.",
		"ualpod keys list 0",
	};
	int status = cli_parse(argc, argv, &usage, options);

	if (status != CLI_CONTINUE)
		return status;
	return call(&request, "keys.list", json_pack("{si}", "accelerator", (int)id), report_list);
}

static int
report_load(const json_t *result, bool print)
{
	if (print)
		printf("pairings loaded: %" PRIu64 "; lines for other hosts: %" PRIu64 "\n",
		       ual_json_number(result, "pairings"), ual_json_number(result, "skipped"));
	return CLI_DONE;
}

static int
keys_load(int argc, char **argv)
{
	struct request request = {0};
	const char *name = NULL;
	json_t *path;
	const struct cli_option options[] = {
		{"FILE", .string = &name, .operand = true, .required = true,
		 .help = "the key file, which the daemon itself reads"},
		DAEMON_OPTIONS(request),
		{0},
	};
	const struct cli_usage usage = {
		"Gives master keys to a daemon, for virtual pods with 'keys: loaded'. After a "
		"first\n"
		"line 'ualpod keys 1', the file's lines are PLANE FROM TO MASTER [ALTERNATE].\n"
		"Keys last until their link goes down, and must never be used again.",
		"ualpod keys load red.keys --socket /tmp/node0.sock",
	};
	int status = cli_parse(argc, argv, &usage, options);

	if (status != CLI_CONTINUE)
		return status;
	status = socket_file_name(name, &path);
	if (status != CLI_DONE)
		return status;
	return call(&request, "keys.load", json_pack("{so}", "path", path), report_load);
}

static int
report_swap(const json_t *result, bool print)
{
	uint64_t started = ual_json_number(result, "started");
	uint64_t under_way = ual_json_number(result, "under_way");
	uint64_t stale = ual_json_number(result, "without_alternate");

	if (print)
		printf("swaps started: %" PRIu64 "; under way already: %" PRIu64 "\n", started,
		       under_way);
	if (stale != 0)
		return cli_fail(CLI_FAILED,
				"pairings with no alternate key: %" PRIu64
				"; give both ends one with 'ualpod keys load'",
				stale);
	if (started + under_way == 0)
		return cli_fail(CLI_DONE, "none of those links has keys in use");
	return CLI_DONE;
}

static int
keys_swap(int argc, char **argv)
{
	struct ual_ids ids = {0}, planes = {0};
	struct request request = {0};
	const struct cli_option options[] = {
		{"accelerators", .ids = &ids, .max = UAL_MAX_ACCELERATORS - 1,
		 .help = "the links of these accelerators; default all"},
		{"planes", .ids = &planes, .max = UAL_POD_MAX_PLANES - 1,
		 .help = "on these planes; default all"},
		DAEMON_OPTIONS(request),
		{0},
	};
	const struct cli_usage usage = {
		"Starts a swap of the master key of all that a daemon's link ends send, or on a\n"
		"controller's socket every host's. Traffic goes on meanwhile.",
		"ualpod keys swap --accelerators 0-3",
	};
	int status = cli_parse(argc, argv, &usage, options);

	if (status == CLI_CONTINUE)
		status = call(&request, "keys.swap",
			      json_pack("{so* so*}", "accelerators",
					ids.count != 0 ? ual_json_ids(&ids) : NULL, "planes",
					planes.count != 0 ? ual_json_ids(&planes) : NULL),
			      report_swap);
	ual_ids_free(&ids);
	ual_ids_free(&planes);
	return status;
}

int
cmd_keys(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{"list", keys_list, "show the state of an accelerator's keys"},
		{"load", keys_load, "give a daemon master keys from a file"},
		{"swap", keys_swap, "change master keys"},
		{0},
	};
	static const struct cli_usage usage = {
		"Manages the keys of secured virtual pods. It never shows a key.",
		"ualpod keys swap",
	};

	return cli_dispatch(argc, argv, &usage, commands);
}
