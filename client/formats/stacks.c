/* Merges equal samples and numbers their frames. */
#include "client/formats/stacks.h"

#define SAMPLE_KEY_BYTES offsetof(ProfileSample, count)

static bool same_stack(const void *element, const void *key, G_GNUC_UNUSED size_t size) {
    return memcmp(element, key, SAMPLE_KEY_BYTES) == 0;
}

uint32_t stacks_add_frame(Stacks *stacks, Frame frame) {
    return index_intern(&stacks->frame_index, stacks->frames, &frame, sizeof frame);
}

Stacks stacks_of(const Profile *profile, uint32_t (*context_of)(const Profile *profile, uint32_t context)) {
    Stacks stacks = {
        .profile = profile,
        .samples = g_array_new(FALSE, FALSE, sizeof(ProfileSample)),
        .frames = g_array_new(FALSE, FALSE, sizeof(Frame)),
        .frame_of_node = g_new0(uint32_t, profile->nodes->len),
        .path = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    g_auto(Index) index = {0};
    for (guint i = 0; i < profile->samples->len; i++) {
        ProfileSample sample = *profile_sample(profile, i);
        sample.context = context_of ? context_of(profile, sample.context) : 0;
        uint32_t position = index_find(&index, stacks.samples, sizeof sample,
                                       (uint32_t)XXH3_64bits(&sample, SAMPLE_KEY_BYTES), same_stack, &sample);
        if (position == stacks.samples->len) {
            g_array_append_val(stacks.samples, sample);
        } else {
            g_array_index(stacks.samples, ProfileSample, position).count += sample.count;
            g_array_index(stacks.samples, ProfileSample, position).value += sample.value;
        }
        for (uint32_t at = sample.node; at != ROOT_NODE && !stacks.frame_of_node[at];
             at = profile_node(profile, at)->parent)
            stacks.frame_of_node[at] = stacks_add_frame(&stacks, profile_node(profile, at)->frame) + 1;
    }
    return stacks;
}

void stacks_clear(Stacks *stacks) {
    g_array_unref(stacks->samples);
    g_array_unref(stacks->frames);
    g_array_unref(stacks->path);
    g_free(stacks->frame_of_node);
    index_clear(&stacks->frame_index);
}

const uint32_t *stacks_path(Stacks *stacks, uint32_t node, guint *depth) {
    for (*depth = 0; node != ROOT_NODE; node = profile_node(stacks->profile, node)->parent) {
        if (*depth == stacks->path->len)
            g_array_set_size(stacks->path, *depth + 1);
        g_array_index(stacks->path, uint32_t, (*depth)++) = stacks->frame_of_node[node] - 1;
    }
    return (const uint32_t *)stacks->path->data;
}
