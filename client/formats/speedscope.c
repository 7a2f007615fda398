/* Writes one sampled speedscope profile. The stacks are streamed: as JSON values they would take gigabytes.
 */
#include "client/formats/speedscope.h"

#include "client/formats/stacks.h"
#include "client/views/names.h"

#include <inttypes.h>

static json_t *frames_json(const Stacks *stacks) {
    json_t *frames = json_array();
    for (guint i = 0; i < stacks->frames->len; i++) {
        Frame frame = g_array_index(stacks->frames, Frame, i);
        const Function *function = profile_function(stacks->profile, frame.function);
        uint32_t line = frame.line ? frame.line : function->first_line;
        json_array_append_new(frames, json_pack("{ss ss so*}", "name", function->name, "file",
                                                *function->file ? function->file : function_place(function),
                                                "line", line ? json_integer(line) : NULL));
    }
    return frames;
}

/* Writes an object without its closing brace, so that more members can follow. Takes over `members`. */
static void open_object(FILE *stream, json_t *members) {
    fputc('{', stream);
    (void)json_dumpf(members, stream, JSON_COMPACT | JSON_EMBED);
    json_decref(members);
}

static void write_stacks(FILE *stream, Stacks *stacks) {
    g_autoptr(GPtrArray) numbers = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < stacks->frames->len; i++)
        g_ptr_array_add(numbers, g_strdup_printf("%u", i));
    for (guint i = 0; i < stacks->samples->len; i++) {
        guint depth;
        const uint32_t *path =
            stacks_path(stacks, g_array_index(stacks->samples, ProfileSample, i).node, &depth);
        fputs(i ? ",\n[" : "\n[", stream);
        while (depth-- > 0) {
            fputs_unlocked(numbers->pdata[path[depth]], stream);
            fputc_unlocked(depth ? ',' : ']', stream);
        }
    }
}

bool speedscope_write(FILE *stream, const Profile *whole, const View *view, G_GNUC_UNUSED GError **error) {
    g_autoptr(Profile) profile = view_apply(whole, view);
    g_auto(Stacks) stacks = stacks_of(profile, NULL);
    const char *unit = !profile->has_values ? "none" : profile->mode == MODE_MEMORY ? "bytes" : "nanoseconds";
    open_object(stream,
                json_pack("{ss ss ss s{so}}", "$schema", "https://www.speedscope.app/file-format-schema.json",
                          "exporter", "smolder@" SMOLDER_VERSION, "name", profile->title, "shared", "frames",
                          frames_json(&stacks)));
    fputs(",\"profiles\":[", stream);
    open_object(stream, json_pack("{ss ss ss si}", "type", "sampled", "name", profile->title, "unit", unit,
                                  "startValue", 0));
    fputs(",\"samples\":[", stream);
    write_stacks(stream, &stacks);
    fputs("],\n\"weights\":[", stream);
    int64_t total = 0;
    for (guint i = 0; i < stacks.samples->len; i++) {
        int64_t weight = profile_weight(profile, &g_array_index(stacks.samples, ProfileSample, i));
        fprintf(stream, "%s%" PRId64, i ? "," : "", weight);
        total += weight;
    }
    fprintf(stream, "],\"endValue\":%" PRId64 "}]}\n", total);
    return true;
}
