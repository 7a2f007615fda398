/* The subcommands, in the order of the help text. Each is defined in client/commands/NAME.c. */
#pragma once

#include "client/command.h"

// clang-format off
#define FOR_EACH_COMMAND(X) \
    /* Profile now. */ \
    X(run) X(record) X(dump) \
    \
    /* Read a profile. */ \
    X(top) X(lines) X(diff) X(export) \
    \
    /* Draw it. */ \
    X(flame) \
    X(web) \
    \
    /* Ask the daemon. */ \
    X(ps) \
    X(status) \
    \
    /* Check the host. */ \
    X(doctor) \
    \
    /* Feed a fleet. */ \
    X(serve) X(push) \
    \
    /* End. */
// clang-format on

/* The commands that use the network run in a second program, and both list them; see client/forward.c. */
#define WEB_SUMMARY "Explore the history or a saved profile in a browser"
#define SERVE_SUMMARY "Offer metrics to Prometheus, and profiles to pprof scrapers"
#define PUSH_SUMMARY "Send the history to Grafana Pyroscope as it grows"

#define DECLARE_COMMAND(name) extern const Command name##_command;
FOR_EACH_COMMAND(DECLARE_COMMAND)
