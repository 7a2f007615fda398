/* Demangles C++, Rust and Cython, and drops what compilers add to the names of parts and copies. */
#include "daemon/native/names.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

/* Back references let a short symbol expand without end. */
#define MAX_DEMANGLED_BYTES 16384
/* A longer name loses its template arguments. */
#define MAX_READABLE_BYTES 200

static void cut_suffixes(char *symbol) {
    static const char *const suffixes[] = {"@",           ".cold",  ".isra.",        ".part.",
                                           ".constprop.", ".llvm.", ".lto_priv",     ".localalias",
                                           ".__uniq.",    ".warm",  ".specialized.", ".org.0"};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes) && *symbol; i++) {
        char *found = strstr(symbol + 1, suffixes[i]);
        if (found && found[-1] != '.') /* In Rust's older scheme, two dots stand for two colons. */
            *found = '\0';
    }
}

typedef struct {
    GString *text;
    jmp_buf overflow;
} Output;

static void append_piece(const char *piece, size_t length, void *data) {
    Output *output = data;
    g_string_append_len(output->text, piece, (gssize)length);
    if (output->text->len > MAX_DEMANGLED_BYTES)
        longjmp(output->overflow, 1);
}

/* Rust goes first, since its older symbols are valid C++ too. */
static bool demangle(const char *symbol, GString *text) {
    Output output = {.text = text};
    if (setjmp(output.overflow))
        return true;
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, append_piece, &output))
        return true;
    g_string_truncate(text, 0);
    return cplus_demangle_v3_callback(symbol, DMGL_NO_OPTS, append_piece, &output);
}

static char *without_template_arguments(const char *name) {
    GString *text = g_string_new(NULL);
    for (size_t depth = 0, i = 0; name[i]; i++) {
        size_t operator_bytes = 0;
        if (g_str_has_prefix(name + i, "operator"))
            operator_bytes = strlen("operator") + strspn(name + i + strlen("operator"), "<>=-");
        if (operator_bytes) {
            g_string_append_len(text, name + i, depth ? 0 : (gssize)operator_bytes);
            i += operator_bytes - 1;
        } else if (name[i] == '<' && i > 0) { /* In Rust, one at the start holds the type of a method. */
            g_string_append(text, depth++ ? "" : "<...>");
        } else if (name[i] == '>' && depth) {
            depth -= name[i - 1] != '-';
        } else if (!depth) {
            g_string_append_c(text, name[i]);
        }
    }
    return g_string_free(text, FALSE);
}

/* Takes a part such as `6pandas` from the start of `*rest`. */
static char *take_counted(const char **rest) {
    char *name;
    guint64 length = g_ascii_isdigit(**rest) ? g_ascii_strtoull(*rest, &name, 10) : 0;
    if (length == 0 || length > strlen(name))
        return NULL;
    *rest = name + length;
    return g_strndup(name, length);
}

/* libiberty refuses symbols of more than a kilobyte. Their scopes, up to the first template, are plain. */
static char *leading_scopes(const char *symbol) {
    const char *rest = symbol + strspn(symbol, "_ZNKL");
    g_autoptr(GString) text = g_string_new(NULL);
    if (g_str_has_prefix(rest, "St")) {
        g_string_append(text, "std");
        rest += 2;
    }
    for (char *scope; (scope = take_counted(&rest)); g_free(scope), rest += *rest == 'L')
        g_string_append_printf(text, "%s%s", text->len ? "::" : "",
                               g_str_has_prefix(scope, "_GLOBAL__N") ? "(anonymous namespace)" : scope);
    return text->len ? g_strconcat(text->str, *rest == 'I' ? "<...>" : "", NULL) : NULL;
}

/* In `__pyx_pw_3pkg_3mod_5Class_7method` each scope follows its length, but the number before the name of a
 * `def` function is a serial number, and the first of a scope has none. So `4read_csv` could be a scope and a
 * name: it is taken for one only if it is the module, or is spelled like a class. */
static bool is_cython_scope(const char *scope, const char *after, bool is_numbered, const char *object) {
    if (after[0] != '_' || !after[1])
        return false;
    bool is_module = g_str_has_prefix(object, scope) && object[strlen(scope)] == '.';
    return !is_numbered || g_ascii_isdigit(after[1]) || is_module ||
           g_ascii_isupper(scope[strspn(scope, "_")]);
}

static char *demangle_cython(const char *symbol, const char *object) {
    static const char *const prefixes[] = {"__pyx_f_", "__pyx_pf_", "__pyx_pw_", "__pyx_gb_"};
    if (g_str_has_prefix(symbol, "__pyx_fuse_")) /* One of the variants of a function, by argument type. */
        symbol = strstr(symbol + 1, "__pyx_");
    size_t kind = 0;
    while (symbol && kind < G_N_ELEMENTS(prefixes) && !g_str_has_prefix(symbol, prefixes[kind]))
        kind++;
    if (!symbol || kind == G_N_ELEMENTS(prefixes))
        return NULL;
    const char *rest = symbol + strlen(prefixes[kind]);
    g_autoptr(GString) scopes = g_string_new(NULL);
    for (;;) {
        const char *after = rest;
        g_autofree char *scope = take_counted(&after);
        if (!scope || !is_cython_scope(scope, after, kind > 0 && scopes->len, object))
            break;
        g_string_append_printf(scopes, "%s.", scope);
        rest = after + 1;
    }
    return scopes->len ? g_strconcat(scopes->str, rest + strspn(rest, "0123456789"), NULL) : NULL;
}

static char *demangle_compiled(const char *symbol) {
    if (!g_str_has_prefix(symbol, "_Z") && !g_str_has_prefix(symbol, "_R"))
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    if (!demangle(symbol, text))
        return strlen(symbol) > DEMANGLE_RECURSION_LIMIT / 2 ? leading_scopes(symbol) : NULL;
    return text->len > MAX_READABLE_BYTES ? without_template_arguments(text->str) : g_strdup(text->str);
}

char *name_readable(const char *symbol, const char *object) {
    /* glibc calls its own functions by such aliases. */
    g_autofree char *bare = g_strdup(g_str_has_prefix(symbol, "__GI_") ? symbol + strlen("__GI_") : symbol);
    cut_suffixes(bare);
    g_autofree char *demangled = demangle_compiled(bare);
    const char *name = demangled ? demangled : bare;
    char *cython = demangle_cython(name, object);
    return cython ? cython : g_strdup(name);
}
