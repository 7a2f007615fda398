/* The table of formats, and the choice of one for a file. */
#include "client/formats/formats.h"

#include "client/choice.h"
#include "client/flame/flame.h"
#include "client/formats/folded.h"
#include "client/formats/pprof.h"
#include "client/formats/pstats.h"
#include "client/formats/speedscope.h"
#include "client/output.h"
#include "include/cleanup.h"

#include <sys/stat.h>

static const Format FORMATS[] = {
    {"folded", {".folded", ".collapsed", ".txt"}, false, folded_write},
    {"pprof", {".pb.gz", ".pprof"}, true, pprof_write},
    {"speedscope", {".speedscope.json", ".json"}, false, speedscope_write},
    {"pstats", {".pstats", ".prof"}, true, pstats_write},
    {"html", {".html", ".htm"}, false, flame_write_html},
    {"svg", {".svg"}, false, flame_write_svg},
};

#define SNIFFED_BYTES 256

static const Format *format_named(const char *name, GError **error) {
    const char *names[G_N_ELEMENTS(FORMATS)];
    for (size_t i = 0; i < G_N_ELEMENTS(FORMATS); i++)
        names[i] = FORMATS[i].name;
    int position = parse_choice("format", name, names, G_N_ELEMENTS(names), error);
    return position < 0 ? NULL : &FORMATS[position];
}

const Format *format_choose(const char *name, const char *path, const char *fallback, GError **error) {
    if (name || !path || g_str_equal(path, "-"))
        return format_named(name ? name : fallback, error);
    g_autofree char *lower = g_ascii_strdown(path, -1);
    g_autoptr(GString) known = g_string_new(NULL);
    for (const Format *format = FORMATS; format < FORMATS + G_N_ELEMENTS(FORMATS); format++) {
        for (const char *const *extension = format->extensions; *extension; extension++)
            if (g_str_has_suffix(lower, *extension))
                return format;
        g_string_append_printf(known, " %s", format->extensions[0]);
    }
    struct stat file;
    if (g_str_equal(path, "/dev/stdout") || (stat(path, &file) == 0 && !S_ISREG(file.st_mode)))
        return format_named(fallback, error);
    g_set_error(error, SMOLDER_ERROR, ERROR_USAGE, "cannot tell the format of %s: end its name in one of%s",
                path, known->str);
    return NULL;
}

bool format_save(const Format *format, const Profile *profile, const View *view, const char *path,
                 GError **error) {
    g_autoptr(Output) output = output_open(path, error);
    if (!output)
        return false;
    if (format->binary && isatty(fileno(output->stream)))
        return fail(error, ERROR_USAGE, "%s is binary: name a file with -o, or use a pipe", format->name);
    return format->write(output->stream, profile, view, error) && output_commit(output, error);
}

/* pprof has no magic number, but its field tags and small numbers are bytes that text does not hold. */
static bool is_binary(const GByteArray *bytes) {
    for (guint i = 0; i < MIN(bytes->len, SNIFFED_BYTES); i++)
        if (bytes->data[i] <= '\b')
            return true;
    return false;
}

/* How the files begin that Smolder writes and cannot read. */
static bool is_for_viewing(const GByteArray *bytes) {
    static const char *const STARTS[] = {"<!doctype ", "<?xml ", "{\""};
    for (size_t i = 0; i < G_N_ELEMENTS(STARTS); i++)
        if (bytes->len >= strlen(STARTS[i]) &&
            g_ascii_strncasecmp((const char *)bytes->data, STARTS[i], strlen(STARTS[i])) == 0)
            return true;
    return false;
}

static Profile *read_any(FILE *stream, bool ignore_lines, GError **error) {
    g_auto(Input) input = {0};
    if (!input_open(&input, stream, error))
        return NULL;
    if (input.bytes->len == 0) {
        (void)fail(error, ERROR_FAILED, "it is empty");
        return NULL;
    }
    if (is_for_viewing(input.bytes)) {
        (void)fail(error, ERROR_FAILED,
                   "HTML, SVG and JSON are for a browser: to read a profile again, save it as .pb.gz");
        return NULL;
    }
    return is_binary(input.bytes) ? pprof_read(&input, error) : folded_read(&input, ignore_lines, error);
}

Profile *format_read(FILE *stream, const char *name, bool ignore_lines, GError **error) {
    struct stat file = {.st_uid = geteuid(), .st_gid = getegid()};
    (void)fstat(fileno(stream), &file); /* A stream in memory is our own. */
    Profile *profile = input_check_size(file.st_size, error) ? read_any(stream, ignore_lines, error) : NULL;
    if (!profile) {
        g_prefix_error(error, "cannot read %s: ", name);
        return NULL;
    }
    profile->file_uid = file.st_uid;
    profile->file_gid = file.st_gid;
    if (!*profile->title)
        profile->title = profile_add_string(profile, name);
    return profile;
}

Profile *format_load(const char *path, bool ignore_lines, GError **error) {
    if (g_str_equal(path, "-"))
        return format_read(stdin, "standard input", ignore_lines, error);
    g_autoptr(FILE) stream = fopen(path, "re");
    if (!stream) {
        (void)fail_errno(error, "cannot read %s", path);
        return NULL;
    }
    return format_read(stream, path, ignore_lines, error);
}
