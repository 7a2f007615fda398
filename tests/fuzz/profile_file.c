/* Fuzzes the readers of folded text and pprof, and the views and writers with whatever those accept. */
#include "client/flame/flame.h"
#include "client/formats/folded.h"
#include "client/formats/pprof.h"
#include "client/formats/pstats.h"
#include "client/formats/speedscope.h"
#include "client/views/access.h"
#include "client/views/diff.h"
#include "client/views/lines.h"
#include "include/cleanup.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Replaces the real one, so that no input reaches a file: the path itself serves as the source. */
int open_as_user(G_GNUC_UNUSED int root, const char *path, G_GNUC_UNUSED int64_t uid,
                 G_GNUC_UNUSED int64_t gid) {
    int file = memfd_create("source", MFD_CLOEXEC);
    dprintf(file, "def f():\r\n\t%s\n\n\treturn\xff\rf()", path);
    (void)lseek(file, 0, SEEK_SET);
    return file;
}

static Profile *read_bytes(const void *data, size_t size) {
    g_autoptr(FILE) stream = fmemopen((void *)data, size, "r");
    g_autoptr(GError) error = NULL;
    Profile *profile = format_read(stream, "input", size % 3 == 0, &error);
    g_assert_true(!profile != !error);
    return profile;
}

/* One output an input: all of them would take far longer than the reading. */
static void show(const Profile *profile, size_t choices) {
    static FormatWriter *const WRITERS[] = {folded_write, speedscope_write, pstats_write, flame_write_svg};
    g_autoptr(FILE) sink = fopen("/dev/null", "we");
    Terminal terminal = {sink, (int)(choices % 97), true};
    View view = {.frames = choices & 3, .by_line = choices >> 2 & 1, .by_thread = choices >> 3 & 1};
    TopOptions options = {.view = view, .function = choices >> 4 & 1 ? "f" : NULL};
    size_t output = choices % 11;
    if (output < G_N_ELEMENTS(WRITERS)) {
        (void)WRITERS[output](sink, profile, &view, NULL);
    } else if (output == 4) {
        top_print(profile, &options, &terminal);
    } else if (output == 5) {
        diff_print(profile, profile, &options, &terminal);
    } else if (output == 6) {
        (void)lines_print(profile, &(LinesOptions){.view = view, .limit = 2}, &terminal, NULL);
    } else if (output == 7) {
        g_autoptr(json_t) report = top_json(profile, &options);
        g_assert_nonnull(report);
    } else if (output == 8) {
        (void)flame_write_comparison(sink, flame_choose_format("svg", NULL, NULL), profile, profile, &view,
                                     NULL);
    } else {
        g_autoptr(GBytes) saved = pprof_encode(profile, 0);
        profile_free(read_bytes(g_bytes_get_data(saved, NULL), g_bytes_get_size(saved)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    g_autoptr(Profile) profile = read_bytes(data, size);
    if (profile)
        show(profile, size);
    return 0;
}
