/* The functions' counters under a shifting load, and the cutting of a window. */
#include "client/fleet/hot_functions.h"
#include "client/fleet/pieces.h"

static void add_sample(Profile *profile, const char *service, int function_number, int depth) {
    g_autofree char *name = g_strdup_printf("f\"\\%d", function_number);
    Frame frame = {.function = profile_add_function(profile, &(Function){.name = name, .file = "a.py"})};
    uint32_t node = ROOT_NODE;
    for (int i = 0; i < depth; i++)
        node = profile_add_node(profile, node, frame);
    uint32_t process = profile_add_process(profile, &(ProfileProcess){.service = service});
    uint32_t context = profile_add_context(profile, &(SampleContext){.process = process});
    profile_add_sample(profile, &(ProfileSample){node, context, 1, 1000000000});
}

/* Returns how much the series grew in all, as rate() would see it. */
static int64_t check_scrape(const HotFunctions *hot, GHashTable *seen, guint series_count) {
    g_autoptr(GString) text = g_string_new(NULL);
    hot_functions_write(hot, &(Exposition){.text = text});
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text->str), "\n", 0);
    g_assert_cmpuint(g_strv_length(lines), ==, 2 + series_count);
    int64_t growth = 0;
    for (char **line = lines + 2; *line; line++) {
        char *space = strrchr(*line, ' ');
        int64_t value = g_ascii_strtoll(space, NULL, 10);
        *space = '\0';
        const int64_t *before = g_hash_table_lookup(seen, *line);
        g_assert_cmpint(value, >=, before ? *before : 0);
        growth += before ? value - *before : 0;
        g_hash_table_insert(seen, g_strdup(*line), g_memdup2(&value, sizeof value));
    }
    return growth;
}

static void test_counters_grow_by_what_was_sampled(void) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(HotFunctions) hot = hot_functions_new(3);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    int64_t sampled = 0, counted = 0;
    for (int scrape = 0; scrape < 60; scrape++) {
        g_autoptr(Profile) profile = profile_new(MODE_CPU);
        bool is_busy = scrape < 58;
        profile->span.until_us = is_busy ? G_TIME_SPAN_HOUR : 0;
        for (int i = 0; is_busy && i<600; i++, sampled += scrape> 0)
            add_sample(profile, "shop", i < 300 ? g_rand_int_range(random, 0, 8) : scrape * 600 + i, 1);
        hot_functions_add(hot, profile);
        counted += check_scrape(hot, seen, 3 + 1);
    }
    g_assert_cmpint(counted, ==, sampled);
}

static void test_services_are_cut_apart(void) {
    g_autoptr(Profile) window = profile_new(MODE_CPU);
    for (int i = 0; i < 10; i++)
        add_sample(window, i % 2 ? "odd" : "even", i / 4, MAX_PIECE_DEPTH + i / 4);
    g_autoptr(GHashTable) labels = pieces_labels(NULL, NULL);
    g_autoptr(GArray) pieces = pieces_of_window(window, &(PieceSettings){labels, DEFAULT_PIECE_BYTES, 3});
    g_assert_cmpuint(pieces->len, ==, 2);
    for (guint i = 0; i < pieces->len; i++)
        g_assert_cmpint(g_array_index(pieces, Piece, i).samples, ==, 5);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/fleet/counters-grow-by-what-was-sampled", test_counters_grow_by_what_was_sampled);
    g_test_add_func("/fleet/services-are-cut-apart", test_services_are_cut_apart);
    return g_test_run();
}
