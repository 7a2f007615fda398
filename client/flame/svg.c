/* Lays a flame graph out and draws it as SVG. */
#include "client/flame/svg.h"

#include "client/flame/data.h"
#include "client/flame/page.h"
#include "client/flame/palette.h"
#include "client/terminal/quantity.h"
#include "client/terminal/terminal.h"
#include "client/views/statistics.h"

#include <math.h>
#include <stdlib.h>

/* In pixels. */
#define WIDTH 1200
#define MARGIN 16
#define HEADING_HEIGHT 64
#define LEGEND_HEIGHT 40
#define ROW 20
#define LABEL_MARGIN 4
#define NARROWEST 0.6
#define NARROWEST_FOR_A_ROW                                                         \
    5 /* A thin tower, such as that of the imports, must not make the picture tall. \
       */
/* An SVG file cannot measure text, but monospaced fonts are all about 0.6 em wide. */
#define CELL (11.5 * 0.605)
#define LEGEND_GAP 16
#define TITLE_COLUMNS 110

typedef struct {
    Amount totals[MAX_SERIES];
    int64_t left, width, filled; /* In weights. `filled` is the width of the children placed so far. */
    int depth;
} Box;

typedef struct {
    const Graph *graph;
    FILE *stream;
    Box *boxes;
    double scale; /* Pixels for a unit of weight. */
    int rows;
} Picture;

static int compare_siblings(const void *left_index, const void *right_index, void *graph) {
    const GraphNode *left = graph_node(graph, *(const uint32_t *)left_index);
    const GraphNode *right = graph_node(graph, *(const uint32_t *)right_index);
    if (left->parent != right->parent)
        return left->parent < right->parent ? -1 : 1;
    return (left->frame > right->frame) - (left->frame < right->frame);
}

static Box *lay_out(const Graph *graph) {
    guint count = graph->nodes->len;
    Box *boxes = g_new0(Box, count);
    g_autofree uint32_t *order = g_new(uint32_t, count);
    for (guint node = count; node-- > 0;) {
        order[node] = node;
        for (int series = 0; series < graph->series_count; series++) {
            Amount *total = &boxes[node].totals[series];
            amount_add(total, graph->own[series][node]);
            boxes[node].width += graph->series[series].shown ? total->weight : 0;
            if (node != ROOT_NODE)
                amount_add(&boxes[graph_node(graph, node)->parent].totals[series], *total);
        }
    }
    qsort_r(order + 1, count - 1, sizeof *order, compare_siblings, (void *)graph);
    for (guint i = 1; i < count; i++) {
        Box *box = &boxes[order[i]], *parent = &boxes[graph_node(graph, order[i])->parent];
        box->left = parent->left + parent->filled;
        box->depth = parent->depth + 1;
        parent->filled += box->width;
    }
    return boxes;
}

static bool is_visible(const Picture *picture, uint32_t node) {
    const Box *box = &picture->boxes[node];
    return (double)box->width * picture->scale >= NARROWEST && box->depth < picture->rows;
}

/* As changeStep in client/web/graph.js. */
static int change_step(const Picture *picture, const Box *box) {
    Amount before = box->totals[0], after = box->totals[1];
    double change = (double)(after.weight - before.weight);
    double error = hypot(weight_error(&(Tally){.count = before.count, .weight = before.weight}),
                         weight_error(&(Tally){.count = after.count, .weight = after.weight}));
    if (ABS(change) <= (has_sampling_error(picture->graph->profile) ? error : 0))
        return 0;
    double part = ABS(change) / (double)MAX(before.weight, after.weight);
    return (change > 0 ? 1 : -1) * (part < 0.25 ? 1 : part < 0.6 ? 2 : 3);
}

/* The legend's entries: for a comparison the steps of change, else the frames' paints. */
static int paint_count(const Graph *graph) {
    return graph->is_comparison ? 2 * CHANGE_STEPS + 1 : PAINT_COUNT;
}

static Paint paint_at(const Graph *graph, int index) {
    return graph->is_comparison ? paint_of_change(index - CHANGE_STEPS) : paint_of_frame(index);
}

