/* Says which samples of a block are wanted. */
#include "daemon/history/filter.h"

static int compare_id_to_span(const void *key, const void *element) {
    int64_t id = *(const int64_t *)key;
    const WindowSpan *span = element;
    return (id > span->id) - (id <= span->previous);
}

const WindowSpan *window_span_find(const GArray *windows, int64_t id) {
    return windows->len ? bsearch(&id, windows->data, windows->len, sizeof(WindowSpan), compare_id_to_span)
                        : NULL;
}

int64_t filter_window(const BlockFilter *filter, int64_t id) {
    if (id <= filter->after)
        return 0;
    if (!filter->windows)
        return id;
    const WindowSpan *span = window_span_find(filter->windows, id);
    if (span && filter->merge_windows)
        span = &g_array_index(filter->windows, WindowSpan, filter->windows->len - 1);
    return span ? span->id : 0;
}

bool filter_context(const BlockFilter *filter, BlockContext *context) {
    if (filter->processes && !g_hash_table_contains(filter->processes, ID_TO_POINTER(context->process)))
        return false;
    if (filter->detail != KEEP_THREADS) {
        context->thread_id = 0;
        context->thread_name = "";
    }
    if (filter->detail == KEEP_ORIGIN)
        context->process = 0;
    return true;
}

BlockMatch filter_match(const BlockFilter *filter, const Block *block) {
    size_t windows = 0, contexts = 0;
    for (size_t i = 0; i < block->windows->len; i++)
        windows += filter_window(filter, block_window(block, i)->id) != 0;
    bool as_one = (filter->merge_windows || windows == 1) &&
                  (filter->detail != KEEP_THREADS || block->contexts->len == 1);
    for (size_t i = 0; i < block->contexts->len; i++) {
        BlockContext context = *block_context(block, i);
        contexts += filter_context(filter, &context);
        as_one &= filter->detail == KEEP_ORIGIN || context.process == block_context(block, 0)->process;
    }
    if (!windows || !contexts)
        return MATCH_NONE;
    if (windows < block->windows->len || contexts < block->contexts->len)
        return MATCH_PART;
    return as_one ? MATCH_AS_ONE : MATCH_ALL;
}

static void add_matching_entries(const BlockFilter *filter, const Block *block, UsageKey key, Usage *usage) {
    g_autofree bool *windows = g_new(bool, block->windows->len);
    g_autofree bool *contexts = g_new(bool, block->contexts->len);
    for (size_t i = 0; i < block->windows->len; i++)
        windows[i] = filter_window(filter, block_window(block, i)->id);
    for (size_t i = 0; i < block->contexts->len; i++) {
        BlockContext context = *block_context(block, i);
        contexts[i] = filter_context(filter, &context);
    }
    for (EntryReader entries = entry_reader(block, block->entries); entry_reader_next_stack(&entries);)
        for (BlockEntry entry; entry_reader_next(&entries, &entry);)
            if (windows[entry.window] && contexts[entry.context])
                usage_add_samples(&usage[key == BY_WINDOW ? entry.window : entry.context], entry.count,
                                  entry.cpu_ns, entry.flags);
}

Usage *filter_usage(const BlockFilter *filter, const Block *block, UsageKey key) {
    size_t count = key == BY_WINDOW ? block->windows->len : block->contexts->len;
    Usage *usage = g_new0(Usage, count);
    if (filter_match(filter, block) == MATCH_PART)
        add_matching_entries(filter, block, key, usage);
    else
        for (size_t i = 0; i < count; i++)
            usage[i] = key == BY_WINDOW ? (Usage){.cpu_ns = block_window(block, i)->cpu_ns}
                                        : block_context(block, i)->usage;
    return usage;
}
