/* Builds profiles, keeping each string, function, stack and context once. */
#include "client/profile.h"

#include "client/index.h"
#include "include/text.h"

struct ProfileIndex {
    gatomicrefcount references;
    GStringChunk *text;
    GArray *string_list; /* const char *, into `text` */
    /* Most names have one function, and many functions one node. The first is found by number, and stays out
     * of the hash index, where each entry costs a cache miss. 0 is none. */
    GArray *first_functions; /* uint32_t for each string: the function with that name, plus one. */
    GArray *first_nodes;     /* uint32_t for each function. */
    bool functions_changed;  /* Since they were indexed. */
    Index strings, functions, nodes, processes, contexts;
};

/* These are compared as bytes, so they must have no padding. */
G_STATIC_ASSERT(sizeof(Function) == 2 * sizeof(uint32_t) + 3 * sizeof(char *));
G_STATIC_ASSERT(sizeof(SampleContext) == 4 * sizeof(uint32_t) + 2 * sizeof(char *));
G_STATIC_ASSERT(sizeof(Node) == 3 * sizeof(uint32_t));

#define TEXT_BLOCK_BYTES 16384
#define EMPTY_STRING 0
#define GROWTH_STEP 64
#define new_array(type) g_array_new(FALSE, FALSE, sizeof(type))

Profile *profile_new(Mode mode) {
    Profile *profile = g_new(Profile, 1);
    *profile = (Profile){
        .mode = mode,
        .has_values = true,
        .title = "",
        .file_uid = -1,
        .file_gid = -1,
        .gaps = new_array(Span),
        .functions = new_array(Function),
        .nodes = new_array(Node),
        .processes = new_array(ProfileProcess),
        .contexts = new_array(SampleContext),
        .samples = new_array(ProfileSample),
        .calls = new_array(CallCount),
        .index = g_new0(struct ProfileIndex, 1),
    };
    g_atomic_ref_count_init(&profile->index->references);
    profile->index->text = g_string_chunk_new(TEXT_BLOCK_BYTES);
    profile->index->string_list = new_array(const char *);
    g_array_append_vals(profile->index->string_list, &(const char *){""}, 1);
    profile->index->first_functions = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    profile->index->first_nodes = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    g_array_append_vals(profile->nodes, &(Node){0}, 1);
    profile_add_process(profile, &(ProfileProcess){.uid = -1, .gid = -1});
    profile_add_context(profile, &(SampleContext){0});
    return profile;
}

Profile *profile_share(const Profile *profile) {
    g_atomic_ref_count_inc(&profile->index->references);
    return (Profile *)profile;
}

void profile_free(Profile *profile) {
    if (!profile || !g_atomic_ref_count_dec(&profile->index->references))
        return;
    struct ProfileIndex *index = profile->index;
    GArray *arrays[] = {profile->gaps,          profile->functions, profile->nodes, profile->processes,
                        profile->contexts,      profile->samples,   profile->calls, index->string_list,
                        index->first_functions, index->first_nodes};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    Index *indexes[] = {&index->strings, &index->functions, &index->nodes, &index->processes,
                        &index->contexts};
    for (size_t i = 0; i < G_N_ELEMENTS(indexes); i++)
        index_clear(indexes[i]);
    g_string_chunk_free(index->text);
    g_free(index);
    g_free(profile);
}

static bool same_text(const void *element, const void *text, G_GNUC_UNUSED size_t size) {
    return strcmp(*(const char *const *)element, text) == 0;
}

/* Returns its position in `string_list`. */
static uint32_t add_string(Profile *profile, const char *text) {
    if (!text || !*text)
        return EMPTY_STRING;
    const char *end = text;
    while (g_ascii_isprint(*end))
        end++;
    g_autofree char *printable = *end ? text_printable(text, strlen(text)) : NULL;
    size_t length = printable ? strlen(printable) : (size_t)(end - text);
    text = printable ? printable : text;

    GArray *list = profile->index->string_list;
    uint32_t position = index_find(&profile->index->strings, list, sizeof text,
                                   (uint32_t)XXH3_64bits(text, length), same_text, text);
    if (position == list->len) {
        const char *copy = g_string_chunk_insert_len(profile->index->text, text, (gssize)length);
        g_array_append_val(list, copy);
    }
    return position;
}

