/* The gRPC server's thread, its listener and its TLS. */
#include "mgmt/gnmi/grpc.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "mgmt/gnmi/grpc_internal.h"
#include "util/clock.h"
#include "util/thread.h"

#define MAX_CONNECTIONS 256
#define MAX_FROM_ADDRESS 64
#define TICK_MS 20

struct ual_grpc {
	struct ual_grpc_shared shared;
	SSL_CTX *tls;
	pthread_t thread;
	atomic_bool stopping;
	unsigned int count;
	struct ual_grpc_connection *connections[MAX_CONNECTIONS];
	struct pollfd polled[MAX_CONNECTIONS + 1]; /* The listener follows the connections. */
};

static int
choose_http2(ual_unused SSL *ssl, const unsigned char **chosen, unsigned char *size,
	     const unsigned char *offered, unsigned int offered_size, ual_unused void *arg)
{
	static const unsigned char h2[] = {2, 'h', '2'};

	return SSL_select_next_proto((unsigned char **)chosen, size, h2, sizeof(h2), offered,
				     offered_size) == OPENSSL_NPN_NEGOTIATED
		       ? SSL_TLSEXT_ERR_OK
		       : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int
load_tls(struct ual_grpc *server, struct ual_error *error)
{
	const struct ual_grpc_config *config = &server->shared.config;
	SSL_CTX *tls = server->tls = SSL_CTX_new(TLS_server_method());
	char reason[256];

	if (tls == NULL || SSL_CTX_use_certificate_chain_file(tls, config->certificate) != 1 ||
	    SSL_CTX_use_PrivateKey_file(tls, config->key, SSL_FILETYPE_PEM) != 1) {
		ERR_error_string_n(ERR_get_error(), reason, sizeof(reason));
		return ual_error_set(error, -EINVAL, "cannot use %s with %s: %s",
				     config->certificate, config->key, reason);
	}
	SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
	SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION);
	SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_set_alpn_select_cb(tls, choose_http2, NULL);
	return 0;
}

/* Takes over the socket. */
static BIO *
open_bio(const struct ual_grpc *server, int fd)
{
	BIO *plain = BIO_new_socket(fd, BIO_CLOSE), *secure;

	if (plain == NULL)
		close(fd);
	if (plain == NULL || server->tls == NULL)
		return plain;
	secure = BIO_new_ssl(server->tls, 0);
	if (secure != NULL)
		return BIO_push(secure, plain);
	BIO_free(plain);
	return NULL;
}

static bool
has_room(const struct ual_grpc *server, const struct sockaddr_storage *peer)
{
	unsigned int same = 0;

	for (unsigned int i = 0; i < server->count; i++)
		same += ual_grpc_connection_is_from(server->connections[i], peer);
	return server->count < MAX_CONNECTIONS && same < MAX_FROM_ADDRESS;
}

static void
accept_client(struct ual_grpc *server)
{
	struct sockaddr_storage peer = {0};
	socklen_t size = sizeof(peer);
	int fd = accept4(server->shared.config.listener, (struct sockaddr *)&peer, &size,
			 SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ual_grpc_connection *connection;
	BIO *bio;

	if (fd < 0) {
		ual_clock_sleep(UAL_MS); /* Without descriptors, the listener stays readable. */
		return;
	}
	if (!has_room(server, &peer)) {
		close(fd);
		return;
	}
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
	bio = open_bio(server, fd);
	if (bio == NULL)
		return;
	connection = ual_grpc_connection_open(&server->shared, bio, &peer);
	if (connection == NULL)
		return;
	server->connections[server->count] = connection;
	server->polled[server->count++] = (struct pollfd){.fd = fd, .events = POLLIN};
}

static void
drop_client(struct ual_grpc *server, unsigned int index)
{
	ual_grpc_connection_close(server->connections[index]);
	server->count--;
	server->connections[index] = server->connections[server->count];
	server->polled[index] = server->polled[server->count];
}

static void *
serve(void *arg)
{
	struct ual_grpc *server = arg;

	while (!server->stopping) {
		struct pollfd *listener = &server->polled[server->count];

		*listener = (struct pollfd){.fd = server->shared.config.listener, .events = POLLIN};
		poll(server->polled, server->count + 1, server->count != 0 ? TICK_MS : -1);
		for (unsigned int i = server->count; i-- > 0;) {
			struct pollfd *polled = &server->polled[i];

			polled->events = ual_grpc_connection_serve(server->connections[i],
								   polled->revents != 0);
			if (polled->events == 0)
				drop_client(server, i);
		}
		if (listener->revents != 0)
			accept_client(server);
	}
	while (server->count != 0)
		drop_client(server, 0);
	return NULL;
}

/* The thread takes no signal, which also makes OpenSSL's SIGPIPE harmless. */
static int
start_thread(struct ual_grpc *server, struct ual_error *error)
{
	int ret = ual_thread_start(&server->thread, "ual-grpc", serve, server);

	if (ret < 0)
		return ual_error_set(error, ret, "cannot start the gRPC server's thread: %s",
				     strerror(-ret));
	return 0;
}

static void
release(struct ual_grpc *server)
{
	close(server->shared.config.listener);
	SSL_CTX_free(server->tls);
	free(server);
}

int
ual_grpc_start(const struct ual_grpc_config *config, struct ual_grpc **started,
	       struct ual_error *error)
{
	struct ual_grpc *server = calloc(1, sizeof(*server));
	int status = 0;

	if (server == NULL) {
		close(config->listener);
		return ual_error_set(error, -ENOMEM, "out of memory");
	}
	server->shared.config = *config;
	if (config->certificate != NULL)
		status = load_tls(server, error);
	if (status == 0)
		status = start_thread(server, error);
	if (status == 0)
		*started = server;
	else
		release(server);
	return status;
}

void
ual_grpc_stop(struct ual_grpc *server)
{
	if (server == NULL)
		return;
	server->stopping = true;
	shutdown(server->shared.config.listener, SHUT_RDWR); /* Ends the thread's poll(). */
	pthread_join(server->thread, NULL);
	release(server);
}
