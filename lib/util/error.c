#include "util/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int
ual_error_set(struct ual_error *error, int code, const char *format, ...)
{
	struct ual_error fresh;
	va_list args;

	if (error == NULL)
		return code;
	va_start(args, format);
	vsnprintf(fresh.message, sizeof(fresh.message), format, args);
	va_end(args);
	*error = fresh;
	return code;
}

int
ual_error_errno(struct ual_error *error, const char *format, ...)
{
	int cause = errno != 0 ? errno : EIO;
	struct ual_error context;
	va_list args;

	va_start(args, format);
	vsnprintf(context.message, sizeof(context.message), format, args);
	va_end(args);
	return ual_error_set(error, -cause, "%s: %s", context.message, strerror(cause));
}
