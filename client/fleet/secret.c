/* Reads a secret however an editor saved it, and lets nothing through that could break an HTTP header. */
#include "client/fleet/secret.h"

#include "include/cleanup.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool read_text(const char *path, char *text, GError **error) {
    g_autoptr(FILE) file = fopen(path, "re");
    size_t length = file ? fread(text, 1, MAX_SECRET_BYTES + 1, file) : 0;
    if (!file || ferror(file))
        return fail_errno(error, "cannot read %s", path);
    if (length > MAX_SECRET_BYTES)
        return fail(error, ERROR_LIMIT, "%s is over %d bytes, too long for a secret", path, MAX_SECRET_BYTES);
    text[length] = '\0';
    return g_utf8_validate_len(text, length, NULL) ||
           fail(error, ERROR_FAILED, "%s is not UTF-8 text; save it as that", path);
}

static bool check_line(const char *path, const char *line, GError **error) {
    for (const char *at = line; *at; at++)
        if (g_ascii_iscntrl(*at))
            return fail(error, ERROR_FAILED, "%s must hold one line, with no control characters", path);
    return *line || fail(error, ERROR_FAILED, "%s is empty", path);
}

char *secret_read(const char *path, GError **error) {
    char text[MAX_SECRET_BYTES + 1];
    if (!read_text(path, text, error))
        return NULL;
    char *line = text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    return check_line(path, g_strstrip(line), error) ? g_strdup(line) : NULL;
}
