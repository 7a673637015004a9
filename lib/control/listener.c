#include "control/listener.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static int
new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Removes what is at the address, if that is a socket on which nobody listens. */
static int
remove_stale(const struct sockaddr_un *address, struct ual_error *error)
{
	const char *path = address->sun_path;
	struct stat file;
	int fd, code;

	if (lstat(path, &file) < 0)
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return ual_error_set(error, -EEXIST,
				     "%s exists and is not a socket; choose another path", path);
	fd = new_socket();
	if (fd < 0)
		return ual_error_errno(error, "cannot make a socket");
	code = connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ? errno : 0;
	close(fd);
	if (code != ECONNREFUSED && code != ENOENT)
		return ual_error_set(
			error, -EADDRINUSE,
			"%s belongs to another daemon; stop it, or choose another --socket", path);
	if (unlink(path) < 0 && errno != ENOENT)
		return ual_error_errno(error, "cannot remove the stale socket %s", path);
	return 0;
}

int
ual_listener_open(struct ual_listener *listener, const char *path, struct ual_error *error)
{
	const struct sockaddr_un *address = &listener->address;
	int ret = ual_control_address(path, &listener->address, error);
	struct stat file;
	int fd;

	listener->fd = -1;
	if (ret == 0)
		ret = remove_stale(address, error);
	if (ret < 0)
		return ret;
	fd = new_socket();
	if (fd < 0)
		return ual_error_errno(error, "cannot make a socket");
	if (bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0 || lstat(path, &file) < 0) {
		ret = ual_error_errno(error, "cannot listen at %s", path);
		close(fd);
		return ret;
	}
	listener->fd = fd;
	listener->device = file.st_dev;
	listener->inode = file.st_ino;
	return 0;
}

void
ual_listener_close(struct ual_listener *listener)
{
	const char *path = listener->address.sun_path;
	struct stat file;

	if (listener->fd < 0)
		return;
	if (lstat(path, &file) == 0 && file.st_dev == listener->device &&
	    file.st_ino == listener->inode)
		unlink(path);
	close(listener->fd);
	listener->fd = -1;
}
