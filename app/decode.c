/* ualpod decode: what a capture holds, and the rules that it breaks. */
#include "decode/decode.h"

#include <inttypes.h>

#include "cli.h"
#include "commands.h"
#include "util/json.h"

static const struct cli_usage usage = {
	"Decodes a pcap or pcapng capture: a line for each request and response on each link, "
	"then\n"
	"a summary of efficiency, replays and latency. Replayed flits are decoded once. What "
	"could\n"
	"not be decoded is noted on standard error. With --check the exit status is 1 if a rule "
	"is\n"
	"broken.",
	"ualpod decode pcap-samples/writes.pcap\n"
	"ualpod decode --check pcap-samples/bad-boundary.pcap\n"
	"tcpdump -i eth1 -w - | ualpod decode --json -",
};

static double
real(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static void
print_row(const char *name, const json_t *counts)
{
	printf("%-22s %9.0f %9.0f %9.0f %9.0f %9.0f %12.0f %5.1f%% %5.1f%%\n", name,
	       real(counts, "frames"), real(counts, "flits"), real(counts, "replayed_flits"),
	       real(counts, "requests"), real(counts, "responses"), real(counts, "data_bytes"),
	       100 * real(counts, "tl_efficiency"), 100 * real(counts, "wire_efficiency"));
}

static void
print_summary(const json_t *summary)
{
	const json_t *total = json_object_get(summary, "total");
	const json_t *latency = json_object_get(summary, "latency");
	const json_t *link;
	size_t i;

	printf("%-22s %9s %9s %9s %9s %9s %12s %13s\n", "link", "frames", "flits", "replayed",
	       "requests", "responses", "data bytes", "TL   wire");
	json_array_foreach(json_object_get(summary, "links"), i, link)
		print_row(ual_json_text(link, "name"), link);
	print_row("total", total);
	printf("\nefficiency: data is %.1f%% of TL flits and %.1f%% of frame bytes\n",
	       100 * real(total, "tl_efficiency"), 100 * real(total, "wire_efficiency"));
	printf("replays: %.0f requested, %.0f flits sent again; %.0f flits bad, %.0f missing\n",
	       real(total, "replay_requests"), real(total, "replayed_flits"),
	       real(total, "bad_flits"), real(total, "missing_flits"));
	if (real(total, "fec_corrected_symbols") > 0)
		printf("FEC: %.0f symbols corrected\n", real(total, "fec_corrected_symbols"));
	if (json_is_object(latency))
		printf("latency: min %.3f, median %.3f, p99 %.3f, max %.3f us, of %.0f "
		       "transactions\n",
		       real(latency, "min_us"), real(latency, "median_us"), real(latency, "p99_us"),
		       real(latency, "max_us"), real(latency, "count"));
	if (real(summary, "other_packets") > 0)
		printf("other packets: %.0f\n", real(summary, "other_packets"));
}

static void
print_verdict(const json_t *summary)
{
	const json_t *total = json_object_get(summary, "total");
	uint64_t violations = ual_json_number(summary, "violations");

	printf("%" PRIu64 " violation%s in %" PRIu64 " frames%s\n", violations,
	       violations == 1 ? "" : "s", ual_json_number(total, "frames"),
	       ual_json_number(total, "losses") > 0 ? "; some of the traffic could not be checked"
						    : "");
}

int
cmd_decode(int argc, char **argv)
{
	static const char *const levels[] = {"transactions", "fields", "flits", NULL};
	struct ual_decode_config config = {.out = stdout, .notes = stderr};
	bool check = false, only_summary = false, shown = false;
	int level = 0;
	const struct cli_option options[] = {
		{"FILE", .string = &config.path, .operand = true, .required = true,
		 .help = "the capture, or - for standard input"},
		{"check", .flag = &check,
		 .help = "list the rules broken, and fail if there is one"},
		{"show", .choice = &level, .choices = levels, .given = &shown,
		 .help = "how deep to go: fields adds messages, flits adds frames; default "
			 "transactions"},
		{"data", .flag = &config.data, .help = "print each transaction's data too"},
		{"summary", .flag = &only_summary, .help = "print only the summary"},
		{"authenticated", .flag = &config.authenticated,
		 .help = "the links carry authentication tags"},
		{"json", .flag = &config.json,
		 .help = "print a line of JSON for each request and response, or the summary"},
		{0},
	};
	int status = cli_parse(argc, argv, &usage, options), result;
	struct ual_error error;
	json_t *summary;

	if (status != CLI_CONTINUE)
		return status;
	if (config.json && level > 0)
		return cli_usage_error("--json shows only transactions; leave out --show");
	if (only_summary && shown)
		return cli_usage_error("--summary and --show exclude each other");
	config.level = only_summary || (check && !shown && !config.json)
			       ? UAL_SHOW_NOTHING
			       : UAL_SHOW_TRANSACTIONS + level;
	config.violations = config.json && (!check || only_summary) ? stderr : stdout;

	result = ual_decode(&config, &summary, &error);
	status = check && ual_json_number(summary, "violations") > 0 ? CLI_FAILED : CLI_DONE;
	if (summary != NULL && config.json) {
		if (only_summary && cli_print_json(json_incref(summary)) != CLI_DONE)
			status = CLI_FAILED;
	} else if (summary != NULL) {
		if (config.level != UAL_SHOW_NOTHING)
			putchar('\n');
		if (!check || only_summary)
			print_summary(summary);
		print_verdict(summary);
	}
	json_decref(summary);
	if (result < 0) {
		fflush(stdout);
		ual_error_set(&error, result, "%s: %s",
			      strcmp(config.path, "-") == 0 ? "standard input" : config.path,
			      error.message);
		result = cli_result(result, &error);
	}
	return status != CLI_DONE ? status : result;
}
