/* Which requests reach a route. */
#include <errno.h>
#include <stdlib.h>

#include "mgmt/http_exchange.h"
#include "util/clock.h"

/* Returns false, for the check that failed to return. */
static bool
refuse(struct ual_http_exchange *exchange, unsigned int status, const char *reason)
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
check_size(struct ual_http_exchange *exchange)
{
	const char *length = ual_http_header(&exchange->request, "Content-Length");

	if (ual_http_header(&exchange->request, "Transfer-Encoding") != NULL)
		return refuse(exchange, MHD_HTTP_LENGTH_REQUIRED, "a body needs Content-Length");
	exchange->body_room = length != NULL ? strtoull(length, NULL, 10) : 0;
	if (exchange->body_room > UAL_ACCESS_MAX_REQUEST)
		return refuse(exchange, MHD_HTTP_CONTENT_TOO_LARGE, "a body may have up to 64 KiB");
	return true;
}

static bool
has_header(const struct ual_http_request *request, const char *name, const char *value)
{
	const char *given = ual_http_header(request, name);

	return given != NULL && strcmp(given, value) == 0;
}

/* Whether a browser says that a page from elsewhere asks. A link may still lead here. */
static bool
from_foreign_page(const struct ual_http_request *request, const char *host, const char *scheme)
{
	const char *origin = ual_http_header(request, "Origin");

	if (origin != NULL)
		return strncmp(origin, scheme, strlen(scheme)) != 0 ||
		       strcasecmp(origin + strlen(scheme), host) != 0;
	return (has_header(request, "Sec-Fetch-Site", "cross-site") ||
		has_header(request, "Sec-Fetch-Site", "same-site")) &&
	       !has_header(request, "Sec-Fetch-Dest", "document");
}

static bool
needs_no_dns(const char *host)
{
	size_t length = strcspn(host, ":");

	return host[0] == '[' || strspn(host, "0123456789.") == length ||
	       (length == strlen("localhost") && strncasecmp(host, "localhost", length) == 0);
}

static bool
check_origin(struct ual_http_exchange *exchange, bool tls)
{
	const char *host = ual_http_header(&exchange->request, "Host");

	if (host == NULL)
		host = "";
	/* A foreign page can point its own name at loopback, but has no certificate for it. */
	if (!tls && !needs_no_dns(host))
		return refuse(exchange, MHD_HTTP_FORBIDDEN,
			      "without TLS, the host must be given as localhost or an address");
	if (from_foreign_page(&exchange->request, host, tls ? "https://" : "http://"))
		return refuse(exchange, MHD_HTTP_FORBIDDEN,
			      "a page of another origin may not use this listener");
	return true;
}

static bool
check_credentials(struct ual_http_exchange *exchange, struct ual_access *access)
{
	struct ual_http_request *request = &exchange->request;
	char *password = NULL;
	int ret = 0;

	exchange->user = MHD_basic_auth_get_username_password(exchange->connection, &password);
	if (exchange->user != NULL)
		ret = ual_access_login(access, request->client, exchange->user, password,
				       ual_clock_now());
	MHD_free(password);
	if (ret < 0)
		return refuse(exchange,
			      ret == -EAGAIN ? MHD_HTTP_TOO_MANY_REQUESTS : MHD_HTTP_UNAUTHORIZED,
			      ual_access_refusal(access, ret));
	request->user = exchange->user;
	return true;
}

bool
ual_http_admit(struct ual_http_exchange *exchange, struct ual_access *access,
	       const struct ual_access_socket *listener)
{
	struct ual_http_request *request = &exchange->request;

	/* First, so that a foreign page cannot use up the allowances of the browser's address. */
	if (!check_origin(exchange, listener->tls))
		return false;
	if (!ual_access_admit(access, request->client, ual_clock_now()))
		return refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS, "too many requests");
	if (!check_size(exchange) || !check_credentials(exchange, access))
		return false;
	request->may_read = request->user != NULL || listener->loopback;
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
