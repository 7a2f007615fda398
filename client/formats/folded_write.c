/* Writes folded text. */
#include "client/formats/folded.h"

#include "client/formats/stacks.h"
#include "client/views/names.h"

#include <inttypes.h>

bool folded_write(FILE *stream, const Profile *whole, const View *view, G_GNUC_UNUSED GError **error) {
    g_autoptr(Profile) profile = view_apply(whole, view);
    g_auto(Stacks) stacks = stacks_of(profile, NULL);
    g_autoptr(GString) labels = g_string_new(NULL);
    g_autofree size_t *starts = g_new0(size_t, stacks.frames->len + 1);
    for (guint i = 0; i < stacks.frames->len; i++) {
        Frame frame = g_array_index(stacks.frames, Frame, i);
        append_frame_label(labels, profile_function(profile, frame.function), frame.line);
        g_string_append_c(labels, ';');
        starts[i + 1] = labels->len;
    }
    bool by_weight = profile->mode == MODE_MEMORY || profile->unsampled;
    for (guint i = 0; i < stacks.samples->len && !ferror(stream); i++) {
        const ProfileSample *sample = &g_array_index(stacks.samples, ProfileSample, i);
        guint depth;
        const uint32_t *path = stacks_path(&stacks, sample->node, &depth);
        while (depth-- > 0) {
            size_t start = starts[path[depth]], end = starts[path[depth] + 1] - (depth == 0);
            (void)fwrite_unlocked(labels->str + start, 1, end - start, stream);
        }
        fprintf(stream, " %" PRId64 "\n", by_weight ? profile_weight(profile, sample) : sample->count);
    }
    return true;
}
