/* Tells memory that a process kept from memory that it gave back. */
#include "daemon/recordings/ledger.h"

#include "daemon/clock.h"

#include <xxhash.h>

#define MAX_SITES 16384
/* Stands for 128 GiB or more. Further gains count as kept. */
#define MAX_GAINS (1 << 18)
/* A program that gains this much after a release, or runs this long, was not clearing up at its end. */
#define GOING_ON_BYTES (INT64_C(2) << 20)
#define GOING_ON_NS NS_PER_SECOND

/* A stack at which memory was gained. */
typedef struct {
    uint64_t hash;
    Sample *sample;
    int64_t gains, gained_bytes, returned_bytes;
} Site;

typedef struct {
    uint64_t address;
    Site *site;
    int64_t bytes;
    /* Once it has been given back: when, and how much the process had gained by then. */
    int64_t time_ns, total_bytes;
} Gain;

struct Ledger {
    const SampleSink *sink;
    GHashTable *sites; /* Hash -> Site */
    GTree *resident;   /* A set of Gain, by address. */
    GQueue given_back; /* Gain: lately, the oldest first. */
    int64_t total_bytes;
};

static void free_site(gpointer site) {
    g_free(((Site *)site)->sample);
    g_free(site);
}

/* A gain without a site comes before all others at its address, and serves to search. */
static gint compare_gains(gconstpointer one, gconstpointer other, G_GNUC_UNUSED gpointer unused) {
    const Gain *left = one, *right = other;
    if (left->address != right->address)
        return left->address < right->address ? -1 : 1;
    uintptr_t first = left->site ? (uintptr_t)left : 0, second = right->site ? (uintptr_t)right : 0;
    return (first > second) - (first < second);
}

Ledger *ledger_new(const SampleSink *sink) {
    Ledger *ledger = g_new(Ledger, 1);
    *ledger = (Ledger){.sink = sink,
                       .sites = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_site),
                       .resident = g_tree_new_full(compare_gains, NULL, g_free, NULL)};
    return ledger;
}

void ledger_free(Ledger *ledger) {
    g_tree_unref(ledger->resident);
    g_queue_clear_full(&ledger->given_back, g_free);
    g_hash_table_unref(ledger->sites);
    g_free(ledger);
}

static void count_returns(Ledger *ledger, int64_t now_ns) {
    for (Gain *gain;
         (gain = g_queue_peek_head(&ledger->given_back)) &&
         (ledger->total_bytes - gain->total_bytes >= GOING_ON_BYTES || now_ns - gain->time_ns >= GOING_ON_NS);
         g_free(g_queue_pop_head(&ledger->given_back)))
        gain->site->returned_bytes += gain->bytes;
}

void ledger_unmap(Ledger *ledger, const struct range_record *range) {
    count_returns(ledger, (int64_t)range->header.time_ns);
    if (range->moved_into >= range->start && range->moved_into < range->end)
        return;
    for (GTreeNode *node; (node = g_tree_lower_bound(ledger->resident, &(Gain){.address = range->start}));) {
        Gain *gain = g_tree_node_key(node);
        if (gain->address >= range->end)
            break;
        g_tree_steal(ledger->resident, gain);
        gain->address = range->moved_into;
        gain->time_ns = (int64_t)range->header.time_ns;
        gain->total_bytes = ledger->total_bytes;
        if (range->moved_into)
            g_tree_insert(ledger->resident, gain, NULL);
        else
            g_queue_push_tail(&ledger->given_back, gain);
    }
}

/* Counts go with the bytes, so that they still say how sure a figure is. */
static void emit_share(const Ledger *ledger, const Site *site, int64_t bytes, SampleFlags flags) {
    if (bytes <= 0)
        return;
    Sample sample = *site->sample;
    sample.flags |= flags;
    sample.value = bytes;
    sample.repeats = MAX(1, (int64_t)((double)site->gains * bytes / site->gained_bytes)) - 1;
    ledger->sink->add_sample(ledger->sink->self, &sample);
}

void ledger_settle(Ledger *ledger, bool is_exit) {
    /* A site that has been giving back what it gains is not clearing up, even at the end. */
    for (Gain *gain; (gain = g_queue_pop_head(&ledger->given_back)); g_free(gain))
        if (!is_exit || 2 * gain->site->returned_bytes >= gain->site->gained_bytes)
            gain->site->returned_bytes += gain->bytes;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ledger->sites);
    for (Site *site; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&site);) {
        emit_share(ledger, site, site->gained_bytes - site->returned_bytes, 0);
        emit_share(ledger, site, site->returned_bytes, SAMPLE_TRANSIENT);
    }
    g_tree_remove_all(ledger->resident);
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

void ledger_gain(Ledger *ledger, const Sample *sample, uint64_t address) {
    if (g_hash_table_size(ledger->sites) == MAX_SITES)
        ledger_settle(ledger, false);
    Gain gain = {.address = address, .site = find_site(ledger, sample), .bytes = sample->value};
    gain.site->gains++;
    gain.site->gained_bytes += gain.bytes;
    ledger->total_bytes += gain.bytes;
    if (g_tree_nnodes(ledger->resident) < MAX_GAINS)
        g_tree_insert(ledger->resident, g_memdup2(&gain, sizeof gain), NULL);
    count_returns(ledger, sample->time_ns);
}
