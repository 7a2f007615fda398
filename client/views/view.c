/* Rebuilds a profile as a view shows it. */
#include "client/views/view.h"

#include "client/views/hiding.h"

MemoryChoice view_memory_of(const SampleContext *context) {
    return context->flags & SAMPLE_RELEASED    ? MEMORY_RELEASED
           : context->flags & SAMPLE_TRANSIENT ? MEMORY_TRANSIENT
                                               : MEMORY_KEPT;
}

bool view_includes(const View *view, const Profile *profile, const SampleContext *context) {
    if (view->gil && !(context->flags & SAMPLE_HOLDS_GIL))
        return false;
    return profile->mode != MODE_MEMORY || view->memory == MEMORY_EVERYTHING ||
           view->memory == view_memory_of(context);
}

static char *name_with_number(const char *name, int number) {
    if (!number)
        return g_strdup(*name ? name : "unknown");
    return *name ? g_strdup_printf("%d %s", number, name) : g_strdup_printf("%d", number);
}

char *view_thread_name(const SampleContext *context) {
    return name_with_number(context->thread_name, context->thread_id);
}

static bool has_several_processes(const Profile *profile) {
    for (guint i = 1; i < profile->samples->len; i++) {
        uint32_t one = profile_context(profile, profile_sample(profile, i - 1)->context)->process;
        uint32_t other = profile_context(profile, profile_sample(profile, i)->context)->process;
        if (profile_process(profile, one)->pid != profile_process(profile, other)->pid)
            return true;
    }
    return false;
}

typedef struct {
    const Profile *from;
    Profile *into;
    const View *view;
    const bool *shown;
    bool by_process, with_states;
    /* For each node of `from`, its last copy, and the node that that copy's stack was put under. */
    uint32_t *copies, *copied_under;
    /* Room for any stack: its nodes, those of its frames that are shown, and their copies. */
    uint32_t *path, *added;
    Frame *frames;
} Rebuilding;

/* Takes over `text`. */
static uint32_t add_marker_node(Profile *profile, uint32_t parent, const char *prefix, char *text) {
    g_autofree char *name = g_strconcat("[", prefix, text, "]", NULL);
    g_free(text);
    return profile_add_node(profile, parent, (Frame){profile_add_marker(profile, name), 0});
}

static uint32_t add_prefix(const Rebuilding *work, const SampleContext *context) {
    const ProfileProcess *process = profile_process(work->from, context->process);
    uint32_t node = ROOT_NODE;
    if (work->by_process)
        node = add_marker_node(work->into, node, "process ", name_with_number(process->name, process->pid));
    if (work->view->by_thread && !work->view->bare)
        node = add_marker_node(work->into, node, "thread ", view_thread_name(context));
    return node;
}

static uint32_t add_state(Profile *profile, uint32_t node, const SampleContext *context) {
    if (context->state == STATE_BLOCKED && *context->system_call)
        return add_marker_node(profile, node, "blocked in ", g_strdup(context->system_call));
    return add_marker_node(profile, node, "", g_strdup(STATE_NAMES[context->state]));
}

static uint32_t copy_stack(Rebuilding *work, uint32_t leaf, uint32_t prefix) {
    uint32_t *path = work->path, depth = 0, at = leaf;
    for (; at != ROOT_NODE && !(work->copies[at] && work->copied_under[at] == prefix);
         at = profile_node(work->from, at)->parent)
        path[depth++] = at;
    uint32_t copy = at == ROOT_NODE ? prefix : work->copies[at], count = 0;
    for (uint32_t i = depth; i-- > 0;) {
        Frame frame = profile_node(work->from, path[i])->frame;
        work->frames[count] = (Frame){frame.function, work->view->by_line ? frame.line : 0};
        count += work->shown[path[i]];
    }
    profile_add_nodes(work->into, copy, work->frames, count, work->added);
    for (const uint32_t *added = work->added; depth > 0;) {
        at = path[--depth];
        work->copies[at] = copy = work->shown[at] ? *added++ : copy;
        work->copied_under[at] = prefix;
    }
    return copy != prefix ? copy
                          : profile_add_node(work->into, prefix,
                                             (Frame){profile_add_marker(work->into, NAME_NO_PYTHON), 0});
}

static bool changes_nothing(const Rebuilding *work) {
    const Profile *profile = work->from;
    if (work->by_process || work->with_states || (work->view->by_thread && !work->view->bare))
        return false;
    for (guint i = 0; i < profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(profile, i);
        if (sample->node == ROOT_NODE ||
            !view_includes(work->view, profile, profile_context(profile, sample->context)))
            return false;
    }
    /* There are no lines to merge if no frame has one, or if each is at its function's first, as in our own
     * folded text. */
    bool has_lines = false, has_other_lines = false;
    for (guint i = 1; i < profile->nodes->len; i++) {
        Frame frame = profile_node(profile, i)->frame;
        has_lines |= frame.line != 0;
        has_other_lines |= frame.line != profile_function(profile, frame.function)->first_line;
        if (!work->shown[i] || (!work->view->by_line && has_lines && has_other_lines))
            return false;
    }
    return true;
}

Profile *view_apply(const Profile *profile, const View *view) {
    g_autofree bool *shown = hiding_shown_nodes(profile, view->frames);
    Rebuilding work = {
        .from = profile,
        .view = view,
        .shown = shown,
        .by_process = !view->bare && !view->merge && has_several_processes(profile),
        /* Other tools' wall profiles have no contexts, so their threads' states are unknown. */
        .with_states = !view->bare && profile->mode == MODE_WALL && profile->contexts->len > 1,
    };
    if (changes_nothing(&work))
        return profile_share(profile);

    work.copies = g_new0(uint32_t, profile->nodes->len);
    work.copied_under = g_new0(uint32_t, profile->nodes->len);
    work.path = g_new(uint32_t, profile->nodes->len);
    work.added = g_new(uint32_t, profile->nodes->len);
    work.frames = g_new(Frame, profile->nodes->len);
    g_autofree uint32_t *prefixes = g_new0(uint32_t, profile->contexts->len);
    work.into = profile_new_like(profile);
    profile_expect_nodes(work.into, profile->nodes->len);
    for (guint i = 0; i < profile->samples->len; i++) {
        ProfileSample sample = *profile_sample(profile, i);
        const SampleContext *context = profile_context(profile, sample.context);
        if (!view_includes(view, profile, context))
            continue;
        if (prefixes[sample.context] == ROOT_NODE)
            prefixes[sample.context] = add_prefix(&work, context);
        sample.node = copy_stack(&work, sample.node, prefixes[sample.context]);
        if (work.with_states)
            sample.node = add_state(work.into, sample.node, context);
        profile_add_sample(work.into, &sample);
    }
    g_free(work.copies);
    g_free(work.copied_under);
    g_free(work.path);
    g_free(work.added);
    g_free(work.frames);
    return work.into;
}
