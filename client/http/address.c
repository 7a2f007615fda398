/* Parses listening addresses and Host headers, and opens the listening socket. */
#include "client/http/address.h"

#include "include/cleanup.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>

#define DEFAULT_HOST "127.0.0.1"

typedef struct addrinfo AddressInfo;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddressInfo, freeaddrinfo)

/* The host of HOST, HOST:PORT, [IPV6] or [IPV6]:PORT, or NULL. *rest is what follows it. */
static char *split_host(const char *text, const char **rest) {
    if (*text != '[') {
        *rest = strchrnul(text, ':');
        return g_strndup(text, *rest - text);
    }
    const char *bracket = strchr(text, ']');
    if (!bracket)
        return NULL;
    *rest = bracket + 1;
    return g_strndup(text + 1, bracket - text - 1);
}

bool address_parse(const char *address, char **host, uint16_t *port, GError **error) {
    g_autofree char *whole = g_strconcat(strchr(address, ':') ? "" : ":", address, NULL);
    const char *rest;
    g_autofree char *name = split_host(whole, &rest);
    guint64 number;
    if (!name || *rest != ':' || !g_ascii_string_to_unsigned(rest + 1, 10, 0, UINT16_MAX, &number, NULL))
        return fail(error, ERROR_USAGE, "cannot listen on '%s': write HOST:PORT, [IPV6]:PORT or PORT",
                    address);
    *host = g_strdup(*name ? name : DEFAULT_HOST);
    *port = number;
    return true;
}

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *ip = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(ip) || (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[12] == IN_LOOPBACKNET);
}

static char *url_of(const AddressInfo *bound) {
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    (void)getnameinfo(bound->ai_addr, bound->ai_addrlen, host, sizeof host, port, sizeof port,
                      NI_NUMERICHOST | NI_NUMERICSERV);
    return g_strdup_printf(bound->ai_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
}

bool address_listen(const char *address, Listener *listener, GError **error) {
    g_autofree char *host = NULL;
    uint16_t port;
    if (!address_parse(address, &host, &port, error))
        return false;
    g_autofree char *service = g_strdup_printf("%u", port);
    g_autoptr(AddressInfo) found = NULL;
    const AddressInfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(host, service, &hints, &found);
    if (status != 0)
        return fail(error, ERROR_FAILED, "cannot listen on %s: %s", address, gai_strerror(status));

    g_auto(Descriptor) descriptor = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(descriptor, found->ai_addr, found->ai_addrlen) < 0 || listen(descriptor, SOMAXCONN) < 0 ||
        getsockname(descriptor, found->ai_addr, &found->ai_addrlen) < 0)
        return fail_errno(error, "cannot listen on %s", address);
    *listener = (Listener){.socket = g_steal_fd(&descriptor),
                           .host = g_steal_pointer(&host),
                           .url = url_of(found),
                           .is_loopback = is_loopback(found->ai_addr)};
    return true;
}

bool address_is_own_host(const char *header, const char *own_host) {
    const char *rest;
    g_autofree char *host = split_host(header, &rest);
    return host && (g_hostname_is_ip_address(host) || g_ascii_strcasecmp(host, "localhost") == 0 ||
                    g_ascii_strcasecmp(host, own_host) == 0);
}
