#include "util/log.h"

#include <errno.h>
#include <stdarg.h>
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
	va_list args;

	if (level > threshold)
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	fprintf(stderr, "ualpod: %s%s\n", labels[level], line);
	errno = saved_errno;
}
