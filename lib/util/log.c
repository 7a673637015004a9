#include "util/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

static enum ual_log_level threshold = UAL_LOG_INFO;

void
ual_log_set_level(enum ual_log_level level)
{
	threshold = level;
}

enum ual_log_level
ual_log_level(void)
{
	return threshold;
}

/* A message may quote a name, which must not forge a line or steer a terminal. */
static void
escape_controls(const unsigned char *from, char *to)
{
	for (unsigned char before = 0; *from != '\0'; before = *from++) {
		/* The controls from U+0080 to U+009F take two bytes. */
		bool c1 = (from[0] == 0xc2 && (from[1] & 0xe0) == 0x80) ||
			  (before == 0xc2 && (from[0] & 0xe0) == 0x80);

		if (*from < ' ' || *from == 0x7f || c1)
			to += sprintf(to, "\\x%02x", *from);
		else
			*to++ = (char)*from;
	}
	*to = '\0';
}

void
ual_log(enum ual_log_level level, const char *format, ...)
{
	static const char *const labels[] = {
		[UAL_LOG_ERROR] = "error: ",
		[UAL_LOG_WARNING] = "warning: ",
		[UAL_LOG_INFO] = "",
		[UAL_LOG_DEBUG] = "debug: ",
	};
	int saved_errno = errno;
	char line[2048];
	char text[4 * sizeof(line)];
	va_list args;

	if (level > threshold)
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	escape_controls((const unsigned char *)line, text);
	fprintf(stderr, "ualpod: %s%s\n", labels[level], text);
	errno = saved_errno;
}
