/* smolder diff: compares two files, PIDs or ranges of time. */
#include "client/views/diff.h"
#include "client/commands.h"
#include "client/flame/flame.h"
#include "client/output.h"
#include "client/target.h"
#include "client/terminal/quantity.h"

#include <stdlib.h>
#include <string.h>

/* Ranges that differ by more than one part in this many are worth a warning. */
#define RANGE_TOLERANCE 20

/* One side of the comparison. Its target borrows from the shared one, and from `text`. */
typedef struct {
    Target target;
    char *text;
    Profile *profile;
} Side;

static void side_clear(Side *side) {
    g_free(side->text);
    profile_free(side->profile);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Side, side_clear)

/* A side is a file, a PID, PID@SINCE..UNTIL, or SINCE..UNTIL of the processes that the options choose. */
static bool resolve_side(Side *side, const Target *shared, const char *argument, GError **error) {
    side->target = *shared;
    char *subject = side->text = g_strdup(argument), *dots = strstr(subject, "..");
    if (dots && !strchr(subject, '/') && !g_file_test(subject, G_FILE_TEST_EXISTS)) {
        if (shared->since || shared->until)
            return fail(error, ERROR_USAGE, "give times either in '%s' or with --since and --until",
                        argument);
        char *after_pid = subject + strspn(subject, "0123456789");
        bool has_pid = after_pid > subject && *after_pid == '@';
        side->target.since = has_pid ? after_pid + 1 : subject;
        side->target.until = dots + strlen("..");
        *dots = '\0';
        if (has_pid)
            *after_pid = '\0';
        else
            subject = NULL;
    }
    return target_resolve(&side->target, subject, error);
}

/* By what history covers, not by what was asked for: the process or the daemon may have missed part of it. */
static void warn_of_unequal_ranges(const Side *before, const Side *after) {
    if (!before->target.selector.span.since_us || !after->target.selector.span.since_us)
        return;
    int64_t before_us = profile_watched_us(before->profile), after_us = profile_watched_us(after->profile);
    if (llabs(before_us - after_us) > before_us / RANGE_TOLERANCE)
        fprintf(stderr, "smolder: the ranges cover %s and %s, so compare shares rather than times\n",
                quantity_duration(before_us * 1000).text, quantity_duration(after_us * 1000).text);
}

static bool bring_to_one_unit(Profile *before, Profile *after, GError **error) {
    if (before->mode != after->mode)
        return fail(error, ERROR_FAILED, "a %s profile cannot be compared with a %s one",
                    MODE_NAMES[before->mode], MODE_NAMES[after->mode]);
    if (before->has_values == after->has_values)
        return true;
    if (before->unsampled || after->unsampled)
        return fail(error, ERROR_FAILED,
                    "one profile has times and the other only counts: export both in one format");
    fputs("smolder: only one profile has times, so samples are compared; that is fair if both had one rate\n",
          stderr);
    before->has_values = after->has_values = false;
    return true;
}

static bool draw(const Format *format, const char *path, const Profile *before, const Profile *after,
                 const View *view, GError **error) {
    g_autoptr(Output) output = output_open(path, error);
    return output && flame_write_comparison(output->stream, format, before, after, view, error) &&
           output_commit(output, error);
}

static bool run_diff(Invocation *invocation, GError **error) {
    g_auto(Target) shared = {0};
    TopOptions options = {.limit = -1};
    g_autofree char *path = NULL;
    gboolean json = FALSE;
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &path, "Also draw the change, as .html or .svg", "FILE"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON, with every row", NULL},
        G_OPTION_ENTRY_NULL,
    };
    if (!command_parse(invocation, entries, error, top_option_group(&options), target_option_group(&shared),
                       view_option_group(&options.view), NULL))
        return false;
    char **arguments = target_arguments(invocation);
    if (g_strv_length(arguments) != 2)
        return fail(error, ERROR_USAGE,
                    "name two profiles: each a file, a PID, PID@SINCE..UNTIL or SINCE..UNTIL");
    if (g_str_equal(arguments[0], "-") && g_str_equal(arguments[1], "-"))
        return fail(error, ERROR_USAGE, "standard input can be only one of the two profiles");
    if (options.sort > SORT_TOTAL)
        return fail(error, ERROR_USAGE, "diff sorts by self or total");
    if (options.limit < 0)
        options.limit = json ? 0 : TOP_DEFAULT_ROWS;
    const Format *format = path ? flame_choose_format(NULL, path, error) : NULL;
    if (path && !format)
        return false;

    g_auto(Side) before = {0};
    g_auto(Side) after = {0};
    if (!resolve_side(&before, &shared, arguments[0], error) ||
        !resolve_side(&after, &shared, arguments[1], error) ||
        !(before.profile = target_read(&before.target, invocation->socket_path, false, error)) ||
        !(after.profile = target_read(&after.target, invocation->socket_path, false, error)) ||
        !bring_to_one_unit(before.profile, after.profile, error))
        return false;
    warn_of_unequal_ranges(&before, &after);
    if (path && !draw(format, path, before.profile, after.profile, &options.view, error))
        return false;
    if (g_strcmp0(path, "-") == 0)
        return true;
    Terminal terminal = terminal_of(stdout);
    if (json)
        print_json(diff_json(before.profile, after.profile, &options));
    else
        diff_print(before.profile, after.profile, &options, &terminal);
    return true;
}

const Command diff_command = {
    .name = "diff",
    .arguments = "BEFORE AFTER",
    .summary = "Compare two files, PIDs or ranges of time",
    .examples = "  smolder diff slow.pb.gz fixed.pb.gz -o change.html\n"
                "  smolder diff --service api 02:00..02:10 03:00..03:10\n"
                "  smolder diff 4242@2h..1h 4242@1h..now",
    .run = run_diff,
};