static const char *string_at(const Profile *profile, uint32_t position) {
    return g_array_index(profile->index->string_list, const char *, position);
}

const char *profile_add_string(Profile *profile, const char *text) {
    return string_at(profile, add_string(profile, text));
}

/* An element of an array that grows with zeros. */
static inline uint32_t *number_at(GArray *numbers, uint32_t position) {
    if (G_UNLIKELY(position >= numbers->len))
        g_array_set_size(numbers, position + GROWTH_STEP);
    return &g_array_index(numbers, uint32_t, position);
}

static uint32_t add_function(Profile *profile, Function key) {
    uint32_t name = add_string(profile, key.name);
    key.name = string_at(profile, name);
    key.file = profile_add_string(profile, key.file);
    key.object = profile_add_string(profile, key.object);
    uint32_t *first = number_at(profile->index->first_functions, name);
    if (!*first)
        *first = g_array_append_val(profile->functions, key)->len;
    else if (!index_same_bytes(profile_function(profile, *first - 1), &key, sizeof key))
        return index_intern(&profile->index->functions, profile->functions, &key, sizeof key);
    return *first - 1;
}

static void reindex_functions(Profile *profile) {
    g_autoptr(GArray) functions = profile->functions;
    profile->functions = new_array(Function);
    profile->index->functions_changed = false;
    g_array_set_size(profile->index->first_functions, 0);
    for (guint i = 0; i < functions->len; i++)
        add_function(profile, g_array_index(functions, Function, i));
}

uint32_t profile_add_function(Profile *profile, const Function *function) {
    Function key = *function; /* It may lie in the array that is about to be replaced. */
    if (profile->index->functions_changed)
        reindex_functions(profile);
    return add_function(profile, key);
}

void profile_set_first_lines(Profile *profile, const uint32_t *first_lines) {
    for (guint i = 0; i < profile->functions->len; i++)
        g_array_index(profile->functions, Function, i).first_line = first_lines[i];
    /* Most profiles get no more functions, and never need the index again. */
    index_clear(&profile->index->functions);
    profile->index->functions_changed = true;
}

uint32_t profile_add_marker(Profile *profile, const char *name) {
    return profile_add_function(profile, &(Function){.kind = KIND_MARKER, .name = name});
}

static bool same_node(const void *element, const void *key, G_GNUC_UNUSED size_t size) {
    const Node *one = element, *other = key;
    return one->parent == other->parent && one->frame.function == other->frame.function &&
           one->frame.line == other->frame.line;
}

/* The node's number, or the next free one. A child that directly follows its parent is found there, and stays
 * out of the index. Stacks are added from the root, so that holds for nearly all nodes: the index has about
 * one entry a stack, not one a frame. */
static inline uint32_t find_node(Profile *profile, Node node) {
    uint32_t next = node.parent + 1;
    if (next == profile->nodes->len || same_node(profile_node(profile, next), &node, sizeof node))
        return next;
    uint32_t *first = number_at(profile->index->first_nodes, node.frame.function);
    if (!*first)
        return *first = profile->nodes->len;
    if (same_node(profile_node(profile, *first), &node, sizeof node))
        return *first;
    /* Hashing the struct's bytes would wait for its three stores to reach memory. */
    uint64_t frame = (uint64_t)node.frame.function << 32 | node.frame.line;
    uint32_t hash = (uint32_t)XXH3_64bits_withSeed(&frame, sizeof frame, node.parent);
    return index_find(&profile->index->nodes, profile->nodes, sizeof node, hash, same_node, &node);
}

