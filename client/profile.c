/* Builds profiles, keeping each string, function, stack and context once. */
#include "client/profile.h"

#include "client/index.h"
#include "include/text.h"

struct ProfileIndex {
    gatomicrefcount references;
    GStringChunk *text;
    GArray *string_list; /* const char *, into `text` */
    /* Most names have one function, and many functions one node. The first is found by its name or number,
     * and stays out of the hash index, where each entry costs a cache miss. */
    GArray *first_nodes;                         /* uint32_t for each function; 0 is none. */
    bool functions_changed;                      /* Since they were indexed. */
    guint function_room, node_room, sample_room; /* See `extend`. */
    Index strings, names, functions, nodes, processes, contexts;
};

/* These are compared as bytes, so they must have no padding. */
G_STATIC_ASSERT(sizeof(Function) == 2 * sizeof(uint32_t) + 3 * sizeof(char *));
G_STATIC_ASSERT(sizeof(SampleContext) == 4 * sizeof(uint32_t) + 2 * sizeof(char *));
G_STATIC_ASSERT(sizeof(Node) == 3 * sizeof(uint32_t));

#define TEXT_BLOCK_BYTES 16384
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
    GArray *arrays[] = {profile->gaps,      profile->functions, profile->nodes,
                        profile->processes, profile->contexts,  profile->samples,
                        profile->calls,     index->string_list, index->first_nodes};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    Index *indexes[] = {&index->strings, &index->names,     &index->functions,
                        &index->nodes,   &index->processes, &index->contexts};
    for (size_t i = 0; i < G_N_ELEMENTS(indexes); i++)
        index_clear(indexes[i]);
    g_string_chunk_free(index->text);
    g_free(index);
    g_free(profile);
}

/* Returns `count` new elements at the end of an array that is known to have room for `*room`. GLib's own
 * calls cost more than all else that adding a node takes. */
static inline void *extend(GArray *array, guint *room, guint count, size_t size) {
    guint length = array->len;
    if (G_UNLIKELY(length + count > *room))
        g_array_set_size(array, *room = length + count + GROWTH_STEP);
    array->len = length + count;
    return array->data + length * size;
}

static bool same_text(const void *element, const void *text, G_GNUC_UNUSED size_t size) {
    return strcmp(*(const char *const *)element, text) == 0;
}

/* Eight bytes at a time, of which the last may overlap. */
static inline bool is_plain_ascii(const char *text, size_t length) {
    typedef unsigned char Bytes __attribute__((vector_size(8)));
    Bytes bytes = {0}, odd = {0};
    if (length < sizeof bytes) {
        while (g_ascii_isprint(*text))
            text++;
        return !*text;
    }
    for (size_t at = 0; at < length; at += sizeof bytes) {
        memcpy(&bytes, text + MIN(at, length - sizeof bytes), sizeof bytes);
        odd |= (Bytes)(bytes - ' ' > '~' - ' ');
    }
    return !(uint64_t)odd;
}

/* A string in its printable form. */
typedef struct {
    const char *text;
    size_t length;
    uint32_t hash;
    char *escaped; /* For the caller to free; mostly NULL. */
} Printable;

G_ALWAYS_INLINE static inline Printable printable_of(const char *text) {
    Printable printable = {.text = text, .length = strlen(text)};
    if (!is_plain_ascii(text, printable.length)) {
        printable.text = printable.escaped = text_printable(text, printable.length);
        printable.length = strlen(printable.text);
    }
    printable.hash = (uint32_t)XXH3_64bits(printable.text, printable.length);
    return printable;
}

static inline IndexSlot *search_strings(struct ProfileIndex *index, const Printable *key) {
    return index_search(&index->strings, index->string_list, sizeof key->text, key->hash, same_text,
                        key->text);
}

/* The copy that `slot` has, else a new one. */
static const char *kept_text(struct ProfileIndex *index, const IndexSlot *slot, const Printable *key) {
    return slot->position_plus_one
               ? g_array_index(index->string_list, const char *, slot->position_plus_one - 1)
               : g_string_chunk_insert_len(index->text, key->text, (gssize)key->length);
}

