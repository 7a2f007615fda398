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

static int compare_stops(const void *one, const void *other) {
    const Stop *first = one, *second = other;
    return first->lap != second->lap ? COMPARE(first->lap, second->lap) : COMPARE(first->rank, second->rank);
}

void tour_order(const Profile *profile, GArray *stops) {
    g_autofree uint32_t *ranks = rank_nodes(profile);
    for (guint i = 0; i < stops->len; i++) {
        Stop *stop = &g_array_index(stops, Stop, i);
        stop->rank = ranks[profile_sample(profile, stop->sample)->node];
    }
    g_array_sort(stops, compare_stops);
}
