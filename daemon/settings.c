/* Reads the daemon's flags and its configuration file, through one table of settings. */
#include "daemon/settings.h"

#include "include/cleanup.h"
#include "include/errors.h"
#include "include/protocol.h"

#include <string.h>

#define MIB ((int64_t)1 << 20)
#define DEFAULT_STATE_DIR "/var/lib/smolder"

typedef struct {
    const char *names; /* Separated by |, in any letter case. */
    int64_t factor;
} Unit;

typedef struct {
    const Unit *units; /* Ends with an empty one. */
    int64_t least, most;
    const char *expected;
} Quantity;

static const Quantity FREQUENCY = {
    (const Unit[]){{"|hz", 1}, {"khz", 1000}, {0}},
    1,
    MAX_FREQUENCY_HZ,
    "a whole number of samples a second, from 1 to " G_STRINGIFY(MAX_FREQUENCY_HZ),
};

static const Quantity RETENTION = {
    (const Unit[]){{"s|sec|seconds?", G_TIME_SPAN_SECOND},
                   {"(?-i)m|(?i)min|minutes?", G_TIME_SPAN_MINUTE}, /* To systemd, M is a month. */
                   {"h|hours?", G_TIME_SPAN_HOUR},
                   {"d|days?", G_TIME_SPAN_DAY},
                   {"w|weeks?", 7 * G_TIME_SPAN_DAY},
                   {0}},
    G_TIME_SPAN_SECOND,
    3650 * G_TIME_SPAN_DAY,
    "a time from 1s to 3650d, such as 36h, 7d or 4w",
};

static const Quantity STORE_SIZE = {
    (const Unit[]){{"|b", 1},
                   {"k|kib", 1 << 10},
                   {"m|mib", MIB},
                   {"g|gib", MIB << 10},
                   {"t|tib", MIB << 20},
                   {"kb", 1000},
                   {"mb", 1000000},
                   {"gb", 1000000000},
                   {"tb", 1000000000000},
                   {0}},
    MIB,
    MIB << 20,
    "a size from 1MiB to 1TiB, such as 500MiB or 2GiB",
};

static bool parse_quantity(const Quantity *quantity, const char *text, int64_t *result, GError **error) {
    for (const Unit *unit = quantity->units; unit->names; unit++) {
        /* Three decimals are refused: to many, 1.000 is a thousand. */
        g_autofree char *pattern = g_strdup_printf("^\\d+(\\.\\d\\d?)?\\s*(%s)$", unit->names);
        if (!g_regex_match_simple(pattern, text, G_REGEX_CASELESS | G_REGEX_RAW, 0))
            continue;
        double value = g_ascii_strtod(text, NULL) * (double)unit->factor;
        if (value < quantity->least || value > quantity->most ||
            (unit->factor == 1 && value != (int64_t)value))
            break;
        *result = (int64_t)value;
        return true;
    }
    return fail(error, ERROR_FAILED, "'%s' is not %s", text, quantity->expected);
}

static bool set_frequency(void *field, const char *text, GError **error) {
    int64_t hertz = 0;
    if (!parse_quantity(&FREQUENCY, text, &hertz, error))
        return false;
    *(unsigned *)field = hertz;
    return true;
}

static bool set_retention(void *field, const char *text, GError **error) {
    return parse_quantity(&RETENTION, text, field, error);
}

static bool set_store_size(void *field, const char *text, GError **error) {
    return parse_quantity(&STORE_SIZE, text, field, error);
}

static bool set_path(void *field, const char *text, G_GNUC_UNUSED GError **error) {
    g_free(*(char **)field);
    *(char **)field = g_strdup(text);
    return true;
}

/* Every sampled process is held against each entry of a list. */
#define MAX_LIST_ENTRIES 1024

static bool add_to_list(void *field, const char *text, GError **error) {
    char ***list = field;
    size_t length = *list ? g_strv_length(*list) : 0;
    if (length == MAX_LIST_ENTRIES)
        return fail(error, ERROR_LIMIT, "there are more than %d values", MAX_LIST_ENTRIES);
    *list = g_renew(char *, *list, length + 2);
    (*list)[length] = g_strdup(text);
    (*list)[length + 1] = NULL;
    return true;
}

static bool add_patterns(void *field, const char *text, GError **error) {
    g_auto(GStrv) patterns = g_strsplit_set(text, ", \t\"'", -1);
    for (char **pattern = patterns; *pattern; pattern++)
        if (**pattern && !add_to_list(field, *pattern, error))
            return false;
    return true;
}

typedef struct {
    const char *name, *placeholder, *help;
    size_t offset;
    bool (*set)(void *field, const char *text, GError **error);
} Setting;

