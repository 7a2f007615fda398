/* Reads folded text, from any tool, a block at a time. */
#include "client/formats/folded.h"

#include "client/index.h"
#include "client/views/names.h"
#include "include/text.h"

#define MAX_DECIMALS 6
#define SAFE_DIGITS 18 /* No number of so many is past MAX_TOTAL. */
#define MAX_CACHED_LABELS 50000
#define UTF8_MARK "\xef\xbb\xbf"

typedef struct {
    const char *text;
    size_t length;
    Frame frame;
} Label;

/* The stack that was read last, for as long as the input holds its text. */
typedef struct {
    const char *text;
    uint32_t depth;
    uint32_t ends[MAX_DEPTH]; /* Of each frame's text, after its semicolon. */
    uint32_t nodes[MAX_DEPTH];
    Frame frames[MAX_DEPTH];
} Stack;

typedef struct {
    Profile *profile;
    GStringChunk *label_text;
    GArray *labels; /* Label: those parsed lately. */
    /* Tools write either the line of the `def` or the line being run, so a function is known by its
     * name and file, and its first line is the lowest seen. */
    GArray *first_lines;
    Index label_index;
    Stack *stack;
    bool ignore_lines;
    bool has_odd_bytes; /* The input's present block has a zero or a carriage return. */
    int decimals;       /* All counts are scaled by ten to this power, so that fractions keep their shares. */
    int64_t total, line_number;
} Reader;

static void reader_clear(Reader *reader) {
    profile_free(reader->profile);
    g_free(reader->stack);
    g_string_chunk_free(reader->label_text);
    g_array_unref(reader->labels);
    g_array_unref(reader->first_lines);
    index_clear(&reader->label_index);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reader, reader_clear)

static const char *trim_end(const char *text, const char *end) {
    while (end > text && g_ascii_isspace(end[-1]))
        end--;
    return end;
}

static Frame parse_frame(Reader *reader, const Label *label) {
    const char *start = label->text, *end = trim_end(start, start + label->length);
    while (start < end && g_ascii_isspace(*start))
        start++;
    char text[MAX_LABEL_BYTES + 1];
    *(char *)mempcpy(text, start, end - start) = '\0';
    Function key = parse_frame_label(text, end - start);
    uint32_t line = key.first_line;
    /* Only its line tells one lambda or comprehension from the next. */
    bool anonymous = text_ends_with(key.name, strlen(key.name), ">") && !g_str_equal(key.name, "<module>");
    key.first_line = anonymous ? line : 0;
    uint32_t function = profile_add_function(reader->profile, &key);
    uint32_t *first_line = number_at(reader->first_lines, function);
    if (line && (!*first_line || line < *first_line))
        *first_line = line;
    return (Frame){function, reader->ignore_lines ? 0 : line};
}

static bool same_label(const void *element, const void *key, G_GNUC_UNUSED size_t size) {
    const Label *one = element, *other = key;
    return one->length == other->length && memcmp(one->text, other->text, one->length) == 0;
}

static bool find_frame(Reader *reader, Label *label, Frame *frame, GError **error) {
    uint32_t hash = (uint32_t)XXH3_64bits(label->text, label->length);
    IndexSlot *slot =
        index_search(&reader->label_index, reader->labels, sizeof *label, hash, same_label, label);
    if (slot->position_plus_one) {
        *frame = g_array_index(reader->labels, Label, slot->position_plus_one - 1).frame;
        return true;
    }
    if (label->length > MAX_LABEL_BYTES)
        return fail(error, ERROR_LIMIT, "a frame is longer than the limit of %d bytes", MAX_LABEL_BYTES);
    if (reader->profile->functions->len >= MAX_ENTRIES)
        return fail(error, ERROR_LIMIT, "it has more than the limit of %d functions", MAX_ENTRIES);
    if (reader->has_odd_bytes &&
        (memchr(label->text, '\0', label->length) || memchr(label->text, '\r', label->length)))
        return fail(error, ERROR_FAILED, "a frame holds a zero byte or a carriage return");
    guint known = reader->profile->functions->len;
    *frame = label->frame = parse_frame(reader, label);
    if (frame->function < known) { /* Many functions come only once, and would crowd the cache. */
        label->text = g_string_chunk_insert_len(reader->label_text, label->text, label->length);
        index_fill(&reader->label_index, slot, reader->labels, hash);
        g_array_append_val(reader->labels, *label);
    }
    return true;
}

static void forget_labels(Reader *reader) {
    g_array_set_size(reader->labels, 0);
    g_string_chunk_clear(reader->label_text);
    index_clear(&reader->label_index);
}

/* How many of the last stack's frames this one begins with: in a sorted file, most of them. */
static uint32_t shared_depth(const Stack *last, const char *text, size_t length) {
    uint32_t depth = 0;
    for (uint32_t start = 0; depth + 1 < last->depth; start = last->ends[depth++])
        if (last->ends[depth] > length ||
            memcmp(text + start, last->text + start, last->ends[depth] - start) != 0)
            break;
    return depth;
}

