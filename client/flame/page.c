/* Writes the HTML pages. Their policy lets nothing run or load but their own script and style. */
#include "client/flame/page.h"

#include "client/embed.h"
#include "client/flame/data.h"

/* client/web.mk makes the files. */
EMBED(viewer_style, "viewer_style")
EMBED(viewer_script, "viewer_script")
EMBED(explorer_style, "explorer_style")
EMBED(explorer_script, "explorer_script")
extern const char explorer_style[], explorer_script[];

#define ICON                                                                                      \
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath " \
    "fill='%23f08c24' d='M0 11h16v4H0zM2 6h10v4H2zM4 1h4v4H4z'/%3E%3C/svg%3E"

static char *policy_hash(const char *text) {
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize length = sizeof digest;
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &length);
    return g_base64_encode(digest, length);
}

/* A page has either a graph or a server. */
static void write_page(const Graph *graph, const char *style, const char *script, FILE *stream) {
    g_autofree char *title = g_markup_escape_text(graph ? graph->title : "Smolder", -1);
    g_autofree char *style_hash = policy_hash(style), *script_hash = policy_hash(script);
    fprintf(stream,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; base-uri 'none'; "
            "img-src data:; style-src 'sha256-%s'; script-src 'sha256-%s'%s\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>%s</title>\n<link rel=\"icon\" href=\"%s\">\n<style>%s</style>\n"
            "<body>\n<noscript>This page needs JavaScript. An SVG flame graph does not.</noscript>\n",
            style_hash, script_hash, graph ? "" : "; connect-src 'self'", title, ICON, style);
    if (graph) {
        fputs("<script id=\"graph-data\" type=\"application/json\">", stream);
        graph_write_data(graph, stream);
        fputs("</script>\n", stream);
    }
    fprintf(stream, "<script>%s</script>\n</html>\n", script);
}

void page_write_graph(const Graph *graph, FILE *stream) {
    write_page(graph, viewer_style, viewer_script, stream);
}

void page_write_explorer(FILE *stream) {
    write_page(NULL, explorer_style, explorer_script, stream);
}
