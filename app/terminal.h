/* A full-screen terminal on standard output, with keys from standard input if that is one too. */
#pragma once

#include <termios.h>

#include "util/common.h"

struct terminal {
	int signals;
	bool has_keys;
	struct termios saved;
	char typed[64]; /* Read, but not yet handed out. */
};

enum terminal_event {
	TERMINAL_TIME_UP,
	TERMINAL_QUIT,
	TERMINAL_REDRAW,
	TERMINAL_SORT,
	TERMINAL_UP,
	TERMINAL_DOWN,
	TERMINAL_PAGE_UP,
	TERMINAL_PAGE_DOWN,
	TERMINAL_HOME,
	TERMINAL_END,
};

/** Whether standard output is a terminal that can move its cursor. */
bool terminal_is_usable(void);

/** Takes the screen, and the signals that would leave it in disorder. Returns a negative errno. */
int terminal_open(struct terminal *terminal);
void terminal_close(struct terminal *terminal);

/** Puts the cursor at the top, and gives the size. */
void terminal_begin_frame(unsigned int *width, unsigned int *height);

/** Waits for a key or a signal, at most until `deadline`. Sees to suspending and resuming. */
enum terminal_event terminal_wait(struct terminal *terminal, uint64_t deadline);
