#include "mgmt/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/clock.h"

#define HEADER_MEMORY ((size_t)32 * 1024)
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct ual_http {
	struct MHD_Daemon *daemon;
	struct ual_access *access;
	struct ual_access_socket socket;
	char *certificate;
	char *key;
	char url[80];
	unsigned int route_count;
	struct ual_http_route routes[];
};

/* A request, from its headers to the end of its reply. */
struct exchange {
	struct ual_http_request request;
	struct MHD_Connection *connection;
	const struct ual_http_route *route;
	struct MHD_Response *response;
	unsigned int status;
	char *user;
	char *body;
	size_t body_room;
};

static struct exchange *
exchange_of(const struct ual_http_request *request)
{
	return UAL_CONTAINER_OF(request, struct exchange, request);
}

const char *
ual_http_header(const struct ual_http_request *request, const char *name)
{
	return MHD_lookup_connection_value(exchange_of(request)->connection, MHD_HEADER_KIND, name);
}

const char *
ual_http_query(const struct ual_http_request *request, const char *name)
{
	return MHD_lookup_connection_value(exchange_of(request)->connection, MHD_GET_ARGUMENT_KIND,
					   name);
}

void
ual_http_add_header(struct ual_http_request *request, const char *name, const char *value)
{
	struct MHD_Response *response = exchange_of(request)->response;

	if (response != NULL)
		MHD_add_response_header(response, name, value);
}

void
ual_http_reply(struct ual_http_request *request, unsigned int status, const char *type,
	       const void *body, size_t bytes)
{
	struct exchange *exchange = exchange_of(request);

	if (exchange->response != NULL)
		MHD_destroy_response(exchange->response);
	exchange->status = status;
	exchange->response =
		MHD_create_response_from_buffer(bytes, (void *)body, MHD_RESPMEM_MUST_COPY);
	if (type != NULL)
		ual_http_add_header(request, "Content-Type", type);
	ual_http_add_header(request, "Cache-Control", "no-store");
	ual_http_add_header(request, "X-Content-Type-Options", "nosniff");
	if (status == MHD_HTTP_UNAUTHORIZED)
		ual_http_add_header(request, "WWW-Authenticate", "Basic realm=\"ualpod\"");
	if (status == MHD_HTTP_TOO_MANY_REQUESTS)
		ual_http_add_header(request, "Retry-After", "1");
}

void
ual_http_reply_text(struct ual_http_request *request, unsigned int status, const char *text)
{
	char *line;
	int bytes = asprintf(&line, "%s\n", text);

	if (bytes < 0)
		return;
	ual_http_reply(request, status, "text/plain; charset=utf-8", line, bytes);
	free(line);
}

void
ual_http_reply_json(struct ual_http_request *request, unsigned int status, json_t *value)
{
	char *text = json_dumps(value, JSON_COMPACT);

	if (text != NULL)
		ual_http_reply(request, status, "application/json; charset=utf-8", text,
			       strlen(text));
	else
		ual_http_reply_text(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "out of memory");
	free(text);
	json_decref(value);
}

static const struct ual_http_route *
find_route(const struct ual_http *http, const char *path)
{
	const struct ual_http_route *best = NULL;

	for (unsigned int i = 0; i < http->route_count; i++) {
		const char *prefix = http->routes[i].prefix;
		size_t length = strlen(prefix);

		if (strncmp(path, prefix, length) == 0 &&
		    (length == 1 || path[length] == '\0' || path[length] == '/') &&
		    (best == NULL || length > strlen(best->prefix)))
			best = &http->routes[i];
	}
	return best;
}

/* Returns false, for the check that failed to return. */
static bool
refuse(struct exchange *exchange, unsigned int status, const char *reason)
{
	const struct ual_http_route *route = exchange->route;

	if (route != NULL && route->refuse != NULL)
		route->refuse(route->context, &exchange->request, status, reason);
	else
		ual_http_reply_text(&exchange->request, status, reason);
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		ual_http_add_header(&exchange->request, "Allow", "GET, HEAD");
	return false;
}