static const char *add_string(struct ProfileIndex *index, const char *text) {
    Printable key = printable_of(text);
    IndexSlot *slot = search_strings(index, &key);
    text = kept_text(index, slot, &key);
    if (!slot->position_plus_one) {
        index_fill(&index->strings, slot, index->string_list, key.hash);
        g_array_append_val(index->string_list, text);
    }
    if (key.escaped)
        g_free(key.escaped);
    return text;
}

const char *profile_add_string(Profile *profile, const char *text) {
    static const char EMPTY[] = "";
    return text && *text ? add_string(profile->index, text) : EMPTY;
}

static bool has_name(const void *function, const void *name, G_GNUC_UNUSED size_t size) {
    return strcmp(((const Function *)function)->name, name) == 0;
}

static uint32_t add_function(Profile *profile, const Function *function) {
    struct ProfileIndex *index = profile->index;
    Printable name = printable_of(function->name ? function->name : "");
    index_prefetch(&index->names, name.hash);
    /* Functions often come file by file. */
    const char *last_file =
        profile->functions->len ? profile_function(profile, profile->functions->len - 1)->file : "";
    Function key = {
        .kind = function->kind,
        .first_line = function->first_line,
        .file = function->file && *last_file && g_str_equal(function->file, last_file)
                    ? last_file
                    : profile_add_string(profile, function->file),
        .object = profile_add_string(profile, function->object),
    };
    IndexSlot *slot =
        index_search(&index->names, profile->functions, sizeof key, name.hash, has_name, name.text);
    if (!slot->position_plus_one) {
        const char *kept = kept_text(index, search_strings(index, &name), &name);
        index_fill(&index->names, slot, profile->functions, name.hash);
        Function *added = extend(profile->functions, &index->function_room, 1, sizeof key);
        *added = (Function){key.kind, key.first_line, kept, key.file, key.object};
    }
    if (name.escaped)
        g_free(name.escaped);
    const Function *first = profile_function(profile, slot->position_plus_one - 1);
    key.name = first->name;
    bool is_first = first->kind == key.kind && first->first_line == key.first_line &&
                    first->file == key.file && first->object == key.object;
    return is_first ? slot->position_plus_one - 1
                    : index_intern(&index->functions, profile->functions, &key, sizeof key);
}

/* Returns the array that it replaced. */
static GArray *reindex_functions(Profile *profile) {
    GArray *functions = profile->functions;
    profile->functions = new_array(Function);
    profile->index->functions_changed = false;
    profile->index->function_room = 0;
    for (guint i = 0; i < functions->len; i++)
        add_function(profile, &g_array_index(functions, Function, i));
    return functions;
}

uint32_t profile_add_function(Profile *profile, const Function *function) {
    if (G_LIKELY(!profile->index->functions_changed))
        return add_function(profile, function);
    g_autoptr(GArray) replaced G_GNUC_UNUSED = reindex_functions(profile); /* `function` may lie in it. */
    return add_function(profile, function);
}

void profile_set_first_lines(Profile *profile, const uint32_t *first_lines) {
    for (guint i = 0; i < profile->functions->len; i++)
        g_array_index(profile->functions, Function, i).first_line = first_lines[i];
    /* Most profiles get no more functions, and never need the indexes again. */
    index_clear(&profile->index->names);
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
    /* All below a new node is new. */
    extend(profile->nodes, &profile->index->node_room, count - at, sizeof(Node));
    for (uint32_t node = first_new; at < count; at++, node++) {
        g_array_index(profile->nodes, Node, node) = (Node){parent, frames[at]};
        parent = nodes[at] = node;
    }
}

void profile_expect_nodes(Profile *profile, uint32_t count) {
    extend(profile->nodes, &profile->index->node_room, count, sizeof(Node));
    profile->nodes->len -= count;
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
    *(ProfileSample *)extend(profile->samples, &profile->index->sample_room, 1, sizeof *sample) = *sample;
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
