/* Fuzzes what the HTTP servers parse themselves: addresses, Host headers, targets and ranges. */
#include "client/http/address.h"
#include "client/http/explorer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autofree char *host = NULL;
    uint16_t port;
    if (address_parse(text, &host, &port, NULL))
        g_assert_true(*host);
    (void)address_is_own_host(text, "name");

    Selector selector = {0};
    if (explorer_parse_target(text, &selector, NULL)) {
        g_assert_cmpint(!!selector.pid + !!selector.service + !!selector.unit + !!selector.container +
                            selector.all,
                        ==, 1);
        json_decref(query_request("profile", &selector));
    }
    if (explorer_parse_span(text, &selector.span, NULL))
        g_assert_true(selector.span.since_us >= 0 &&
                      (!selector.span.until_us || selector.span.until_us > selector.span.since_us));
    g_autofree char *fragment = explorer_fragment(&selector);
    g_assert_true(g_str_is_ascii(fragment) && !strchr(fragment, ' '));
    return 0;
}
