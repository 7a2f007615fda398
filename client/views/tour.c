/* Ranks nodes in depth-first order, and sorts samples by it. */
#include "client/views/tour.h"

/* Parents come before their children, so two passes stand in for a traversal. */
static uint32_t *rank_nodes(const Profile *profile) {
    guint count = profile->nodes->len;
    uint32_t *descendants = g_new0(uint32_t, count);
    for (guint i = count - 1; i > ROOT_NODE; i--)
        descendants[profile_node(profile, i)->parent] += descendants[i] + 1;
    /* A node's subtree takes a range of ranks. Each child takes its own from the top of what is left of its
     * parent's, which leaves the parent the lowest. */
    uint32_t *ranks = descendants;
    for (guint i = 1; i < count; i++) {
        uint32_t *parents_top = &ranks[profile_node(profile, i)->parent], size = descendants[i] + 1;
        ranks[i] = *parents_top;
        *parents_top -= size;
    }
    return ranks;
}

#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

static uint64_t place_of(const Stop *stop) {
    return (uint64_t)stop->lap << 32 | stop->rank;
}

/* A stable radix sort, which passes over the digits that all stops share. */
static void sort_stops(Stop *stops, guint count) {
    uint64_t differing = 0;
    for (guint i = 1; i < count; i++)
        differing |= place_of(&stops[i]) ^ place_of(stops);
    g_autofree Stop *before = g_new(Stop, count);
    while (differing) {
        int shift = __builtin_ctzll(differing);
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
        memcpy(before, stops, count * sizeof *stops);
        guint starts[DIGITS + 1] = {0};
        for (guint i = 0; i < count; i++)
            starts[(place_of(&before[i]) >> shift) % DIGITS + 1]++;
        for (int digit = 0; digit < DIGITS; digit++)
            starts[digit + 1] += starts[digit];
        for (guint i = 0; i < count; i++)
            stops[starts[(place_of(&before[i]) >> shift) % DIGITS]++] = before[i];
    }
}

void tour_order(const Profile *profile, GArray *stops) {
    uint32_t *ranks = rank_nodes(profile);
    for (guint i = 0; i < stops->len; i++) {
        Stop *stop = &g_array_index(stops, Stop, i);
        stop->rank = ranks[profile_sample(profile, stop->sample)->node];
    }
    g_free(ranks);
    sort_stops((Stop *)stops->data, stops->len);
}
