/* Threads that work in the background. */
#pragma once

#include <pthread.h>

/** Starts a named thread that blocks every signal. Returns 0 or a negative errno. */
int ual_thread_start(pthread_t *thread, const char *name, void *(*run)(void *arg), void *arg);
