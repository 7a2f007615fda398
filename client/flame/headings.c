/* Says in words what a flame graph covers, and how far to trust it. */
#include "client/flame/headings.h"

#include "client/terminal/quantity.h"
#include "client/views/statistics.h"

#include <inttypes.h>
#include <string.h>

#define SEPARATOR " · "
#define DATE_LENGTH strlen("2000-01-01 ")

static Amount total_of(const Graph *graph, int series) {
    Amount total = {0};
    for (guint node = 0; node < graph->nodes->len; node++)
        amount_add(&total, graph->own[series][node]);
    return total;
}

static char *describe_span(Span span) {
    Quantity since = quantity_moment(span.since_us), until = quantity_moment(span.until_us);
    bool same_day = strncmp(since.text, until.text, DATE_LENGTH) == 0;
    return g_strdup_printf("%s to %s", since.text, until.text + (same_day ? DATE_LENGTH : 0));
}

static void append_total(GString *text, const Graph *graph, int series) {
    const Profile *profile = graph->profile;
    Amount total = total_of(graph, series);
    g_string_append(text, quantity_weight(profile, total.weight).text);
    if (profile->mode == MODE_MEMORY) {
        g_autofree char *name = g_ascii_strdown(graph->series[series].name, -1);
        g_string_append_printf(text, " %s", graph->is_comparison ? "of memory" : name);
        return;
    }
    if (profile->has_values)
        g_string_append_printf(text, " of %s time", profile->mode == MODE_CPU ? "CPU" : "wall");
    if (profile->unsampled)
        return;
    if (profile->has_values)
        g_string_append_printf(text, " in %" PRId64, total.count);
    g_string_append(text, total.count == 1 ? " sample" : " samples");
    if (total.count < ENOUGH_SAMPLES && !graph->is_comparison)
        g_string_append(text, ", too few to conclude from");
}

void graph_add_headings(Graph *graph, const Profile *before, const Profile *profile) {
    const char *title = *profile->title ? profile->title : "Flame graph";
    bool renamed = before && *before->title && !g_str_equal(before->title, title);
    graph->title = renamed ? g_strconcat(before->title, " → ", title, NULL) : g_strdup(title);

    GString *summary = g_string_new(NULL);
    for (int series = 0; series < graph->series_count; series++) {
        g_string_append(summary, series ? SEPARATOR : "");
        if (before)
            g_string_append_printf(summary, "%s: ", graph->series[series].name);
        append_total(summary, graph, series);
        int64_t watched_us = graph->series[series].watched_us;
        if (before && watched_us)
            g_string_append_printf(summary, ", over %s", quantity_duration(watched_us * 1000).text);
    }
    if (profile->gaps->len || (before && before->gaps->len))
        g_string_append(summary, SEPARATOR "the daemon was down for part of the time");
    graph->summary = g_string_free(summary, FALSE);
    graph->when = !before && profile->span.since_us ? describe_span(profile->span) : g_strdup("");
}