static bool
check_size(struct exchange *exchange)
{
	const char *length = ual_http_header(&exchange->request, "Content-Length");

	if (ual_http_header(&exchange->request, "Transfer-Encoding") != NULL)
		return refuse(exchange, MHD_HTTP_LENGTH_REQUIRED, "a body needs Content-Length");
	exchange->body_room = length != NULL ? strtoull(length, NULL, 10) : 0;
	if (exchange->body_room > UAL_ACCESS_MAX_REQUEST)
		return refuse(exchange, MHD_HTTP_CONTENT_TOO_LARGE, "a body may have up to 64 KiB");
	return true;
}

/* A foreign web page can point its own DNS name at loopback, so other names get no free reading. */
static bool
addressed_to_loopback(const struct ual_http_request *request)
{
	const char *host = ual_http_header(request, "Host");
	size_t length = host != NULL ? strcspn(host, ":") : 0;

	return host == NULL || host[0] == '[' || strspn(host, "0123456789.") == length ||
	       (length == strlen("localhost") && strncasecmp(host, "localhost", length) == 0);
}

static bool
check_credentials(struct ual_http *http, struct exchange *exchange)
{
	struct ual_http_request *request = &exchange->request;
	char *password = NULL;
	int ret = 0;

	exchange->user = MHD_basic_auth_get_username_password(exchange->connection, &password);
	if (exchange->user != NULL)
		ret = ual_access_login(http->access, request->client, exchange->user, password,
				       ual_clock_now());
	MHD_free(password);
	if (ret == -EAGAIN)
		return refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS, "too many wrong passwords");
	if (ret < 0)
		return refuse(exchange, MHD_HTTP_UNAUTHORIZED,
			      ual_access_has_users(http->access)
				      ? "wrong user or password"
				      : "there are no users; start with --credentials");
	request->user = exchange->user;
	request->may_read =
		request->user != NULL || (http->socket.loopback && addressed_to_loopback(request));
	return true;
}

/* Decides from the headers alone, so that a refused body is never read. */
static bool
admit(struct ual_http *http, struct exchange *exchange)
{
	const struct ual_http_request *request = &exchange->request;

	if (!ual_access_admit(http->access, request->client, ual_clock_now()))
		return refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS, "too many requests");
	if (!check_size(exchange) || !check_credentials(http, exchange))
		return false;
	if (exchange->route == NULL)
		return refuse(exchange, MHD_HTTP_NOT_FOUND, "no such page");
	if (exchange->route->guards_itself)
		return true;
	if (!request->may_read)
		return refuse(exchange, MHD_HTTP_UNAUTHORIZED, "reading needs credentials");
	if (strcmp(request->method, "GET") != 0)
		return refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "this page can only be read");
	return true;
}

static enum MHD_Result
send_reply(struct exchange *exchange)
{
	if (exchange->response == NULL)
		return MHD_NO;
	return MHD_queue_response(exchange->connection, exchange->status, exchange->response);
}

static enum MHD_Result
begin(struct ual_http *http, struct MHD_Connection *connection, const char *path,
      const char *method, void **state)
{
	struct exchange *exchange = calloc(1, sizeof(*exchange));

	if (exchange == NULL)
		return MHD_NO;
	*state = exchange;
	exchange->connection = connection;
	exchange->route = find_route(http, path);
	exchange->request.method = strcmp(method, "HEAD") == 0 ? "GET" : method;
	exchange->request.path = path;
	exchange->request.client =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
	if (!admit(http, exchange))
		return send_reply(exchange);
	exchange->body = calloc(1, exchange->body_room + 1);
	exchange->request.body = exchange->body;
	return exchange->body != NULL ? MHD_YES : MHD_NO;
}

/* Called with the headers, with each piece of the body, and once more at its end. */
static enum MHD_Result
advance(void *context, struct MHD_Connection *connection, const char *path, const char *method,
	const char *version ual_unused, const char *data, size_t *bytes, void **state)
{
	struct exchange *exchange = *state;

	if (exchange == NULL)
		return begin(context, connection, path, method, state);
	if (exchange->body == NULL || *bytes > exchange->body_room - exchange->request.body_bytes)
		return MHD_NO;
	if (*bytes == 0) {
		exchange->route->handle(exchange->route->context, &exchange->request);
		return send_reply(exchange);
	}
	memcpy(exchange->body + exchange->request.body_bytes, data, *bytes);
	exchange->request.body_bytes += *bytes;
	*bytes = 0;
	return MHD_YES;
}

