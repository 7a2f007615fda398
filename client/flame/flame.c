/* Writes profiles as flame graphs. */
#include "client/flame/flame.h"

#include "client/flame/page.h"
#include "client/flame/svg.h"

static bool write_graph(FILE *stream, bool as_svg, const Profile *before, const Profile *profile,
                        const View *view, GError **error) {
    g_autoptr(Graph) graph = graph_new(before, profile, view, as_svg ? SVG_MAX_NODES : PAGE_MAX_NODES, error);
    if (!graph)
        return false;
    (as_svg ? svg_write_graph : page_write_graph)(graph, stream);
    return true;
}

bool flame_write_html(FILE *stream, const Profile *profile, const View *view, GError **error) {
    return write_graph(stream, false, NULL, profile, view, error);
}

bool flame_write_svg(FILE *stream, const Profile *profile, const View *view, GError **error) {
    return write_graph(stream, true, NULL, profile, view, error);
}

const Format *flame_choose_format(const char *name, const char *path, GError **error) {
    const Format *format = format_choose(name, path, "svg", NULL);
    if (format && (format->write == flame_write_html || format->write == flame_write_svg))
        return format;
    if (name)
        (void)fail(error, ERROR_USAGE, "a flame graph's format is html or svg, not '%s'", name);
    else
        (void)fail(error, ERROR_USAGE, "a flame graph's name ends in .html or .svg, unlike '%s'", path);
    return NULL;
}

bool flame_write_comparison(FILE *stream, const Format *format, const Profile *before, const Profile *after,
                            const View *view, GError **error) {
    return write_graph(stream, format->write == flame_write_svg, before, after, view, error);
}
