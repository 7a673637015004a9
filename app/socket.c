#include "socket.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *
socket_require(const char *option)
{
	const char *path = ual_control_path(option);

	if (path == NULL)
		cli_usage_error("no daemon is named; give --socket PATH or set $%s",
				UAL_SOCKET_VARIABLE);
	return path;
}

const char *
socket_to_serve(const char *option, unsigned int pod_id, const char *name, char room[PATH_MAX])
{
	const char *directory = getenv("XDG_RUNTIME_DIR"), *path = ual_control_path(option);

	if (path != NULL)
		return path;
	snprintf(room, PATH_MAX, "%s/ualpod-%u-%s.sock",
		 directory != NULL && directory[0] == '/' ? directory : "/tmp", pod_id, name);
	return room;
}

int
socket_request(const char *option, const char *method, json_t *params, json_t **result)
{
	const char *path = socket_require(option);
	struct ual_error error;
	int ret;

	if (path == NULL) {
		json_decref(params);
		return CLI_USAGE;
	}
	ret = ual_control_request(path, method, params, result, &error);
	return cli_result(ret, &error);
}

int
socket_file_name(const char *name, json_t **path)
{
	char directory[PATH_MAX];

	if (name[0] == '/')
		*path = json_string(name);
	else if (getcwd(directory, sizeof(directory)) != NULL)
		*path = json_sprintf("%s/%s", directory, name);
	else
		return cli_fail(CLI_FAILED, "cannot find the working directory: %s",
				strerror(errno));
	return *path != NULL ? CLI_DONE : cli_usage_error("the file's path must be UTF-8");
}
