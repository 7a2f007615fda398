/* Writes metrics in Prometheus's text format. */
#pragma once

#include <glib.h>

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

typedef struct {
    GString *text;
    const char *family; /* The one being written. */
} Exposition;

/* Begins a metric, whose samples must follow. A name that ends in _total is a counter, any other a gauge.
 * `name` gets the prefix smolder_. `help` is one line without backslashes. */
void exposition_family(Exposition *exposition, const char *name, const char *help);

/* Takes label names and values in turn, then NULL. A value is any UTF-8. No set of labels may come twice. */
G_GNUC_NULL_TERMINATED
void exposition_sample(Exposition *exposition, double value, ...);

/* A metric with one sample and no labels. */
void exposition_single(Exposition *exposition, const char *name, const char *help, double value);
