/* Opens libdw on a file that is already mapped, and keeps the file from running away with it. */
#include "daemon/native/dwarf_handle.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

#define MAX_CPU_NS 400000000

/* Global because a signal handler can reach nothing else. */
static DwarfHandle *volatile watched[2];
static timer_t timer;

/* One call can take a time that grows with the square of a file's size, and cannot be left from outside.
 * But every list in DWARF ends at a zero. */
static void on_time_out(G_GNUC_UNUSED int number) {
    for (size_t i = 0; i < G_N_ELEMENTS(watched); i++)
        for (size_t j = 0; watched[i] && watched[i]->dwarf && j < DWARF_SECTION_COUNT; j++)
            elf_file_blank(watched[i]->file, watched[i]->sections[j]);
}

static gpointer create_timer(G_GNUC_UNUSED gpointer unused) {
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM, ._sigev_un._tid = gettid()};
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = on_time_out, .sa_flags = SA_RESTART}, NULL);
    return GINT_TO_POINTER(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0);
}

/* libdw never sees the file's own headers, where it would find sections to inflate without bound. */
bool dwarf_handle_open(DwarfHandle *handle, ElfFile *file, Dwarf *shared) {
    static GOnce once = G_ONCE_INIT;
    if (handle->dwarf)
        return true;
    if (!g_once(&once, create_timer, NULL) || elf_file_is_damaged(file) || elf_file_has_blanks(file))
        return false;
    *handle = (DwarfHandle){.file = file, .image = dwarf_image_for(file)};
    elf_version(EV_CURRENT);
    handle->elf = elf_memory((char *)&handle->image, sizeof handle->image);
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++) {
        Bytes contents = handle->sections[i] = elf_file_named_contents(file, handle->image.names[i]);
        Elf_Data *data = elf_getdata(elf_getscn(handle->elf, 1 + i), NULL);
        if (data) {
            data->d_buf = (void *)contents.data;
            data->d_size = contents.size;
        }
    }
    handle->dwarf = handle->elf ? dwarf_begin_elf(handle->elf, DWARF_C_READ, NULL) : NULL;
    if (handle->dwarf) /* Without one, libdw would go looking for a file. */
        dwarf_setalt(handle->dwarf, shared ?: handle->dwarf);
    else
        dwarf_handle_close(handle);
    return handle->dwarf;
}

void dwarf_handle_close(DwarfHandle *handle) {
    g_clear_pointer(&handle->dwarf, dwarf_end);
    g_clear_pointer(&handle->elf, elf_end);
}

void dwarf_watch_begin(DwarfHandle *handle, DwarfHandle *shared) {
    watched[0] = handle;
    watched[1] = shared;
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = MAX_CPU_NS}, NULL);
}

bool dwarf_watch_end(void) {
    timer_settime(timer, 0, &(struct itimerspec){0}, NULL);
    bool in_time = !elf_file_has_blanks(watched[0]->file);
    watched[0] = watched[1] = NULL;
    return in_time;
}
