/* The daemon's flags and configuration file. */
#include "daemon/settings.h"
#include "include/cleanup.h"
#include "include/errors.h"

#include <string.h>

static void assert_reads_as(const char *text, const char *line) {
    g_autoptr(Settings) settings = settings_new();
    g_autoptr(GError) error = NULL;
    settings_apply_text(settings, text, strlen(text), "file", &error);
    g_autofree char *result = error ? g_strdup(error->message) : settings_describe(settings);
    if (!strstr(result, line))
        g_error("'%s' gave '%s', which lacks '%s'", text, result, line);
}

static void test_spellings(void) {
    const char *cases[][2] = {
        {"", "frequency = 99\nretention = 604800s\nmax-store-size = 1073741824\n"},
        {"\ufeff# Rate\r\n\r\n\tFrequency\t=\t49 Hz  # Half\r\n", "frequency = 49\n"},
        {"retention=1.5 days\rfrequency=1kHz", "frequency = 1000\nretention = 129600s\n"},
        {"retention =\u00a090m", "retention = 5400s\n"},
        {"MAX_STORE_SIZE = '2 GiB'", "max-store-size = 2147483648\n"},
        {"max-store-size = 500MB", "max-store-size = 500000000\n"},
        {"state-dir = \"/a b#c\"", "state-dir = /a b#c\n"},
        {"cgroup = /a\\x2db\ncgroup = /c", "cgroup = /a\\x2db\ncgroup = /c\n"},
        {"include = \"a*\", \"b\"\ninclude = c d", "include = a*\ninclude = b\ninclude = c\ninclude = d\n"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++)
        assert_reads_as(cases[index][0], cases[index][1]);
}

static void test_errors_name_the_line(void) {
    const char *cases[][2] = {
        {"\r\n# Rate\r\nfrequency = fast", "file:3: frequency: 'fast' is not"},
        {"frequency = 0", "file:1: frequency: '0' is not"},
        {"frequency = 10001", "from 1 to 10000"},
        {"frequency = 1.000", "'1.000' is not"},
        {"frequency = 99.5", "'99.5' is not"},
        {"retention = 7", "such as 36h"},
        {"retention = 3M", "such as 36h"},
        {"max-store-size = 99999999999999999999999G", "from 1MiB to 1TiB"},
        {"\nrate = 99", "file:2: there is no setting 'rate'"},
        {"frequency 99", "file:1: expected NAME = VALUE"},
        {"exclude =", "file:1: exclude: the value is missing"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++)
        assert_reads_as(cases[index][0], cases[index][1]);
}

static void test_limits(void) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (int count = 0; count < 1025; count++)
        g_string_append(text, "exclude = x\n");
    assert_reads_as(text->str, "file:1025: exclude: there are more than 1024 values");

    g_autoptr(GError) error = NULL;
    g_assert_null(settings_load((char *[]){"smolderd", "--config", "/dev/zero", NULL}, &error));
    g_assert_error(error, SMOLDER_ERROR, ERROR_LIMIT);
}

static void test_flags_win(void) {
    g_autofree char *path = NULL;
    g_auto(Descriptor) file = g_file_open_tmp(NULL, &path, NULL);
    dprintf(file, "frequency = 10\nretention = 1h\ninclude = a\nexclude = b\n");
    char *command_line[] = {"smolderd",    "--frequency=20", "--config", path,
                            "--include=c", "--in-memory",    NULL};
    g_autoptr(Settings) settings = settings_load(command_line, NULL);
    unlink(path);
    g_assert_cmpuint(settings->frequency_hz, ==, 20);
    g_assert_cmpint(settings->retention_us, ==, G_TIME_SPAN_HOUR);
    g_assert_cmpstrv(settings->include, ((const char *[]){"c", NULL}));
    g_assert_cmpstrv(settings->exclude, ((const char *[]){"b", NULL}));
    g_assert_null(settings->state_dir);
}

static void test_wrong_flags(void) {
    char *flags[] = {"--frequency=-1", "--nonsense", "stray", "--descendants-of=-3", "--socket="};
    for (size_t index = 0; index < G_N_ELEMENTS(flags); index++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(settings_load((char *[]){"smolderd", flags[index], NULL}, &error));
        g_assert_error(error, SMOLDER_ERROR, ERROR_USAGE);
    }
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/settings/spellings", test_spellings);
    g_test_add_func("/settings/errors-name-the-line", test_errors_name_the_line);
    g_test_add_func("/settings/limits", test_limits);
    g_test_add_func("/settings/flags-win", test_flags_win);
    g_test_add_func("/settings/wrong-flags", test_wrong_flags);
    return g_test_run();
}
