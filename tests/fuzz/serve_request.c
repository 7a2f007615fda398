/* Sends each input to `smolder serve`'s server on loopback: as a query string, and whatever follows it. */
#include "client/fleet/exporter.h"
#include "include/cleanup.h"

#include <arpa/inet.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint16_t server_port(void) {
    static Exporter exporter = {.socket_path = "/dev/null/none", .has_token = true, .shows_functions = true};
    static HttpServer *server;
    if (!server) {
        exporter.metrics = metrics_new(exporter.socket_path, 1);
        server = http_server_new("127.0.0.1:0", "t", exporter_answer, &exporter, NULL);
    }
    return g_ascii_strtoull(strrchr(http_server_url(server), ':') + 1, NULL, 10);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GString) request =
        g_string_new(size % 4 ? "GET /debug/pprof/profile?token=t&" : "GET /metrics?");
    g_string_append_len(request, (const char *)data, (gssize)size);
    g_string_append(request, " HTTP/1.0\r\n\r\n");
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(server_port()), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    g_auto(Descriptor) client = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(client, (struct sockaddr *)&address, sizeof address) != 0)
        return 0;
    (void)send(client, request->str, request->len, MSG_NOSIGNAL);
    (void)shutdown(client, SHUT_WR);
    char reply[4096];
    while (recv(client, reply, sizeof reply, 0) > 0)
        continue;
    return 0;
}
