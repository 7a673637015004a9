#include "socket.h"

#include <stdio.h>
#include <stdlib.h>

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