static int paint_of_node(const Picture *picture, uint32_t node) {
    const Graph *graph = picture->graph;
    return graph->is_comparison ? change_step(picture, &picture->boxes[node]) + CHANGE_STEPS
                                : graph_frame(graph, graph_node(graph, node)->frame)->paint;
}

/* What a box says at its right end. */
static char *amount_text(const Picture *picture, const Box *box) {
    const Profile *profile = picture->graph->profile;
    if (picture->graph->is_comparison) {
        int64_t change = box->totals[1].weight - box->totals[0].weight;
        const char *sign = change > 0 ? "+" : change < 0 ? "−" : "";
        return g_strconcat(sign, quantity_weight(profile, ABS(change)).text, NULL);
    }
    if (profile->mode == MODE_MEMORY)
        return g_strdup(quantity_weight(profile, box->width).text);
    return g_strdup(quantity_share((double)box->width / (double)picture->boxes[ROOT_NODE].width).text);
}

/* Escapes the text, and cuts it to fit. */
static void write_text(FILE *stream, const char *text, int columns) {
    bool fits = !*terminal_text_fit(text, columns);
    g_autofree char *escaped =
        g_markup_escape_text(text, fits ? -1 : terminal_text_fit(text, columns - 1) - text);
    fputs(escaped, stream);
    fputs(fits ? "" : "…", stream);
}

/* A name that does not fit loses its class or outer function first, as `shortened` in client/web/canvas.js.
 */
static void write_name(FILE *stream, const char *name, int columns) {
    const char *dot = strrchr(name, '.');
    bool is_qualified = dot && (g_ascii_isupper(name[*name == '_']) || strstr(name, "<locals>"));
    write_text(stream, is_qualified && *terminal_text_fit(name, columns) ? dot : name, columns);
}

/* The name, then the amount and the place as far as there is room. */
static void write_label(FILE *stream, const GraphFrame *frame, const char *amount, int left, int top,
                        int width) {
    int columns = (int)((width - 2 * LABEL_MARGIN) / CELL), baseline = top + ROW - 6;
    if (columns < 4)
        return;
    int spare = columns - terminal_text_width(frame->function->name) - terminal_text_width(amount) - 2;
    fprintf(stream, "<text x=\"%d\" y=\"%d\">", left + LABEL_MARGIN, baseline);
    write_name(stream, frame->function->name, columns);
    if (*frame->place && spare > terminal_text_width(frame->place)) {
        fputs("<tspan dx=\"7\" fill-opacity=\".68\">", stream);
        write_text(stream, frame->place, spare);
        fputs("</tspan>", stream);
    }
    fputs("</text>", stream);
    if (spare >= 0)
        fprintf(stream, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>", left + width - LABEL_MARGIN,
                baseline, amount);
}

static void write_box(const Picture *picture, uint32_t node) {
    const Graph *graph = picture->graph;
    const GraphFrame *frame = graph_frame(graph, graph_node(graph, node)->frame);
    const Box *box = &picture->boxes[node];
    int left = MARGIN + (int)((double)box->left * picture->scale + 0.5);
    int right = MARGIN + (int)((double)(box->left + box->width) * picture->scale + 0.5);
    int width = MAX(right - left - 1, 1);
    int top = HEADING_HEIGHT + ROW * (graph->root_at_bottom ? picture->rows - 1 - box->depth : box->depth);
    int paint = paint_of_node(picture, node);
    g_autofree char *amount = amount_text(picture, box);
    g_autofree char *title = g_markup_printf_escaped(*frame->place ? "%s: %s (%s)" : "%s: %s%s", amount,
                                                     frame->function->name, frame->place);
    fprintf(
        picture->stream,
        "<g><title>%s</title><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" class=\"p%d\" fill=\"%s\"/>",
        title, left, top, width, ROW - 1, paint, paint_at(graph, paint).light);
    write_label(picture->stream, frame, amount, left, top, width);
    fputs("</g>\n", picture->stream);
}