void profile_add_nodes(Profile *profile, uint32_t parent, const Frame *frames, uint32_t count,
                       uint32_t *nodes) {
    uint32_t first_new = profile->nodes->len, at = 0;
    for (; at < count && (nodes[at] = find_node(profile, (Node){parent, frames[at]})) < first_new; at++)
        parent = nodes[at];
    if (at == count)
        return;
    g_array_set_size(profile->nodes, first_new + count - at); /* All below a new node is new. */
    for (uint32_t node = first_new; at < count; at++, node++) {
        g_array_index(profile->nodes, Node, node) = (Node){parent, frames[at]};
        parent = nodes[at] = node;
    }
}

uint32_t profile_add_node(Profile *profile, uint32_t parent, Frame frame) {
    uint32_t node;
    profile_add_nodes(profile, parent, &frame, 1, &node);
    return node;
}

uint32_t profile_add_process(Profile *profile, const ProfileProcess *process) {
    ProfileProcess key;
    memset(&key, 0, sizeof key); /* The padding too. */
    key.pid = process->pid;
    key.uid = process->uid;
    key.gid = process->gid;
    key.started_us = process->started_us;
    key.name = profile_add_string(profile, process->name);
    key.service = profile_add_string(profile, process->service);
    key.unit = profile_add_string(profile, process->unit);
    key.container = profile_add_string(profile, process->container);
    key.pod = profile_add_string(profile, process->pod);
    key.python = profile_add_string(profile, process->python);
    return index_intern(&profile->index->processes, profile->processes, &key, sizeof key);
}

uint32_t profile_add_context(Profile *profile, const SampleContext *context) {
    SampleContext key = *context;
    key.thread_name = profile_add_string(profile, key.thread_name);
    key.system_call = profile_add_string(profile, key.system_call);
    return index_intern(&profile->index->contexts, profile->contexts, &key, sizeof key);
}

void profile_add_sample(Profile *profile, const ProfileSample *sample) {
    g_array_append_vals(profile->samples, sample, 1);
}

void profile_stack(const Profile *profile, uint32_t node, GArray *frames) {
    guint depth = 0;
    for (uint32_t at = node; at != ROOT_NODE; at = profile_node(profile, at)->parent)
        depth++;
    g_array_set_size(frames, depth);
    for (uint32_t at = node; at != ROOT_NODE; at = profile_node(profile, at)->parent)
        g_array_index(frames, Frame, --depth) = profile_node(profile, at)->frame;
}

int64_t profile_watched_us(const Profile *profile) {
    Span span = profile->span;
    int64_t watched_us = span.until_us - span.since_us;
    for (guint i = 0; i < profile->gaps->len && watched_us > 0; i++) {
        Span gap = g_array_index(profile->gaps, Span, i);
        int64_t since_us = MAX(gap.since_us, span.since_us), until_us = MIN(gap.until_us, span.until_us);
        watched_us -= since_us < until_us ? until_us - since_us : 0;
    }
    return CLAMP(watched_us, 0, INT64_MAX / 1000);
}

Profile *profile_new_like(const Profile *from) {
    Profile *profile = profile_new(from->mode);
    profile->has_values = from->has_values;
    profile->unsampled = from->unsampled;
    profile->file_uid = from->file_uid;
    profile->file_gid = from->file_gid;
    profile->period_ns = from->period_ns;
    profile->span = from->span;
    profile->title = profile_add_string(profile, from->title);
    g_array_append_vals(profile->gaps, from->gaps->data, from->gaps->len);
    g_array_append_vals(profile->calls, from->calls->data, from->calls->len);
    for (guint i = 0; i < from->functions->len; i++)
        profile_add_function(profile, profile_function(from, i));
    for (guint i = 0; i < from->processes->len; i++)
        profile_add_process(profile, profile_process(from, i));
    for (guint i = 0; i < from->contexts->len; i++)
        profile_add_context(profile, profile_context(from, i));
    return profile;
}
