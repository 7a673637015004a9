#include "private_pod.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon.h"
#include "pod/pod.h"

#define MIB (UINT64_C(1) << 20)
#define SPARE_MEMORY (4 * MIB) /* The open window, and small allocations. */
#define SOCKET_NAME "/socket"
#define PATH_BYTES sizeof(((struct sockaddr_un *)NULL)->sun_path)

struct ual_private_pod {
	struct ual_pod *pod;
	struct ual_daemon *daemon;
	char directory[PATH_BYTES - sizeof(SOCKET_NAME)];
	char socket[PATH_BYTES];
};

/* A process has one daemon, and a signal handler must find it. */
static struct ual_private_pod the_pod;

static void
remove_files(void)
{
	unlink(the_pod.socket);
	rmdir(the_pod.directory);
}

static void
die_tidily(int number)
{
	remove_files();
	raise(number);
}

static void
catch_fatal_signals(void)
{
	static const int numbers[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
	const struct sigaction action = {.sa_handler = die_tidily, .sa_flags = SA_RESETHAND};
	struct sigaction present;

	for (size_t i = 0; i < UAL_DIM(numbers); i++)
		if (sigaction(numbers[i], NULL, &present) == 0 && present.sa_handler == SIG_DFL)
			sigaction(numbers[i], &action, NULL);
}

static int
make_directory(struct ual_private_pod *pod, struct ual_error *error)
{
	const char *const parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};

	for (size_t i = 0; i < UAL_DIM(parents); i++) {
		if (parents[i] == NULL || parents[i][0] != '/')
			continue;
		if (snprintf(pod->directory, sizeof(pod->directory), "%s/ualpod-XXXXXX",
			     parents[i]) >= (int)sizeof(pod->directory) ||
		    mkdtemp(pod->directory) == NULL)
			continue;
		snprintf(pod->socket, sizeof(pod->socket), "%s" SOCKET_NAME, pod->directory);
		return 0;
	}
	return ual_error_set(
		error, -EACCES,
		"there is nowhere to put a socket; set $TMPDIR to a writable directory");
}

static struct ual_pod *
describe(const struct ual_private_pod_config *config, struct ual_error *error)
{
	char text[256];

	snprintf(text, sizeof(text),
		 "planes: %u\n"
		 "memory: %" PRIu64 "\n"
		 "hosts: {self: {switch_planes: 0-%u, accelerators: 0-%u}}\n",
		 config->planes, ual_align_up(config->room, MIB) + SPARE_MEMORY, config->planes - 1,
		 config->count - 1);
	return ual_pod_parse(text, "built-in pod", error);
}

int
ual_private_pod_start(const struct ual_private_pod_config *config, struct ual_private_pod **pod,
		      struct ual_error *error)
{
	unsigned int cores[UAL_POD_MAX_CORES];
	struct ual_daemon_config daemon = {
		.host = {.name = UAL_HOST_ALL, .cores = cores},
		.socket_path = the_pod.socket,
	};
	int result = make_directory(&the_pod, error);

	if (result < 0)
		return result;
	catch_fatal_signals();
	daemon.host.core_count = ual_min(config->cores.count, UAL_DIM(cores));
	for (unsigned int i = 0; i < daemon.host.core_count; i++)
		cores[i] = config->cores.id[i];
	daemon.host.pod = the_pod.pod = describe(config, error);
	result = the_pod.pod != NULL ? ual_daemon_start(&daemon, &the_pod.daemon, error) : -EINVAL;
	if (result < 0)
		ual_private_pod_stop(&the_pod);
	else
		*pod = &the_pod;
	return result;
}

const char *
ual_private_pod_socket(const struct ual_private_pod *pod)
{
	return pod->socket;
}

void
ual_private_pod_stop(struct ual_private_pod *pod)
{
	if (pod == NULL)
		return;
	ual_daemon_stop(pod->daemon);
	ual_pod_free(pod->pod);
	remove_files();
	*pod = (struct ual_private_pod){0};
}