static const Setting SETTINGS[] = {
    {"socket", "PATH", "Listen here (default: " DEFAULT_SOCKET_PATH ")", offsetof(Settings, socket_path),
     set_path},
    {"state-dir", "DIR", "Keep history here (default: " DEFAULT_STATE_DIR ")", offsetof(Settings, state_dir),
     set_path},
    {"frequency", "HZ", "Samples a second on each CPU (default: " G_STRINGIFY(DEFAULT_FREQUENCY_HZ) ")",
     offsetof(Settings, frequency_hz), set_frequency},
    {"retention", "TIME", "Forget history older than this (default: 7d)", offsetof(Settings, retention_us),
     set_retention},
    {"max-store-size", "SIZE", "Forget the oldest history past this size (default: 1GiB)",
     offsetof(Settings, max_store_bytes), set_store_size},
    {"cgroup", "DIR", "See only this cgroup v2 directory and those below it; repeatable",
     offsetof(Settings, cgroups), add_to_list},
    {"include", "GLOB", "See only processes whose service, unit or script matches; repeatable",
     offsetof(Settings, include), add_patterns},
    {"exclude", "GLOB", "Leave out processes whose service, unit or script matches; repeatable",
     offsetof(Settings, exclude), add_patterns},
};
#define SETTING_COUNT G_N_ELEMENTS(SETTINGS)

static bool apply(Settings *settings, const Setting *setting, const char *text, GError **error) {
    bool applied = *text ? setting->set(G_STRUCT_MEMBER_P(settings, setting->offset), text, error)
                         : fail(error, ERROR_FAILED, "the value is missing");
    if (!applied)
        g_prefix_error(error, "%s: ", setting->name);
    return applied;
}

Settings *settings_new(void) {
    Settings defaults = {
        .socket_path = g_strdup(DEFAULT_SOCKET_PATH),
        .state_dir = g_strdup(DEFAULT_STATE_DIR),
        .frequency_hz = DEFAULT_FREQUENCY_HZ,
        .retention_us = 7 * G_TIME_SPAN_DAY,
        .max_store_bytes = 1024 * MIB,
    };
    return g_memdup2(&defaults, sizeof defaults);
}

void settings_free(Settings *settings) {
    g_free(settings->socket_path);
    g_free(settings->state_dir);
    g_strfreev(settings->cgroups);
    g_strfreev(settings->include);
    g_strfreev(settings->exclude);
    g_free(settings);
}

static void strip_comment(char *line) {
    for (char *mark = line; (mark = strpbrk(mark, "#;")); mark++)
        if (mark == line || g_ascii_isspace(mark[-1])) {
            *mark = '\0';
            break;
        }
}

