#include <inttypes.h>
#include <stdio.h>

#include "commands.h"
#include "socket.h"
#include "util/clock.h"
#include "util/log.h"

#define FOLLOW_PERIOD (100 * UAL_MS)

struct reader {
	const char *socket;
	bool json;
	uint64_t after;
	uint64_t last; /* The daemon's latest event. */
	char run[32];
	struct ual_error error;
};

static void
print_event(const json_t *event, bool json)
{
	uint64_t cause = ual_json_number(event, "cause");

	if (json) {
		json_dumpf(event, stdout, JSON_COMPACT);
	} else {
		printf("%s %6" PRIu64 "  ", ual_json_text(event, "time"),
		       ual_json_number(event, "seq"));
		if (json_object_get(event, "host_seq") != NULL)
			printf("%s: ", ual_json_text(event, "host"));
		fputs(ual_json_text(event, "message"), stdout);
		if (cause != 0)
			printf(" (cause: event %" PRIu64 ")", cause);
	}
	putchar('\n');
}

static int
print_page(struct reader *reader)
{
	json_t *page, *event;
	size_t i;
	int ret = ual_control_request(reader->socket, "events",
				      json_pack("{sI}", "after", (json_int_t)reader->after), &page,
				      &reader->error);

	if (ret < 0)
		return ret;

	const char *run = ual_json_text(page, "run");

	reader->last = ual_json_number(page, "last");
	if (reader->run[0] != '\0' && strcmp(reader->run, run) != 0) {
		reader->after = 0; /* A daemon's next life counts from 1 again. */
	} else {
		if (ual_json_number(page, "missed") != 0)
			ual_log(UAL_LOG_WARNING,
				"the daemon no longer has %" PRIu64 " older events",
				ual_json_number(page, "missed"));
		json_array_foreach(json_object_get(page, "events"), i, event)
			print_event(event, reader->json);
		reader->after = ual_json_number(page, "next");
	}
	snprintf(reader->run, sizeof(reader->run), "%s", run);
	json_decref(page);
	return 0;
}

/* Stops at what was the latest event when it began, however fast more come. */
static int
catch_up(struct reader *reader)
{
	int ret = print_page(reader);
	uint64_t end = reader->last;

	while (ret == 0 && reader->after < ual_min(end, reader->last))
		ret = print_page(reader);
	return ret;
}

/* A daemon that goes away may be restarting, so this keeps asking. */
static void
keep_following(struct reader *reader)
{
	bool answered = true;

	while (fflush(stdout) == 0) {
		ual_clock_sleep(FOLLOW_PERIOD);

		int ret = catch_up(reader);

		if (ret < 0 && answered)
			ual_log(UAL_LOG_WARNING, "%s; still trying", reader->error.message);
		answered = ret == 0;
	}
}

int
cmd_events(int argc, char **argv)
{
	struct reader reader = {0};
	bool follow = false;
	const struct cli_option options[] = {
		{"follow", 'f', .flag = &follow,
		 .help = "go on printing events as they come, across the daemon's restarts"},
		{"after", .number = &reader.after, .max = INT64_MAX,
		 .help = "start after the event with this number; default 0"},
		{"json", .flag = &reader.json, .help = "print each event as one line of JSON"},
		SOCKET_OPTION(&reader.socket),
		{0},
	};
	const struct cli_usage usage = {
		"Prints a daemon's event log: links that came and went, and the jobs and\n"
		"operations that failed, each with the event that caused it where that is known.",
		"ualpod events --follow --socket /tmp/node0.sock",
	};
	int status = cli_parse(argc, argv, &usage, options);

	if (status != CLI_CONTINUE)
		return status;
	reader.socket = socket_require(reader.socket);
	if (reader.socket == NULL)
		return CLI_USAGE;

	int ret = catch_up(&reader);

	if (ret == 0 && follow)
		keep_following(&reader);
	return cli_result(ret, &reader.error);
}
