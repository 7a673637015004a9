/* Why something failed, in words for the user. Not for the protocol core, which counts instead. */
#pragma once

#define ual_printf_like(format_index, first_index) \
	__attribute__((format(printf, format_index, first_index)))

/** One line, "cause; cure", with no full stop or newline. Longer messages are cut. */
struct ual_error {
	char message[1024];
};

/**
 * Sets the message, unless `error` is NULL, and returns `code`, a negative errno:
 *
 *	return ual_error_set(error, -EINVAL, "no core %u; see lscpu", core);
 *
 * The arguments may include the present message, to add context to it.
 */
int ual_error_set(struct ual_error *error, int code, const char *format, ...) ual_printf_like(3, 4);

/** Likewise for the present errno, whose text follows the message after a colon. Returns -errno. */
int ual_error_errno(struct ual_error *error, const char *format, ...) ual_printf_like(2, 3);
