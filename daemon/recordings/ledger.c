/* Tells memory that a process kept from memory that it gave back. */
#include "daemon/recordings/ledger.h"

#include "daemon/recordings/thread_state.h"

#include <xxhash.h>

#define MAX_SITES 16384
/* Older runs are as good as kept, and the search for a match stays short. */
#define MAX_RUNS 4096
/* Each end of a gain and of its release is rounded to a sample of about this size. */
#define ROUNDING_BYTES (INT64_C(1) << 20)

/* A stack at which memory was gained or released. */
typedef struct {
    uint64_t hash;
    Sample *sample;
    int64_t gains, gained_bytes, returned_bytes;
    bool has_released; /* And the program went on, so that was no clearing up at its end. */
} Site;

/* Consecutive gains, or releases, at one site. */
typedef struct {
    Site *site;
    int64_t bytes;
} Run;

struct Ledger {
    const SampleSink *sink;
    GHashTable *sites; /* Hash -> Site */
    GArray *gains;     /* Run: not yet matched, the oldest first. */
    GArray *releases;  /* Run: since the last gain. */
};

static void free_site(gpointer site) {
    g_free(((Site *)site)->sample);
    g_free(site);
}

Ledger *ledger_new(const SampleSink *sink) {
    Ledger *ledger = g_new(Ledger, 1);
    *ledger = (Ledger){sink, g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_site),
                       g_array_new(FALSE, FALSE, sizeof(Run)), g_array_new(FALSE, FALSE, sizeof(Run))};
    return ledger;
}

void ledger_free(Ledger *ledger) {
    g_hash_table_unref(ledger->sites);
    g_array_unref(ledger->gains);
    g_array_unref(ledger->releases);
    g_free(ledger);
}

/* The newest run of about this size; else the newest that is larger; else the largest. */
static guint best_match(const GArray *gains, int64_t bytes) {
    guint larger = G_MAXUINT, largest = gains->len - 1;
    for (guint i = gains->len; i-- > 0;) {
        int64_t gained = g_array_index(gains, Run, i).bytes;
        if (ABS(gained - bytes) <= MIN(ROUNDING_BYTES + bytes / 16, bytes / 2))
            return i;
        if (gained > bytes && larger == G_MAXUINT)
            larger = i;
        if (gained > g_array_index(gains, Run, largest).bytes)
            largest = i;
    }
    return larger != G_MAXUINT ? larger : largest;
}

static void match_release(Ledger *ledger, int64_t bytes) {
    while (bytes > 0 && ledger->gains->len) {
        guint index = best_match(ledger->gains, bytes);
        Run *run = &g_array_index(ledger->gains, Run, index);
        /* A rounding error stays with the site, where it averages out, rather than eat another site's gain.
         */
        int64_t returned = bytes - run->bytes <= ROUNDING_BYTES ? bytes : run->bytes;
        run->site->returned_bytes += returned;
        run->bytes -= returned;
        bytes -= returned;
        if (run->bytes <= 0)
            g_array_remove_index(ledger->gains, index);
    }
}

static void match_releases(Ledger *ledger, bool is_exit) {
    for (guint i = 0; i < ledger->releases->len; i++) {
        Run *release = &g_array_index(ledger->releases, Run, i);
        if (!is_exit || release->site->has_released)
            match_release(ledger, release->bytes);
        release->site->has_released |= !is_exit;
    }
    g_array_set_size(ledger->releases, 0);
}

/* One sample for each that was taken, so that counts still say how sure a figure is. */
static void emit_share(const Ledger *ledger, const Site *site, int64_t bytes, SampleFlags flags) {
    Sample sample = *site->sample;
    sample.flags |= flags;
    for (int64_t count = MAX(1, site->gains * bytes / MAX(site->gained_bytes, 1)); bytes > 0; count--) {
        sample.value = bytes / count;
        bytes -= sample.value;
        ledger->sink->add_sample(ledger->sink->self, &sample);
    }
}

void ledger_settle(Ledger *ledger, bool is_exit) {
    match_releases(ledger, is_exit);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ledger->sites);
    for (Site *site; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&site);) {
        int64_t returned = MIN(site->returned_bytes, site->gained_bytes);
        emit_share(ledger, site, site->gained_bytes - returned, 0);
        emit_share(ledger, site, returned, SAMPLE_TRANSIENT);
    }
    g_array_set_size(ledger->gains, 0);
    g_hash_table_remove_all(ledger->sites);
}

static Site *find_site(Ledger *ledger, const Sample *sample) {
    uint64_t hash = XXH3_64bits_withSeed(sample->frames, sample->depth * sizeof(Frame), sample->thread_id);
    Site *site = g_hash_table_lookup(ledger->sites, &hash);
    if (!site) {
        site = g_new(Site, 1);
        *site = (Site){.hash = hash, .sample = sample_copy(sample)};
        g_hash_table_insert(ledger->sites, &site->hash, site);
    }
    return site;
}

static void extend_runs(GArray *runs, Site *site, int64_t bytes) {
    if (runs->len && g_array_index(runs, Run, runs->len - 1).site == site) {
        g_array_index(runs, Run, runs->len - 1).bytes += bytes;
        return;
    }
    if (runs->len == MAX_RUNS)
        g_array_remove_range(runs, 0, MAX_RUNS / 2);
    g_array_append_val(runs, ((Run){site, bytes}));
}

void ledger_add(Ledger *ledger, const Sample *sample) {
    if (g_hash_table_size(ledger->sites) == MAX_SITES)
        ledger_settle(ledger, false);
    Site *site = find_site(ledger, sample);
    if (sample->value < 0) {
        extend_runs(ledger->releases, site, -sample->value);
        Sample release = *sample;
        release.value = -sample->value;
        release.flags |= SAMPLE_RELEASED;
        ledger->sink->add_sample(ledger->sink->self, &release);
        return;
    }
    match_releases(ledger, false);
    site->gains++;
    site->gained_bytes += sample->value;
    extend_runs(ledger->gains, site, sample->value);
}
