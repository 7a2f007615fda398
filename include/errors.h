/* The one error domain of both programs. A message names the cause and, where there is one, the cure. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>

#define SMOLDER_ERROR g_quark_from_static_string("smolder")

#define EXIT_USAGE 2

typedef enum {
    ERROR_FAILED,
    ERROR_USAGE, /* The command line or the request is wrong: exit with EXIT_USAGE. */
    ERROR_DENIED,
    ERROR_NOT_FOUND,
    ERROR_LIMIT,
    ERROR_NO_DAEMON,
} ErrorCode;
/* As the socket protocol spells them. */
static const char *const ERROR_NAMES[] = {"failed", "usage", "denied", "not_found", "limit"};

/* Both set *error and are false, so that a function can end in `return fail(...)`. */
#define fail(error, code, ...) (g_set_error(error, SMOLDER_ERROR, code, __VA_ARGS__), false)
#define fail_errno(error, format, ...) \
    fail(error, ERROR_FAILED, format ": %s", ##__VA_ARGS__, g_strerror(errno))