static bool read_stack(Reader *reader, const char *text, const char *end, uint32_t *leaf, GError **error) {
    if (reader->labels->len > MAX_CACHED_LABELS) /* Most of so many never come again. */
        forget_labels(reader);
    Stack *stack = reader->stack;
    uint32_t shared = shared_depth(stack, text, end - text), depth = shared;
    stack->text = text;
    for (text += shared ? stack->ends[shared - 1] : 0; text < end;) {
        if (depth == MAX_DEPTH)
            return fail(error, ERROR_LIMIT, "the stack is deeper than the limit of %d frames", MAX_DEPTH);
        const char *separator = memchr(text, ';', end - text);
        Label label = {.text = text, .length = (separator ? separator : end) - text};
        text += label.length + 1;
        if (label.length == 0)
            continue;
        if (!find_frame(reader, &label, &stack->frames[depth], error))
            return false;
        stack->ends[depth++] = text - stack->text;
    }
    profile_add_nodes(reader->profile, shared ? stack->nodes[shared - 1] : ROOT_NODE, stack->frames + shared,
                      depth - shared, stack->nodes + shared);
    stack->depth = depth;
    *leaf = depth ? stack->nodes[depth - 1] : ROOT_NODE;
    return true;
}

static bool multiply_by_ten(int64_t *value, GError **error) {
    return input_add_to_total(value, *value > MAX_TOTAL / 9 ? MAX_TOTAL : *value * 9, error);
}

static bool add_decimal(Reader *reader, GError **error) {
    if (!multiply_by_ten(&reader->total, error))
        return false;
    for (guint i = 0; i < reader->profile->samples->len; i++)
        g_array_index(reader->profile->samples, ProfileSample, i).count *= 10;
    reader->decimals++;
    reader->profile->unsampled = true;
    return true;
}

static const char *skip_digits(const char *text, const char *end) {
    while (text < end && g_ascii_isdigit(*text))
        text++;
    return text;
}

static bool read_count(Reader *reader, const char *text, const char *end, int64_t *count, GError **error) {
    const char *point = skip_digits(text, end);
    if (point == end && point > text && end - text <= SAFE_DIGITS && !reader->decimals) {
        for (*count = 0; text < end; text++)
            *count = *count * 10 + (*text - '0');
        return true;
    }
    const char *fraction = point < end && *point == '.' ? point + 1 : point;
    if (point == text || skip_digits(fraction, end) != end)
        return fail(error, ERROR_FAILED, "it must end in a space and a count, not in '%.*s'",
                    (int)MIN(end - text, 40), text);
    end = MIN(end, fraction + MAX_DECIMALS);
    while (end > fraction && end[-1] == '0')
        end--;
    while (reader->decimals < end - fraction)
        if (!add_decimal(reader, error))
            return false;
    *count = 0;
    for (ptrdiff_t i = text - point; i < reader->decimals; i++) {
        int digit = i < 0 ? point[i] - '0' : i < end - fraction ? fraction[i] - '0' : 0;
        if (!multiply_by_ten(count, error) || !input_add_to_total(count, digit, error))
            return false;
    }
    return true;
}

static bool starts_with(const char *text, const char *end, const char *prefix) {
    return (size_t)(end - text) >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static bool read_line(Reader *reader, const char *text, const char *end, GError **error) {
    if (starts_with(text, end, UTF8_MARK)) /* On any line, because files get concatenated. */
        text += strlen(UTF8_MARK);
    end = trim_end(text, end);
    if (starts_with(text, end, "# austin:")) /* Its counts are microseconds. */
        reader->profile->unsampled = true;
    if (text == end || (*text == '#' && (text + 1 == end || g_ascii_isspace(text[1]))))
        return true;
    const char *count = end;
    while (count > text && !g_ascii_isspace(count[-1]))
        count--;
    ProfileSample sample = {0};
    if (!read_count(reader, count, end, &sample.count, error))
        return false;
    if (count == text) /* py-spy writes an empty stack as a space and a count. */
        return fail(error, ERROR_FAILED, "it has a count but no stack");
    return read_stack(reader, text, trim_end(text, count), &sample.node, error) &&
           input_add_sample(reader->profile, &sample, &reader->total, error);
}

/* Reads and removes the whole lines that the input holds. */
static bool read_lines(Reader *reader, Input *input, char newline, GError **error) {
    const char *start = (const char *)input->bytes->data, *text = start, *end = start + input->bytes->len;
    reader->has_odd_bytes = memchr(text, '\0', end - text) || memchr(text, '\r', end - text);
    while (text < end) {
        const char *found = memchr(text, newline, end - text), *line_end = found ? found : end;
        bool too_long = line_end - text > MAX_LINE_BYTES;
        if (!found && !input->ended && !too_long)
            break;
        reader->line_number++;
        if (too_long
                ? !fail(error, ERROR_LIMIT, "it is longer than the limit of %d MiB", MAX_LINE_BYTES >> 20)
                : !read_line(reader, text, line_end, error)) {
            g_prefix_error(error, "line %" G_GINT64_FORMAT ": ", reader->line_number);
            return false;
        }
        text = found ? found + 1 : end;
    }
    reader->stack->depth = 0;
    g_byte_array_remove_range(input->bytes, 0, text - start);
    return true;
}

Profile *folded_read(Input *input, bool ignore_lines, GError **error) {
    g_auto(Reader) reader = {
        .profile = profile_new(MODE_CPU),
        .ignore_lines = ignore_lines,
        .stack = g_new0(Stack, 1),
        .label_text = g_string_chunk_new(MAX_LABEL_BYTES),
        .labels = g_array_new(FALSE, FALSE, sizeof(Label)),
        .first_lines = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
    };
    reader.profile->has_values = false;
    const GByteArray *head = input->bytes;
    bool only_returns =
        head->len && !memchr(head->data, '\n', head->len) && memchr(head->data, '\r', head->len - 1);
    for (;;) {
        if (!read_lines(&reader, input, only_returns ? '\r' : '\n', error))
            return NULL;
        if (input->ended)
            break;
        if (!input_read_more(input, error))
            return NULL;
    }
    profile_set_first_lines(reader.profile, (const uint32_t *)reader.first_lines->data);
    return g_steal_pointer(&reader.profile);
}
