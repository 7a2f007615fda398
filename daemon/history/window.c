/* A closed window. */
#include "daemon/history/window.h"

static void clear_part(gpointer data) {
    WindowPart *part = data;
    process_record_unref(part->record);
    block_unref(part->block);
}

Window *window_new(void) {
    Window *window = g_atomic_rc_box_new0(Window);
    window->parts = g_array_new(FALSE, FALSE, sizeof(WindowPart));
    g_array_set_clear_func(window->parts, clear_part);
    window->records = g_ptr_array_new_with_free_func((GDestroyNotify)process_record_unref);
    window->functions = g_array_new(FALSE, FALSE, sizeof(NamedFunction));
    window->names = g_string_chunk_new(4096);
    return window;
}

Window *window_ref(Window *window) {
    return g_atomic_rc_box_acquire(window);
}

static void clear_window(gpointer data) {
    Window *window = data;
    g_array_unref(window->parts);
    g_ptr_array_unref(window->records);
    g_array_unref(window->functions);
    g_string_chunk_free(window->names);
}

void window_unref(Window *window) {
    g_atomic_rc_box_release_full(window, clear_window);
}

static int compare_ids(int64_t one, int64_t other) {
    return (one > other) - (one < other);
}

static int compare_id_to_function(const void *id, const void *function) {
    return compare_ids(*(const int64_t *)id, ((const NamedFunction *)function)->id);
}

static int compare_id_to_part(const void *id, const void *part) {
    return compare_ids(*(const int64_t *)id, ((const WindowPart *)part)->record->origin);
}

static void *search(GArray *array, int64_t id, GCompareFunc compare) {
    return array->len ? bsearch(&id, array->data, array->len, g_array_get_element_size(array), compare)
                      : NULL;
}

const Function *window_find_function(const Window *window, int64_t id) {
    const NamedFunction *found = search(window->functions, id, compare_id_to_function);
    return found ? &found->function : NULL;
}

Block *window_find_block(const Window *window, int64_t origin) {
    const WindowPart *found = search(window->parts, origin, compare_id_to_part);
    return found ? found->block : NULL;
}
