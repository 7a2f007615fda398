/* A binary's cache of all that unwinding needs to know about an address: a hit is one probe. */
#pragma once

#include "daemon/native/binary_parts.h"

typedef enum {
    RULE_NONE,     /* Nothing is known: the caller has to be searched for. */
    RULE_OFFSETS,  /* The site holds the whole rule. */
    RULE_ROW,      /* It takes a row of CFI. */
    RULE_PROLOGUE, /* Offsets as the function's first instructions imply them: a good guess. */
    RULE_SIGNAL,   /* The kernel's signal frame follows. */
    RULE_OUTERMOST,
} RuleKind;

typedef struct {
    uint32_t key;       /* The address's low half: no code spans more. 0 is a free slot. */
    int32_t cfa_offset; /* With RULE_ROW, the row's index. */
    uint8_t cfa_register;
    uint8_t rule : 3;
    uint8_t ends_call : 1; /* The next address can be a return address. */
    uint8_t is_eval : 1;
    uint8_t is_signal_frame : 1;
    uint8_t frame_count;              /* 0 until the site is named. */
    int8_t saved_at[PRESERVED_COUNT]; /* In words from the CFA; 0 if the register still has its value. */
    union {
        Frame frame; /* If there is just one. */
        Frame *frames;
    };
} Site;

struct Sites {
    Site *slots;
    uint32_t mask; /* The number of slots, less one. */
    uint32_t count;
    uint32_t generation; /* Of the function table. */
    uint32_t idle_trims;
    GArray *rows;
};

void sites_clear(Sites *sites);
/* False once the cache has long been unused. */
bool sites_trim(Sites *sites);

static inline Site *sites_slot(const Sites *sites, uint32_t key) {
    uint32_t index = key * 0x9e3779b97f4a7c15ULL >> 32;
    for (;; index++) {
        Site *site = &sites->slots[index & sites->mask];
        if (site->key == key || site->key == 0)
            return site;
    }
}

static inline uint32_t site_key(uint64_t address) {
    return (uint32_t)address ? (uint32_t)address : 1;
}

/* Whether the cache has slots, with names of this generation. */
static inline bool sites_use(Sites *sites, uint32_t generation) {
    sites->idle_trims = 0;
    return sites->generation == generation;
}

static inline Site *sites_find(Sites *sites, uint64_t address, uint32_t generation) {
    if (!sites_use(sites, generation))
        return NULL;
    Site *site = sites_slot(sites, site_key(address));
    return site->key ? site : NULL;
}

/* Adds an unnamed site. Sets `moved` if that voided the pointers to the binary's other sites. */
Site *sites_add(Binary *binary, uint64_t address, uint32_t generation, bool *moved);
void site_name(Site *site, Binary *binary, uint64_t address, FunctionTable *functions);

/* The call that returns to `return_address`. Not cached. */
CallKind call_before(Binary *binary, uint64_t return_address, uint64_t *target);