static void
finish(void *context ual_unused, struct MHD_Connection *connection ual_unused, void **state,
       enum MHD_RequestTerminationCode why ual_unused)
{
	struct exchange *exchange = *state;

	if (exchange == NULL)
		return;
	if (exchange->response != NULL)
		MHD_destroy_response(exchange->response);
	MHD_free(exchange->user);
	free(exchange->body);
	free(exchange);
	*state = NULL;
}

static int
read_pem(const char *path, char **text, struct ual_error *error)
{
	FILE *file = fopen(path, "re");
	size_t room = 0;
	int ret = 0;

	if (file == NULL)
		return ual_error_set(error, -EINVAL, "cannot read %s: %s; see ualpod certs", path,
				     strerror(errno));
	if (getdelim(text, &room, '\0', file) < 0)
		ret = ual_error_set(error, -EINVAL, "%s is empty; see ualpod certs", path);
	fclose(file);
	return ret;
}

static struct MHD_Daemon *
start_daemon(struct ual_http *http)
{
	unsigned int flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
			     MHD_USE_ITC | (http->socket.tls ? MHD_USE_TLS : 0);
	struct MHD_OptionItem options[] = {
		{MHD_OPTION_LISTEN_SOCKET, http->socket.fd, NULL},
		{MHD_OPTION_CONNECTION_LIMIT, UAL_HTTP_MAX_CONNECTIONS, NULL},
		{MHD_OPTION_PER_IP_CONNECTION_LIMIT, UAL_HTTP_MAX_CLIENT_CONNECTIONS, NULL},
		{MHD_OPTION_CONNECTION_TIMEOUT, UAL_HTTP_IDLE_SECONDS, NULL},
		{MHD_OPTION_CONNECTION_MEMORY_LIMIT, HEADER_MEMORY, NULL},
		{http->socket.tls ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, http->key},
		{MHD_OPTION_HTTPS_MEM_CERT, 0, http->certificate},
		{MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
		{MHD_OPTION_END, 0, NULL},
	};
	struct MHD_Daemon *daemon;
	sigset_t all, before;

	/* The server's threads leave signals to the program. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	daemon = MHD_start_daemon(flags, 0, NULL, NULL, advance, http, MHD_OPTION_NOTIFY_COMPLETED,
				  finish, NULL, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return daemon;
}

static int
start(struct ual_http *http, const struct ual_http_config *config, struct ual_error *error)
{
	int ret = ual_access_listen(config->access, config->address, config->certificate != NULL,
				    &http->socket, error);

	if (ret < 0)
		return ret;
	if (http->socket.tls)
		ret = read_pem(config->certificate, &http->certificate, error);
	if (http->socket.tls && ret == 0)
		ret = read_pem(config->key, &http->key, error);
	if (ret < 0) {
		close(http->socket.fd);
		return ret;
	}
	snprintf(http->url, sizeof(http->url), "%s://%s", http->socket.tls ? "https" : "http",
		 http->socket.name);
	http->daemon = start_daemon(http);
	if (http->daemon == NULL)
		return ual_error_set(error, -EIO, "cannot serve %s%s", http->url,
				     http->socket.tls ? "; check the certificate and its key" : "");
	return 0;
}

int
ual_http_start(const struct ual_http_config *config, struct ual_http **http,
	       struct ual_error *error)
{
	struct ual_http *self =
		calloc(1, sizeof(*self) + config->route_count * sizeof(*config->routes));

	if (self == NULL)
		return ual_error_set(error, -ENOMEM, "out of memory");
	self->access = config->access;
	self->route_count = config->route_count;
	for (unsigned int i = 0; i < config->route_count; i++)
		self->routes[i] = config->routes[i];

	int ret = start(self, config, error);

	if (ret < 0)
		ual_http_stop(self);
	else
		*http = self;
	return ret;
}

void
ual_http_stop(struct ual_http *http)
{
	if (http == NULL)
		return;
	if (http->daemon != NULL)
		MHD_stop_daemon(http->daemon);
	free(http->certificate);
	free(http->key);
	free(http);
}

const char *
ual_http_url(const struct ual_http *http)
{
	return http->url;
}
