/* Opens the file behind another process's mapping. */
#include "daemon/processes/open_mapped.h"

#include "include/cleanup.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>

/* Older linkers leave holes of 2 MiB in small libraries. */
#define MAX_HOLLOW_BYTES (8 << 20)
#define MAX_BYTES_PER_STORED_BYTE 16
#define MAX_QUESTIONS 100
#define DELETED_SUFFIX " (deleted)"

typedef struct {
    pid_t pid, thread_id;
    struct mapping_record mapping;
    int confirmer;
    OpenOutcome outcome;
    Descriptor file;
    char *path;
} Opening;

static void clear_opening(gpointer job) {
    Opening *opening = job;
    if (opening->file >= 0)
        close(opening->file);
    g_free(opening->path);
}

/* O_PATH, because opening a device or a FIFO has effects. */
static int find_mapped(pid_t task, const struct mapping_record *mapping) {
    g_autofree char *link =
        g_strdup_printf("/proc/%d/map_files/%llx-%llx", task, mapping->start, mapping->end);
    return open(link, O_PATH | O_CLOEXEC);
}

static bool maps_as_recorded(const Opening *opening, int file) {
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0);
    if (page == MAP_FAILED)
        return false;
    struct file_question question = {(uintptr_t)page, opening->mapping.file};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &question, .ctx_size_in = sizeof question);
    for (int asked = 0; asked < MAX_QUESTIONS; asked++) {
        if (bpf_prog_test_run_opts(opening->confirmer, &run) != 0 || run.retval != ANSWER_ASK_AGAIN)
            break;
        g_usleep(100);
    }
    munmap(page, 1);
    return run.retval == ANSWER_YES;
}

/* Mapping a file of FUSE, which an overlay may hide, can wait for its server with the whole address space
 * locked. So a child does that, in an address space of its own. It shares the descriptors, since closing its
 * copies could wait too. */
static OpenOutcome confirm_file(const Opening *opening, int file) {
    struct statfs file_system;
    if (fstatfs(file, &file_system) == 0 && file_system.f_type != FUSE_SUPER_MAGIC &&
        file_system.f_type != OVERLAYFS_SUPER_MAGIC)
        return maps_as_recorded(opening, file) ? OPEN_DONE : OPEN_MISSED;
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES, NULL, NULL, NULL, NULL);
    if (child == 0)
        _exit(!maps_as_recorded(opening, file));
    if (child < 0)
        return OPEN_PUT_OFF;
    int status;
    return waitpid(child, &status, __WALL) == child && status == 0 ? OPEN_DONE : OPEN_MISSED;
}

/* Holes cost a file's maker nothing, and its reader time and memory. Compression alone makes none. */
static bool is_hollow(int file, const struct stat *status) {
    return status->st_size > MAX_HOLLOW_BYTES + status->st_blocks * S_BLKSIZE * MAX_BYTES_PER_STORED_BYTE &&
           lseek(file, 0, SEEK_HOLE) < status->st_size;
}

static OpenOutcome copy_to_memory(int file, size_t bytes, int *result) {
    g_auto(Descriptor) copy = memfd_create("mapped file", MFD_CLOEXEC);
    if (copy < 0)
        return OPEN_PUT_OFF;
    for (off_t at = 0; (size_t)at < bytes;)
        if (sendfile(copy, file, &at, bytes - at) <= 0)
            return OPEN_FAILED;
    *result = g_steal_fd(&copy);
    return OPEN_DONE;
}

static OpenOutcome outcome_of_error(int number) {
    return number == EMFILE || number == ENFILE || number == ENOMEM ? OPEN_PUT_OFF : OPEN_MISSED;
}

static OpenOutcome try_to_open(Opening *opening) {
    g_auto(Descriptor) found = find_mapped(opening->pid, &opening->mapping);
    if (found < 0) /* A process whose first thread has ended shows its mappings under the others alone. */
        found = find_mapped(opening->thread_id, &opening->mapping);
    if (found < 0)
        return errno == EPERM ? OPEN_FAILED : outcome_of_error(errno);
    struct stat status;
    if (fstat(found, &status) != 0 || !S_ISREG(status.st_mode))
        return opening->mapping.file_system == FUSE_SUPER_MAGIC ? OPEN_FAILED : OPEN_MISSED;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", found);
    g_auto(Descriptor) file = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return outcome_of_error(errno);
    OpenOutcome confirmed = confirm_file(opening, file);
    if (confirmed != OPEN_DONE)
        return confirmed;
    if (is_hollow(file, &status))
        return OPEN_FAILED;

    opening->path = g_file_read_link(link, NULL) ?: g_strdup(opening->mapping.name);
    if (g_str_has_suffix(opening->path, DELETED_SUFFIX))
        opening->path[strlen(opening->path) - strlen(DELETED_SUFFIX)] = '\0';
    /* A user's file system could hang any later page fault. */
    if (opening->mapping.file_system == FUSE_SUPER_MAGIC)
        return copy_to_memory(file, opening->mapping.file.bytes, &opening->file);
    opening->file = g_steal_fd(&file);
    return OPEN_DONE;
}

static void run_opening(void *job) {
    ((Opening *)job)->outcome = try_to_open(job);
}

OpenOutcome open_mapped(Sampler *sampler, Deadline *deadline, const struct process_record *process,
                        const struct mapping_record *mapping, int *descriptor, char **path) {
    Opening *opening = g_atomic_rc_box_new(Opening);
    *opening = (Opening){.pid = (pid_t)process->key.pid,
                         .thread_id = (pid_t)process->thread_id,
                         .mapping = *mapping,
                         .confirmer = sampler_file_confirmer(sampler),
                         .file = -1};
    /* One user's delay must not condemn a file that others map too. */
    OpenOutcome outcome = OPEN_PUT_OFF;
    if (deadline_run_rationed(deadline, process->account, run_opening, opening, clear_opening))
        outcome = opening->outcome;
    if (outcome == OPEN_DONE) {
        *descriptor = g_steal_fd(&opening->file);
        *path = g_steal_pointer(&opening->path);
    }
    g_atomic_rc_box_release_full(opening, clear_opening);
    return outcome;
}
