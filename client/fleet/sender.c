/* Sends push requests with libcurl, over one connection that it keeps open. */
#include "client/fleet/sender.h"

#include "client/fleet/secret.h"
#include "include/text.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <string.h>
#include <unistd.h>

#define PUSH_PATH "/push.v1.PusherService/Push"
#define MAX_TENANT_BYTES 150
/* Room for a whole secret in the part that is logged, should the server quote it. */
#define MAX_ANSWER_BYTES ((size_t)2 * MAX_SECRET_BYTES)

typedef struct curl_slist Headers;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Headers, curl_slist_free_all)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

struct Sender {
    const SenderSettings *settings;
    CURL *curl;
    bool uses_tls;
    GString *answer;
    char failure[CURL_ERROR_SIZE];
};

static char *url_part(CURLU *url, CURLUPart part) {
    char *text = NULL;
    (void)curl_url_get(url, part, &text, 0);
    char *copy = g_strdup(text);
    curl_free(text);
    return copy;
}

/* The errors never quote the URL, which may hold a password. */
static bool parse_url(CURLU *url, const char *option, const char *text, const char *cure, GError **error) {
    CURLUcode code = curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME);
    if (code != CURLUE_OK)
        return fail(error, ERROR_USAGE, "%s takes a URL such as https://HOST:PORT (%s)", option,
                    curl_url_strerror(code));
    g_autofree char *user = url_part(url, CURLUPART_USER);
    return !user || fail(error, ERROR_USAGE, "every user of this host can read a password in %s; use %s",
                         option, cure);
}

static bool is_loopback(const char *host) {
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return g_ascii_strcasecmp(host, "localhost") == 0 || g_str_equal(host, "[::1]");
}

static bool set_destination(Sender *sender, GError **error) {
    const SenderSettings *settings = sender->settings;
    g_autoptr(CURLU) url = curl_url();
    g_autoptr(CURLU) proxy = curl_url();
    if (!parse_url(url, "--url", settings->url, "--basic-auth-file", error) ||
        (settings->proxy && !parse_url(proxy, "--proxy", settings->proxy, "the variable https_proxy", error)))
        return false;
    g_autofree char *scheme = url_part(url, CURLUPART_SCHEME);
    g_autofree char *host = url_part(url, CURLUPART_HOST);
    g_autofree char *path = url_part(url, CURLUPART_PATH);
    sender->uses_tls = g_str_equal(scheme, "https");
    if (!sender->uses_tls && !g_str_equal(scheme, "http"))
        return fail(error, ERROR_USAGE, "--url must begin with https:// or http://");

    bool stays_on_host = is_loopback(host) && !settings->proxy;
    bool has_credentials = settings->token_file || settings->basic_auth_file;
    if (has_credentials && !sender->uses_tls && !stays_on_host && !settings->cleartext_credentials)
        return fail(error, ERROR_USAGE,
                    "http:// would show the credentials to the network; use https://, or allow it with "
                    "--cleartext-credentials");
    /* With NULL, libcurl follows https_proxy, http_proxy and no_proxy. */
    curl_easy_setopt(sender->curl, CURLOPT_PROXY, stays_on_host ? "" : settings->proxy);

    g_autofree char *push_path =
        g_build_path("/", path, g_str_has_suffix(path, PUSH_PATH) ? NULL : PUSH_PATH, NULL);
    (void)curl_url_set(url, CURLUPART_PATH, push_path, 0);
    g_autofree char *whole = url_part(url, CURLUPART_URL);
    curl_easy_setopt(sender->curl, CURLOPT_URL, whole);
    return true;
}

/* Leaves both NULL if there are no credentials. */
static bool read_credentials(const SenderSettings *settings, char **secret, char **encoded, GError **error) {
    const char *path = settings->token_file ? settings->token_file : settings->basic_auth_file;
    if (!path)
        return true;
    g_autofree char *line = secret_read(path, error);
    if (!line)
        return false;
    const char *colon = strchr(line, ':');
    if (!settings->token_file && !colon)
        return fail(error, ERROR_FAILED, "%s must hold USER:PASSWORD", path);
    *secret = g_strdup(settings->token_file ? line : colon + 1);
    *encoded = settings->token_file ? g_strdup(line) : g_base64_encode((guchar *)line, strlen(line));
    return true;
}

static bool check_settings(const SenderSettings *settings, GError **error) {
    const char *tenant = settings->tenant;
    const char *allowed = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "!-_.*'()";
    if (tenant && (!*tenant || tenant[strspn(tenant, allowed)] || strlen(tenant) > MAX_TENANT_BYTES))
        return fail(error, ERROR_USAGE, "--tenant takes up to %d letters, digits and !-_.*'()",
                    MAX_TENANT_BYTES);
    if (settings->token_file && settings->basic_auth_file)
        return fail(error, ERROR_USAGE, "give either --token-file or --basic-auth-file");
    if (settings->ca_file && access(settings->ca_file, R_OK) != 0)
        return fail_errno(error, "cannot read %s", settings->ca_file);
    g_autofree char *secret = NULL;
    g_autofree char *encoded = NULL;
    return read_credentials(settings, &secret, &encoded, error);
}