/* Light colours are attributes, for programs that know no style sheets. */
static void write_heading(const Picture *picture, int height) {
    const Graph *graph = picture->graph;
    FILE *stream = picture->stream;
    fprintf(
        stream,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" "
        "height=\"%d\" viewBox=\"0 0 %d %d\" font-family=\"system-ui,sans-serif\" font-size=\"12\">\n"
        "<style>@media (prefers-color-scheme:dark){.paper{fill:#14161a}.bold{fill:#e8eaed}.dim{fill:#a2a9b4}",
        WIDTH, height, WIDTH, height);
    for (int paint = 0; paint < paint_count(graph); paint++)
        fprintf(stream, ".p%d{fill:%s}", paint, paint_at(graph, paint).dark);
    fprintf(stream,
            "}</style>\n<rect class=\"paper\" width=\"100%%\" height=\"100%%\" rx=\"6\" fill=\"#fff\"/>\n"
            "<text class=\"bold\" x=\"%d\" y=\"29\" font-size=\"17\" font-weight=\"bold\" fill=\"#16181d\">",
            MARGIN);
    write_text(stream, graph->title, TITLE_COLUMNS);
    fprintf(stream, "</text>\n<text class=\"dim\" x=\"%d\" y=\"49\" fill=\"#5b6370\">%s%s%s</text>\n", MARGIN,
            graph->summary, *graph->when ? " · " : "", graph->when);
}

static void write_legend(const Picture *picture, const bool *used, int baseline) {
    const Graph *graph = picture->graph;
    /* One run of text, so that the entries are spaced evenly in any font. */
    fprintf(picture->stream, "<text class=\"dim\" x=\"%d\" y=\"%d\" fill=\"#5b6370\">", MARGIN, baseline);
    for (int index = 0, gap = 0; index < paint_count(graph); index++) {
        if (!used[index] && !graph->is_comparison)
            continue;
        Paint paint = paint_at(graph, index);
        fprintf(
            picture->stream,
            "<tspan dx=\"%d\" class=\"p%d\" fill=\"%s\" font-size=\"15\">■</tspan><tspan dx=\"4\">%s</tspan>",
            gap, index, paint.light, paint.name);
        gap = LEGEND_GAP;
    }
    fputs("</text>\n", picture->stream);
    const char *order =
        graph->root_at_bottom ? "Callers are below what they call" : "Callers are above what they call";
    fprintf(picture->stream,
            "<text class=\"dim\" x=\"%d\" y=\"%d\" text-anchor=\"end\" fill=\"#5b6370\">%s</text>\n",
            WIDTH - MARGIN, baseline, graph->is_comparison ? "Width is before plus after" : order);
}

static void write_viewer(const Graph *graph, FILE *stream) {
    fputs("<metadata id=\"graph-data\">", stream);
    graph_write_data(graph, stream);
    fprintf(stream, "</metadata>\n<metadata id=\"viewer-style\"><![CDATA[%s]]></metadata>\n", viewer_style);
    /* The block keeps the names to itself if the picture is pasted into a page. */
    fprintf(stream, "<script><![CDATA[{%s}]]></script>\n", viewer_script);
}

void svg_write_graph(const Graph *graph, FILE *stream) {
    g_autofree Box *boxes = lay_out(graph);
    double scale = (WIDTH - 2 * MARGIN + 1) / (double)MAX(boxes[ROOT_NODE].width, 1);
    Picture picture = {.graph = graph, .stream = stream, .boxes = boxes, .scale = scale};
    for (guint node = 0; node < graph->nodes->len; node++)
        if ((double)boxes[node].width * scale >= NARROWEST_FOR_A_ROW)
            picture.rows = MAX(picture.rows, boxes[node].depth + 1);
    bool used[PAINT_COUNT + 2 * CHANGE_STEPS + 1] = {false};
    for (guint node = 1; node < graph->nodes->len; node++)
        used[paint_of_node(&picture, node)] |= is_visible(&picture, node);
    int bottom = HEADING_HEIGHT + picture.rows * ROW;
    write_heading(&picture, bottom + LEGEND_HEIGHT);
    fputs("<g font-family=\"Menlo,Consolas,'DejaVu Sans Mono',monospace\" font-size=\"11.5\" "
          "fill=\"#16181d\">\n",
          stream);
    for (guint node = 0; node < graph->nodes->len; node++)
        if (is_visible(&picture, node))
            write_box(&picture, node);
    fputs("</g>\n", stream);
    write_legend(&picture, used, bottom + 24);
    write_viewer(graph, stream);
    fputs("</svg>\n", stream);
}
