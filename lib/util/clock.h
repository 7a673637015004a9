/* The time, for the code around the protocol core. The core itself is always told it. */
#pragma once

#include <time.h>

#include "util/common.h"

/** Nanoseconds on the monotonic clock. */
static inline uint64_t
ual_clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * UAL_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec
ual_timespec(uint64_t ns)
{
	return (struct timespec){.tv_sec = (time_t)(ns / UAL_SECOND),
				 .tv_nsec = (long)(ns % UAL_SECOND)};
}

/** A signal ends the sleep early. */
static inline void
ual_clock_sleep(uint64_t ns)
{
	struct timespec span = ual_timespec(ns);

	nanosleep(&span, NULL);
}
