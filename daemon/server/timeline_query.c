/* Spreads the selected CPU time over steps of equal length. */
#include "daemon/server/query.h"

typedef struct {
    int64_t since_us, step_us;
    size_t count;
    uint64_t *cpu_ns;
} Timeline;

static size_t step_at(const Timeline *timeline, int64_t time_us) {
    return CLAMP((time_us - timeline->since_us) / timeline->step_us, 0, (int64_t)timeline->count - 1);
}

/* A window that is longer than a step is shared out evenly. */
static void add_window(Timeline *timeline, const WindowSpan *window, uint64_t cpu_ns) {
    size_t first = step_at(timeline, window->since_us),
           last = MAX(first, step_at(timeline, window->until_us - 1));
    uint64_t left_ns = cpu_ns;
    for (size_t step = first; step < last; step++) {
        int64_t end_us = timeline->since_us + (int64_t)(step + 1) * timeline->step_us;
        double later = (double)(window->until_us - end_us) / (double)(window->until_us - window->since_us);
        uint64_t later_ns = (uint64_t)((double)cpu_ns * later);
        timeline->cpu_ns[step] += left_ns - later_ns;
        left_ns = later_ns;
    }
    timeline->cpu_ns[last] += left_ns;
}

static void add_block(Timeline *timeline, const BlockFilter *filter, const Block *block) {
    g_autofree Usage *by_window = filter_usage(filter, block, BY_WINDOW);
    for (size_t i = 0; i < block->windows->len; i++) {
        const WindowSpan *window = window_span_find(filter->windows, block_window(block, i)->id);
        if (window)
            add_window(timeline, window, by_window[i].cpu_ns);
    }
}

json_t *timeline_query(Selection *selection, unsigned points) {
    TimeSpan span = selection->span;
    Timeline timeline = {.since_us = span.since_us - span.since_us % WINDOW_US};
    int64_t length_us = MAX(span.until_us - timeline.since_us, 1);
    timeline.step_us = ((length_us - 1) / points / WINDOW_US + 1) * WINDOW_US;
    timeline.count = (length_us - 1) / timeline.step_us + 1;
    g_autofree uint64_t *cpu_ns = timeline.cpu_ns = g_new0(uint64_t, timeline.count);
    for (; selection_origin(selection); selection_next_origin(selection))
        for (Block *block; (block = selection_next_block(selection, LOAD_ENTRIES_OF_PART));
             block_unref(block))
            add_block(&timeline, &selection->filter, block);

    json_t *values = json_array();
    for (size_t step = 0; step < timeline.count; step++)
        json_array_append_new(values, json_integer((json_int_t)cpu_ns[step]));
    return json_pack("{s:I, s:I, s:o}", "since_us", (json_int_t)timeline.since_us, "step_us",
                     (json_int_t)timeline.step_us, "cpu_ns", values);
}
