/* Reads and checks requests. */
#include "daemon/server/request.h"

#define DEFAULT_POINTS 300
#define MAX_POINTS 10000
#define MAX_NUMBER ((int64_t)1 << 53)
#define MAX_READER_BYTES 256

static const char *const REQUEST_NAMES[REQUEST_KIND_COUNT] = {
    "status", "processes",    "profile", "timeline", "counters",
    "window", "close_window", "record",  "stop",     "dump",
};

/* The first error sticks. Each field is removed as it is read, so that unknown ones are left over. */
typedef struct {
    json_t *object;
    GError *error;
} Fields;

static json_t *take(Fields *fields, const char *name) {
    json_t *value = json_incref(json_object_get(fields->object, name));
    json_object_del(fields->object, name);
    return json_is_null(value) ? NULL : value;
}

static void reject(Fields *fields, const char *name, const char *expected) {
    if (!fields->error)
        (void)fail(&fields->error, ERROR_USAGE, "'%s' must be %s", name, expected);
}

static int64_t take_number(Fields *fields, const char *name, int64_t max) {
    g_autoptr(json_t) value = take(fields, name);
    double number = json_number_value(value);
    if (!value ||
        (json_is_number(value) && number >= 0 && number <= (double)max && number == (double)(int64_t)number))
        return (int64_t)number;
    g_autofree char *expected = g_strdup_printf("a whole number from 0 to %" PRId64, max);
    reject(fields, name, expected);
    return 0;
}

static bool take_flag(Fields *fields, const char *name) {
    g_autoptr(json_t) value = take(fields, name);
    if (value && !json_is_boolean(value))
        reject(fields, name, "true or false");
    return json_is_true(value);
}

static char *take_text(Fields *fields, const char *name) {
    g_autoptr(json_t) value = take(fields, name);
    if (value && !json_string_length(value))
        reject(fields, name, "text, and not empty");
    return g_strdup(json_string_value(value));
}

static void take_fields(Fields *fields, Request *request) {
    Criteria *criteria = &request->criteria;
    criteria->pid = (pid_t)take_number(fields, "pid", INT32_MAX);
    criteria->children = take_flag(fields, "children");
    criteria->service = take_text(fields, "service");
    criteria->unit = take_text(fields, "unit");
    criteria->container = take_text(fields, "container");
    criteria->since_us = take_number(fields, "since_us", MAX_NUMBER);
    criteria->until_us = take_number(fields, "until_us", MAX_NUMBER);
    criteria->cursor = take_number(fields, "after", MAX_NUMBER);
    request->packed = take_flag(fields, "packed");
    request->by_thread = take_flag(fields, "by_thread");
    request->descendants = take_flag(fields, "descendants");
    request->frequency_hz = take_number(fields, "frequency_hz", INT32_MAX);
    request->points = take_number(fields, "points", MAX_POINTS);
    request->points = request->points ? request->points : DEFAULT_POINTS;
    request->reader = take_text(fields, "reader");
    if (request->reader && strlen(request->reader) > MAX_READER_BYTES)
        reject(fields, "reader", "at most " G_STRINGIFY(MAX_READER_BYTES) " bytes");
    g_autofree char *mode = take_text(fields, "mode");
    request->mode = mode ? name_index(MODE_NAMES, MODE_COUNT, mode) : MODE_CPU;
    if (request->mode == MODE_COUNT)
        reject(fields, "mode", "cpu, wall or memory");
}

static bool check_selector(const Request *request, bool all, GError **error) {
    const Criteria *criteria = &request->criteria;
    int count = all + !!criteria->pid + !!criteria->service + !!criteria->unit + !!criteria->container;
    if ((request->kind == REQUEST_PROFILE || request->kind == REQUEST_TIMELINE) && count != 1)
        return fail(error, ERROR_USAGE,
                    "give exactly one of 'pid', 'service', 'unit', 'container' and 'all'");
    if ((request->kind == REQUEST_PROCESSES || request->kind == REQUEST_WINDOW) && count > all)
        return fail(error, ERROR_USAGE, "this request takes no 'pid', 'service', 'unit' or 'container'");
    if (!criteria->pid && (request->kind == REQUEST_DUMP || criteria->children))
        return fail(error, ERROR_USAGE, "this request needs a 'pid'");
    return !criteria->until_us || criteria->since_us < criteria->until_us ||
           fail(error, ERROR_USAGE, "'since_us' must be before 'until_us'");
}

bool request_parse(Request *request, const char *line, size_t length, GError **error) {
    *request = (Request){0};
    json_error_t problem;
    g_autoptr(json_t) object = json_loadb(line, length, JSON_REJECT_DUPLICATES, &problem);
    if (!json_is_object(object))
        return fail(error, ERROR_USAGE, "the request is not a JSON object%s%s", object ? "" : ": ",
                    object ? "" : problem.text);
    Fields fields = {.object = object};
    g_autoptr(json_t) version = take(&fields, "version");
    if (json_number_value(version) != PROTOCOL_VERSION)
        return fail(error, ERROR_USAGE,
                    "this daemon (Smolder " SMOLDER_VERSION ") needs \"version\": %d in each request",
                    PROTOCOL_VERSION);
    g_autoptr(json_t) kind = take(&fields, "request");
    request->kind = name_index(REQUEST_NAMES, REQUEST_KIND_COUNT, json_string_value(kind));
    if (request->kind == REQUEST_KIND_COUNT)
        return fail(error, ERROR_USAGE, "there is no request '%s'",
                    json_is_string(kind) ? json_string_value(kind) : "");

    take_fields(&fields, request);
    bool all = take_flag(&fields, "all"), merge = take_flag(&fields, "merge");
    if (request->kind == REQUEST_WINDOW)
        request->criteria.paging = merge ? LATER_WINDOWS : NEXT_WINDOW;
    if (fields.error) {
        g_propagate_error(error, fields.error);
        return false;
    }
    if (json_object_size(object))
        return fail(error, ERROR_USAGE, "there is no field '%s'",
                    json_object_iter_key(json_object_iter(object)));
    return check_selector(request, all, error);
}

void request_clear(Request *request) {
    criteria_clear(&request->criteria);
    g_clear_pointer(&request->reader, g_free);
}
