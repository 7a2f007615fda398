/* Reads the objects of a running interpreter, within a budget. */
#include "daemon/python/heap.h"

#include <string.h>

#define READS_PER_JOB 500000
/* Copying this much costs about as much as the system call. */
#define BYTES_PER_READ 1024
#define MAX_TYPES 4096
/* No page is smaller. */
#define PAGE_BYTES 4096
#define MAX_SNAPSHOT_PAGES 1024

void heap_init(Heap *heap, pid_t pid, const Python *python, uint64_t bias) {
    *heap = (Heap){.pid = pid,
                   .python = *python,
                   .bias = bias,
                   .objects = object_layout_of(python),
                   .types = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void heap_clear(Heap *heap) {
    g_hash_table_unref(heap->types);
}

void heap_begin_job(Heap *heap) {
    heap->reads_left = READS_PER_JOB;
    g_hash_table_remove_all(heap->types);
}

static bool spend(Heap *heap, size_t bytes) {
    heap->reads_left -= 1 + (int64_t)(bytes / BYTES_PER_READ);
    return heap->reads_left >= 0;
}

static const uint8_t *snapshot_page(Heap *heap, uint64_t address) {
    uint8_t *page = g_hash_table_lookup(heap->pages, GSIZE_TO_POINTER(address));
    if (page)
        return page;
    g_autofree uint8_t *copy = g_malloc(PAGE_BYTES);
    bool has_room = g_hash_table_size(heap->pages) < MAX_SNAPSHOT_PAGES && spend(heap, 2 * PAGE_BYTES);
    heap->has_gaps |= !has_room;
    if (has_room && objects_read(heap->pid, address, copy, PAGE_BYTES))
        g_hash_table_insert(heap->pages, GSIZE_TO_POINTER(address), page = g_steal_pointer(&copy));
    return page;
}

bool heap_read(Heap *heap, uint64_t address, void *to, size_t bytes) {
    if (!spend(heap, bytes))
        return false;
    if (!heap->pages)
        return objects_read(heap->pid, address, to, bytes);
    for (size_t done = 0, part; done < bytes; done += part) {
        size_t offset = (address + done) % PAGE_BYTES;
        const uint8_t *page = snapshot_page(heap, address + done - offset);
        if (!page)
            return false;
        part = MIN(bytes - done, PAGE_BYTES - offset);
        memcpy((uint8_t *)to + done, page + offset, part);
    }
    return true;
}

void heap_begin_snapshot(Heap *heap) {
    heap->pages = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    heap->has_gaps = false;
}

static gboolean has_changed(gpointer address, gpointer page, gpointer heap) {
    uint8_t now[PAGE_BYTES];
    return !objects_read(((Heap *)heap)->pid, GPOINTER_TO_SIZE(address), now, sizeof now) ||
           memcmp(now, page, sizeof now) != 0;
}

bool heap_end_snapshot(Heap *heap) {
    g_autoptr(GHashTable) pages = g_steal_pointer(&heap->pages);
    if (!heap->has_gaps && !g_hash_table_find(pages, has_changed, heap))
        return true;
    g_hash_table_remove_all(heap->types);
    return false;
}

uint64_t heap_word(Heap *heap, uint64_t address) {
    uint64_t word;
    return heap_read(heap, address, &word, sizeof word) ? word : 0;
}

size_t heap_interpreters(Heap *heap, uint64_t interpreters[MAX_INTERPRETERS]) {
    const struct interpreter *file = &heap->python.interpreter;
    size_t count = 0;
    for (uint64_t at = heap_word(heap, heap->bias + file->variables.interpreters);
         at && count < MAX_INTERPRETERS; at = heap_word(heap, at + file->layout.interpreter_next))
        interpreters[count++] = at;
    return count;
}

/* A name can end just before a page that is not mapped. */
static void read_type_name(Heap *heap, uint64_t address, HeapType *type) {
    const size_t room = sizeof type->name - 1;
    size_t first = MIN(room, PAGE_BYTES - address % PAGE_BYTES);
    if (heap_read(heap, address, type->name, first) && first < room)
        (void)heap_read(heap, address + first, type->name + first, room - first);
}

const HeapType *heap_type_at(Heap *heap, uint64_t type) {
    static const HeapType UNREADABLE;
    HeapType *known = g_hash_table_lookup(heap->types, GSIZE_TO_POINTER(type));
    if (known)
        return known;
    uint64_t words[TYPE_DICT_OFFSET / sizeof(uint64_t) + 1];
    if (g_hash_table_size(heap->types) == MAX_TYPES ||
        !heap_read(heap, type + heap->python.interpreter.layout.type_name, words, sizeof words))
        return &UNREADABLE;
    known = g_new(HeapType, 1);
    *known = (HeapType){type, words[TYPE_FLAGS / sizeof *words], words[TYPE_BASIC_SIZE / sizeof *words],
                        (int64_t)words[TYPE_DICT_OFFSET / sizeof *words], ""};
    read_type_name(heap, words[0], known);
    g_hash_table_insert(heap->types, GSIZE_TO_POINTER(type), known);
    return known;
}

const HeapType *heap_type_of(Heap *heap, uint64_t object) {
    return heap_type_at(heap, heap_word(heap, object + heap->python.interpreter.layout.object_type));
}

char *heap_text(Heap *heap, uint64_t object) {
    const struct python_layout *layout = &heap->python.interpreter.layout;
    if (!(heap_type_of(heap, object)->flags & (layout->text_state ? TYPE_IS_TEXT : TYPE_IS_BYTES)))
        return NULL;
    uint32_t width;
    g_autoptr(GBytes) text =
        objects_read_contents(heap->pid, layout, object, true, MAX_HEAP_TEXT_BYTES, &width);
    size_t bytes = text ? g_bytes_get_size(text) : 0;
    /* That took two reads, and decoding is slower than copying. */
    if (!spend(heap, BYTES_PER_READ + 16 * bytes) || !text)
        return NULL;
    return objects_decode_text(g_bytes_get_data(text, NULL), bytes, width);
}
