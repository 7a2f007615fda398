/* Finds the script or module in an interpreter's command line. */
#include "daemon/processes/program_name.h"

#include <glib.h>
#include <string.h>

/* As in python3.14t and python3.11-dbg. A title that a program wrote over its arguments is not. */
static gboolean is_interpreter(const char *command) {
    g_autofree char *name = g_path_get_basename(command);
    const char *const stems[] = {"python", "pypy", "platform-python"};
    for (size_t i = 0; i < G_N_ELEMENTS(stems); i++) {
        if (!g_str_has_prefix(name, stems[i]))
            continue;
        const char *rest = name + strlen(stems[i]);
        rest += strspn(rest, "0123456789.dmtu");
        return !*rest || g_str_equal(rest, "-dbg");
    }
    return FALSE;
}

static char *name_of_script(const char *path) {
    return path && *path && !g_str_equal(path, "-") ? g_path_get_basename(path) : NULL;
}

char *program_name_from_arguments(const char *arguments, size_t bytes) {
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    for (const char *end = arguments + bytes, *stop; (stop = memchr(arguments, 0, end - arguments));
         arguments = stop + 1)
        g_ptr_array_add(words, (gpointer)arguments);
    g_ptr_array_add(words, NULL);
    const char **word = (const char **)words->pdata;
    if (!*word || !is_interpreter(*word))
        return NULL;

    for (word++; *word && (*word)[0] == '-' && (*word)[1]; word++) {
        if (g_str_equal(*word, "--"))
            return name_of_script(word[1]);
        if ((*word)[1] == '-') {
            word += g_str_equal(*word, "--check-hash-based-pycs") && word[1];
            continue;
        }
        /* Flags can be run together; the first that takes a value ends them. */
        const char *flag = strpbrk(*word, "cmWXQ");
        if (!flag)
            continue;
        const char *value = flag[1] ? flag + 1 : *++word;
        if (!value)
            return NULL;
        if (*flag == 'm')
            return g_strdup(value);
        if (*flag == 'c')
            return strstr(value, "from multiprocessing.") ? g_strdup(NAME_MULTIPROCESSING) : NULL;
    }
    return name_of_script(*word);
}
