#include "socket.h"

const char *
socket_require(const char *option)
{
	const char *path = ual_control_path(option);

	if (path == NULL)
		cli_usage_error("no daemon is named; give --socket PATH or set $%s",
				UAL_SOCKET_VARIABLE);
	return path;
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
