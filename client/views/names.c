/* Classes functions by their paths, and writes their labels. */
#include "client/views/names.h"

#include <string.h>

static const char *after_last(const char *path, const char *folder) {
    const char *rest = NULL;
    for (const char *found = path; (found = strstr(found, folder)); found++)
        rest = found + strlen(folder);
    return rest;
}

static const char *path_in_libraries(const char *path) {
    const char *rest = after_last(path, "site-packages/");
    return rest ? rest : after_last(path, "dist-packages/");
}

/* The standard library is in PREFIX/lib/python3.12/, lib64/python3.14t/ or the like, or frozen. */
static const char *path_in_standard_library(const char *path) {
    if (g_str_has_prefix(path, "<frozen "))
        return path;
    const char *version = after_last(path, "lib/python");
    version = version ? version : after_last(path, "lib64/python");
    if (!version || !g_ascii_isdigit(*version))
        return NULL;
    const char *end = version + strspn(version, "0123456789.t");
    return *end == '/' ? end + 1 : NULL;
}

Origin function_origin(const Function *function) {
    switch (function->kind) {
    case KIND_PYTHON:
        if (path_in_libraries(function->file))
            return ORIGIN_LIBRARY;
        return path_in_standard_library(function->file) ? ORIGIN_STANDARD_LIBRARY : ORIGIN_OWN;
    case KIND_KERNEL:
        return ORIGIN_KERNEL;
    case KIND_MARKER:
        return ORIGIN_MARKER;
    default:
        return ORIGIN_NATIVE;
    }
}

/* Keeps the folder too where the file's name alone says nothing. */
static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    if (slash && g_str_has_prefix(slash, "/__"))
        slash = memrchr(path, '/', slash - path);
    return slash ? slash + 1 : path;
}

const char *function_place(const Function *function) {
    if (function->kind == KIND_KERNEL)
        return "kernel";
    if (*function->object)
        return function->object;
    const char *rest = path_in_libraries(function->file);
    rest = rest ? rest : path_in_standard_library(function->file);
    return rest ? rest : last_part(function->file);
}

char *function_package(const Function *function) {
    const char *place = function_place(function);
    switch (function_origin(function)) {
    case ORIGIN_OWN:
        return strchr(function->file, '/') ? g_path_get_dirname(function->file) : g_strdup(place);
    case ORIGIN_LIBRARY:
    case ORIGIN_STANDARD_LIBRARY:
        place += g_str_has_prefix(place, "<frozen ") ? strlen("<frozen ") : 0;
        return g_strndup(place, strcspn(place, "/.>"));
    default:
        return g_strdup(*place ? place : function->name);
    }
}

char *function_identity(const Function *function) {
    return g_strconcat(function->name, "\n", function_place(function), NULL);
}

void append_frame_label(GString *text, const Function *function, uint32_t line) {
    size_t start = text->len;
    g_string_append(text, *function->name ? function->name : NAME_UNKNOWN);
    line = line ? line : function->first_line;
    if (function->kind == KIND_KERNEL)
        g_string_append(text, "_[k]");
    else if (*function->object)
        g_string_append_printf(text, " (%s)", function->object);
    else if (*function->file && line)
        g_string_append_printf(text, " (%s:%u)", function->file, line);
    else if (*function->file)
        g_string_append_printf(text, " (%s)", function->file);
    g_strdelimit(text->str + start, ";", ':'); /* Folded text has no escapes. */
}