static char *unquote(char *value) {
    size_t length = strlen(value);
    if (length < 2 || !strchr("\"'", value[0]) || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static bool apply_line(Settings *settings, char *line, GError **error) {
    strip_comment(line);
    if (!*g_strstrip(line))
        return true;
    char *value = line, *name = strsep(&value, "=");
    if (!value)
        return fail(error, ERROR_FAILED, "expected NAME = VALUE, found '%s'", line);
    g_strdelimit(g_strchomp(name), "_", '-');
    for (const Setting *setting = SETTINGS; setting < SETTINGS + SETTING_COUNT; setting++)
        if (g_ascii_strcasecmp(name, setting->name) == 0)
            return apply(settings, setting, unquote(g_strstrip(value)), error);
    return fail(error, ERROR_FAILED, "there is no setting '%s'; `smolderd --help` lists them", name);
}

/* GKeyFile would not do: it keeps no line numbers, and only the last of a repeated name. */
bool settings_apply_text(Settings *settings, const char *text, size_t length, const char *path,
                         GError **error) {
    if (memchr(text, '\0', length))
        return fail(error, ERROR_FAILED, "%s is not plain text: save it as UTF-8", path);
    /* A byte order mark, and the no-break spaces of text pasted from a page, count as spaces. */
    g_autoptr(GRegex) spaces = g_regex_new("\ufeff|\u00a0", G_REGEX_RAW, 0, NULL);
    g_autofree char *copy = g_regex_replace_literal(spaces, text, length, 0, " ", 0, NULL);
    char *line = copy;
    for (unsigned number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
        *end = '\0';
        if (!apply_line(settings, line, error)) {
            g_prefix_error(error, "%s:%u: ", path, number);
            return false;
        }
        line = next;
    }
    return true;
}

static bool apply_file(Settings *settings, const char *path, GError **error) {
    g_autoptr(FILE) file = fopen(path, "re");
    g_autofree char *text = g_malloc(MAX_CONFIG_BYTES + 1);
    size_t length = file ? fread(text, 1, MAX_CONFIG_BYTES + 1, file) : 0;
    if (!file || ferror(file))
        return fail_errno(error, "cannot read %s", path);
    if (length > MAX_CONFIG_BYTES)
        return fail(error, ERROR_LIMIT, "%s is larger than 1 MiB", path);
    return settings_apply_text(settings, text, length, path, error);
}

/* The flags that wait for the file to be read. */
typedef struct {
    char *config_path;
    char **values[SETTING_COUNT];
    gboolean in_memory;
} Flags;

static void flags_clear(Flags *flags) {
    g_free(flags->config_path);
    for (size_t index = 0; index < SETTING_COUNT; index++)
        g_strfreev(flags->values[index]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Flags, flags_clear)

static bool parse_flags(Settings *settings, Flags *flags, char **command_line, GError **error) {
    GOptionEntry shared[SETTING_COUNT + 1] = {0};
    for (size_t index = 0; index < SETTING_COUNT; index++)
        shared[index] = (GOptionEntry){.long_name = SETTINGS[index].name,
                                       .arg = G_OPTION_ARG_FILENAME_ARRAY,
                                       .arg_data = &flags->values[index],
                                       .description = SETTINGS[index].help,
                                       .arg_description = SETTINGS[index].placeholder};
    const GOptionEntry flags_alone[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &flags->config_path,
         "Read the settings above from this file, and again on SIGHUP", "FILE"},
        {"check", 0, 0, G_OPTION_ARG_NONE, &settings->check_only, "Print the settings and exit", NULL},
        {"in-memory", 0, 0, G_OPTION_ARG_NONE, &flags->in_memory, "Keep history in memory alone", NULL},
        {"descendants-of", 0, 0, G_OPTION_ARG_INT, &settings->descendants_of,
         "See only this process and its descendants", "PID"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &settings->show_version, "Print the version and exit", NULL},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_summary(context, "Sample every Python process on this host, and keep the history");
    g_option_context_add_main_entries(context, shared, NULL);
    g_option_context_add_main_entries(context, flags_alone, NULL);

    g_auto(GStrv) arguments = g_strdupv(command_line);
    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse_strv(context, &arguments, &cause))
        return fail(error, ERROR_USAGE, "%s", cause->message);
    if (arguments[1])
        return fail(error, ERROR_USAGE, "unexpected argument '%s'", arguments[1]);
    return settings->descendants_of >= 0 || fail(error, ERROR_USAGE, "--descendants-of needs a PID");
}

static bool apply_flags(Settings *settings, const Flags *flags, GError **error) {
    for (size_t index = 0; index < SETTING_COUNT; index++) {
        const Setting *setting = &SETTINGS[index];
        char **values = flags->values[index];
        if (values && (setting->set == add_to_list || setting->set == add_patterns))
            g_clear_pointer(&G_STRUCT_MEMBER(char **, settings, setting->offset), g_strfreev);
        g_autoptr(GError) cause = NULL;
        for (; values && *values; values++)
            if (!apply(settings, setting, *values, &cause))
                return fail(error, ERROR_USAGE, "--%s", cause->message);
    }
    if (flags->in_memory)
        g_clear_pointer(&settings->state_dir, g_free);
    return true;
}

Settings *settings_load(char **command_line, GError **error) {
    g_autoptr(Settings) settings = settings_new();
    g_auto(Flags) flags = {0};
    bool loaded = parse_flags(settings, &flags, command_line, error) &&
                  (!flags.config_path || apply_file(settings, flags.config_path, error)) &&
                  apply_flags(settings, &flags, error);
    return loaded ? g_steal_pointer(&settings) : NULL;
}

static void describe_list(GString *text, const char *name, char **values) {
    for (; values && *values; values++)
        g_string_append_printf(text, "%s = %s\n", name, *values);
}

char *settings_describe(const Settings *settings) {
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "socket = %s\n", settings->socket_path);
    if (settings->state_dir)
        g_string_append_printf(text, "state-dir = %s\n", settings->state_dir);
    g_string_append_printf(text, "frequency = %u\n", settings->frequency_hz);
    g_string_append_printf(text, "retention = %" G_GINT64_FORMAT "s\n",
                           settings->retention_us / G_TIME_SPAN_SECOND);
    g_string_append_printf(text, "max-store-size = %" G_GINT64_FORMAT "\n", settings->max_store_bytes);
    describe_list(text, "cgroup", settings->cgroups);
    describe_list(text, "include", settings->include);
    describe_list(text, "exclude", settings->exclude);
    return g_string_free(text, FALSE);
}
