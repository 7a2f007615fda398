/* Finds a name in a list, or says which there are. */
#include "client/choice.h"

int parse_choice(const char *option, const char *value, const char *const *names, size_t count,
                 GError **error) {
    g_autoptr(GString) list = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        if (!names[i])
            continue;
        if (g_ascii_strcasecmp(names[i], value) == 0)
            return (int)i;
        g_string_append_printf(list, "%s%s", !list->len ? "" : i + 1 < count ? ", " : " or ", names[i]);
    }
    g_set_error(error, SMOLDER_ERROR, ERROR_USAGE, "--%s takes %s, not '%s'", option, list->str, value);
    return -1;
}
