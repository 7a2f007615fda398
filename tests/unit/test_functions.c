/* The function table, and the text that goes into it. */
#include "daemon/functions.h"
#include "include/text.h"

#include <string.h>

static void test_numbers(void) {
    g_autoptr(FunctionTable) table = function_table_new();
    g_assert_cmpuint(function_table_intern(table, &(Function){.name = "f", .file = "a.py"}), ==, 0);
    g_assert_cmpuint(function_table_intern(table, &(Function){.name = "f", .file = "b.py"}), ==, 1);
    g_assert_cmpuint(function_table_intern(table, &(Function){.name = "f", .file = "a.py"}), ==, 0);
    g_assert_cmpstr(function_table_get(table, 1)->file, ==, "b.py");
    g_assert_cmpstr(function_table_get(table, 1)->object, ==, "");
}

static void test_fills_up(void) {
    g_autoptr(FunctionTable) table = function_table_new();
    for (uint32_t line = 0; !function_table_is_full(table); line++)
        g_assert_cmpuint(function_table_intern(table, &(Function){.first_line = line}), <, 200000);
    function_table_clear(table);
    g_assert_cmpuint(function_table_size(table), ==, 0);
    g_assert_cmpuint(function_table_generation(table), ==, 2);
}

static void test_printable(void) {
    const char bytes[] = "caf\xc3\xa9\xff\n\x1b[0m\xc2\x9b\xe2\x80\xa8";
    g_autofree char *text = text_printable(bytes, sizeof bytes);
    g_assert_cmpstr(text, ==, "café\\xff\\x0a\\x1b[0m\\u009b\\u2028\\x00");
}

static void test_printable_is_stable(void) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 5000; round++) {
        char bytes[12];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)g_rand_int(random);
        g_autofree char *once = text_printable(bytes, sizeof bytes);
        g_autofree char *twice = text_printable(once, strlen(once));
        g_assert_true(g_utf8_validate(once, -1, NULL));
        g_assert_cmpstr(once, ==, twice);
    }
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/functions/numbers", test_numbers);
    g_test_add_func("/functions/fills-up", test_fills_up);
    g_test_add_func("/text/printable", test_printable);
    g_test_add_func("/text/stable", test_printable_is_stable);
    return g_test_run();
}
