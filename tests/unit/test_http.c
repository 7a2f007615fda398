/* Listening addresses, Host headers, and the parameters of the web page. */
#include "client/http/address.h"
#include "client/http/explorer.h"

static void test_addresses(void) {
    static const struct {
        const char *text, *host;
        uint16_t port;
    } GOOD[] = {{"8080", "127.0.0.1", 8080},
                {":0", "127.0.0.1", 0},
                {"0.0.0.0:65535", "0.0.0.0", 65535},
                {"[::1]:80", "::1", 80},
                {"name:1", "name", 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(GOOD); i++) {
        g_autofree char *host = NULL;
        uint16_t port;
        g_assert_true(address_parse(GOOD[i].text, &host, &port, NULL));
        g_assert_cmpstr(host, ==, GOOD[i].host);
        g_assert_cmpint(port, ==, GOOD[i].port);
    }
    static const char *const BAD[] = {"",       "name",  "name:",   ":65536", ":-1",
                                      "::1:80", "[::1]", "[::1:80", "a:1b"};
    for (size_t i = 0; i < G_N_ELEMENTS(BAD); i++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *host = NULL;
        g_assert_false(address_parse(BAD[i], &host, &(uint16_t){0}, &error));
        g_assert_error(error, SMOLDER_ERROR, ERROR_USAGE);
    }
}

static void test_targets_and_spans(void) {
    Selector selector;
    g_assert_true(explorer_parse_target("tree:42", &selector, NULL));
    g_assert_true(selector.pid == 42 && selector.children && !selector.all);
    g_assert_true(explorer_parse_target("service:a&b: c", &selector, NULL));
    g_assert_true(explorer_parse_span("10-", &selector.span, NULL));
    g_autofree char *fragment = explorer_fragment(&selector);
    g_assert_cmpstr(fragment, ==, "#target=service:a%26b%3A%20c&window=10-");

    static const char *const BAD_TARGETS[] = {"",         "pid:0",    "pid:-1", "pid:4294967297",
                                              "service:", "unit:\xff"};
    for (size_t i = 0; i < G_N_ELEMENTS(BAD_TARGETS); i++)
        g_assert_false(explorer_parse_target(BAD_TARGETS[i], &selector, NULL));
    static const char *const BAD_SPANS[] = {"5", "5-5", "6-5", "1--2", "a-b", "1-99999999999999"};
    for (size_t i = 0; i < G_N_ELEMENTS(BAD_SPANS); i++)
        g_assert_false(explorer_parse_span(BAD_SPANS[i], &selector.span, NULL));
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/http/addresses", test_addresses);
    g_test_add_func("/http/targets-and-spans", test_targets_and_spans);
    return g_test_run();
}
