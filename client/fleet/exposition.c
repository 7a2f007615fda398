/* Writes version 0.0.4 of Prometheus's text format. */
#include "client/fleet/exposition.h"

void exposition_family(Exposition *exposition, const char *name, const char *help) {
    const char *type = g_str_has_suffix(name, "_total") ? "counter" : "gauge";
    g_string_append_printf(exposition->text, "# HELP smolder_%s %s\n# TYPE smolder_%s %s\n", name, help, name,
                           type);
    exposition->family = name;
}

static void append_label_value(GString *text, const char *value) {
    for (; *value; value++) {
        if (*value == '\\' || *value == '"' || *value == '\n')
            g_string_append_c(text, '\\');
        g_string_append_c(text, *value == '\n' ? 'n' : *value);
    }
}

void exposition_sample(Exposition *exposition, double value, ...) {
    GString *text = exposition->text;
    g_string_append(g_string_append(text, "smolder_"), exposition->family);
    char separator = '{';
    va_list labels;
    va_start(labels, value);
    for (const char *name; (name = va_arg(labels, const char *)); separator = ',') {
        g_string_append_c(text, separator);
        g_string_append(g_string_append(text, name), "=\"");
        append_label_value(text, va_arg(labels, const char *));
        g_string_append_c(text, '"');
    }
    va_end(labels);
    g_string_append_printf(text, "%s %.15g\n", separator == ',' ? "}" : "", value);
}

void exposition_single(Exposition *exposition, const char *name, const char *help, double value) {
    exposition_family(exposition, name, help);
    exposition_sample(exposition, value, NULL);
}
