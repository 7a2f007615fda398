/* Reads CPython's simplest objects from outside a process. */
#include "daemon/python/objects.h"

#include <string.h>
#include <sys/uio.h>

bool objects_read(pid_t pid, uint64_t address, void *to, size_t bytes) {
    struct iovec local = {to, bytes}, remote = {GSIZE_TO_POINTER(address), bytes};
    return process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)bytes;
}

GBytes *objects_read_contents(pid_t pid, const struct python_layout *layout, uint64_t address, bool is_text,
                              size_t max_bytes, uint32_t *width) {
    struct object_copy object = {0};
    if (!objects_read(pid, address, &object, MIN(contents_header_bytes(layout, is_text), OBJECT_BYTES)))
        return NULL;
    struct contents contents =
        is_text ? text_contents(layout, &object, address) : bytes_contents(layout, &object, address);
    if (contents.bytes > max_bytes ||
        (contents.indirect &&
         !objects_read(pid, contents.address, &contents.address, sizeof contents.address)))
        return NULL;
    g_autofree void *data = g_malloc(contents.bytes);
    if (!objects_read(pid, contents.address, data, contents.bytes))
        return NULL;
    *width = contents.width;
    return g_bytes_new_take(g_steal_pointer(&data), contents.bytes);
}

static void append_character(GString *text, gunichar character) {
    /* The second range is how CPython keeps the bytes of a path that are not UTF-8 (surrogateescape). */
    if ((character && character < 0x80) || (character >= 0xdc80 && character <= 0xdcff))
        g_string_append_c(text, (char)character);
    else if (!character)
        g_string_append(text, "\\x00");
    else if (!g_unichar_validate(character))
        g_string_append_printf(text, "\\u%04x", character);
    else
        g_string_append_unichar(text, character);
}

char *objects_decode_text(const uint8_t *characters, size_t bytes, uint32_t width) {
    if (!width || width > sizeof(gunichar))
        return g_strndup(bytes ? (const char *)characters : "", bytes);
    GString *text = g_string_sized_new(bytes);
    for (size_t at = 0; at + width <= bytes; at += width) {
        gunichar character = 0;
        memcpy(&character, characters + at, width);
        append_character(text, character);
    }
    return g_string_free(text, FALSE);
}