static size_t keep_answer(char *bytes, G_GNUC_UNUSED size_t one, size_t length, void *data) {
    GString *answer = data;
    g_string_append_len(answer, bytes, (gssize)MIN(length, MAX_ANSWER_BYTES - answer->len));
    return length;
}

Sender *sender_new(const SenderSettings *settings, GError **error) {
    g_autoptr(Sender) sender = g_new(Sender, 1);
    *sender = (Sender){.settings = settings, .curl = curl_easy_init(), .answer = g_string_new(NULL)};
    if (!check_settings(settings, error) || !set_destination(sender, error))
        return NULL;
    CURL *curl = sender->curl;
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "smolder/" SMOLDER_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)MAX(settings->timeout_us / 1000, 1));
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, sender->failure);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, sender->answer);
    if (settings->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    return g_steal_pointer(&sender);
}

void sender_free(Sender *sender) {
    curl_easy_cleanup(sender->curl);
    g_string_free(sender->answer, TRUE);
    g_free(sender);
}

static Headers *add_header(Headers *headers, const char *beginning, const char *value) {
    g_autofree char *header = g_strconcat(beginning, value, NULL);
    return value ? curl_slist_append(headers, header) : headers;
}

static Headers *request_headers(const SenderSettings *settings, const char *credentials) {
    Headers *headers = add_header(NULL, "Content-Type: ", "application/proto");
    headers = add_header(headers, "Expect:", ""); /* Saves a round trip. */
    headers = add_header(headers, "X-Scope-OrgID: ", settings->tenant);
    return add_header(headers, settings->token_file ? "Authorization: Bearer " : "Authorization: Basic ",
                      credentials);
}

/* A wrong address or password must not cost the backlog, so only what blames the profile is a refusal. */
static DeliveryOutcome outcome_of(const Sender *sender, long status) {
    const char *type = NULL;
    (void)curl_easy_getinfo(sender->curl, CURLINFO_CONTENT_TYPE, &type);
    switch (status) {
    case 200 ... 299:
        /* A login page, or the web interface, which answers for every path that it does not know. */
        return type && g_str_has_prefix(type, "text/html") ? DELIVERY_FAILED : DELIVERY_ACCEPTED;
    case 400:
        /* Go, nginx and Apache answer plain HTTP on a TLS port with a 400 that says so. */
        return !sender->uses_tls && strstr(sender->answer->str, " HTTPS ") ? DELIVERY_FAILED
                                                                           : DELIVERY_REFUSED;
    case 413:
    case 422:
        return DELIVERY_REFUSED;
    case 500: /* Pyroscope's answer to trouble of its own, and to a profile that it cannot decode. */
        return DELIVERY_UNCLEAR;
    default:
        return DELIVERY_FAILED;
    }
}

static void explain(Delivery *delivery, const char *reason) {
    g_autofree char *printable = text_printable(reason, strlen(reason));
    g_utf8_strncpy(delivery->reason, printable, MAX_REASON_CHARACTERS);
}

Delivery sender_post(Sender *sender, GBytes *request) {
    Delivery delivery = {.outcome = DELIVERY_FAILED};
    g_autofree char *secret = NULL;
    g_autofree char *encoded = NULL;
    g_autoptr(GError) error = NULL;
    if (!read_credentials(sender->settings, &secret, &encoded, &error)) {
        explain(&delivery, error->message);
        return delivery;
    }
    CURL *curl = sender->curl;
    g_autoptr(Headers) headers = request_headers(sender->settings, encoded);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)g_bytes_get_size(request));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, g_bytes_get_data(request, NULL));
    g_string_truncate(sender->answer, 0);
    CURLcode code = curl_easy_perform(curl);
    if (code != CURLE_OK) {
        /* The long message quotes a proxy's URL that it cannot parse, password and all. */
        bool is_safe = *sender->failure && !strchr(sender->failure, '@');
        explain(&delivery, is_safe ? sender->failure : curl_easy_strerror(code));
        return delivery;
    }

    long status = 0;
    curl_off_t retry_after_seconds = 0;
    (void)curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    (void)curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_seconds);
    delivery.outcome = outcome_of(sender, status);
    delivery.retry_after_us = CLAMP(retry_after_seconds, 0, MAX_RETRY_AFTER_SECONDS) * G_USEC_PER_SEC;
    const char *hidden[] = {encoded, secret};
    for (size_t i = 0; i < G_N_ELEMENTS(hidden); i++)
        if (hidden[i] && *hidden[i])
            g_string_replace(sender->answer, hidden[i], "[secret]", 0);
    const char *said =
        status / 100 == 2 ? "a web page, not the push API; check --url" : g_strstrip(sender->answer->str);
    g_autofree char *reason = g_strdup_printf("HTTP %ld%s%s", status, *said ? ": " : "", said);
    if (delivery.outcome != DELIVERY_ACCEPTED)
        explain(&delivery, reason);
    return delivery;
}
