/* Looks for debug files where GDB does, under the process's root and then under ours. */
#include "daemon/native/debug_files.h"

#include "include/cleanup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <zlib.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_BUILD_ID_BYTES 64
#define MAX_CHECKSUMMED_BYTES (256 << 20)
#define MAX_PATHS 4

typedef struct {
    pid_t pid;
    uid_t owner, author;
    char *paths[MAX_PATHS]; /* Any may be NULL. */
    int found[2 * MAX_PATHS];
    size_t found_count;
} Lookup;

static void clear_lookup(gpointer job) {
    Lookup *lookup = job;
    for (size_t i = 0; i < MAX_PATHS; i++)
        g_free(lookup->paths[i]);
    for (size_t i = 0; i < lookup->found_count; i++)
        close(lookup->found[i]);
}

/* O_PATH first, because opening a device or a FIFO has effects. A user's file system could hang any later
 * page fault, and the names in a file that is not for the owner's eyes must not reach the owner's profile. */
static int open_inside(int root, const char *path, uid_t owner, uid_t author) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    g_auto(Descriptor) found = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    struct stat status;
    struct statfs file_system;
    if (found < 0 || fstat(found, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        !(status.st_mode & S_IROTH || status.st_uid == owner || owner == 0) ||
        (status.st_uid != 0 && status.st_uid != author) || fstatfs(found, &file_system) != 0 ||
        file_system.f_type == FUSE_SUPER_MAGIC)
        return -1;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", found);
    return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static void run_lookup(void *job) {
    Lookup *lookup = job;
    g_autofree char *process_root = g_strdup_printf("/proc/%d/root", lookup->pid);
    const char *roots[] = {process_root, "/"};
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        g_auto(Descriptor) root = open(roots[i], O_PATH | O_CLOEXEC);
        for (size_t j = 0; root >= 0 && j < MAX_PATHS; j++) {
            int file =
                lookup->paths[j] ? open_inside(root, lookup->paths[j], lookup->owner, lookup->author) : -1;
            if (file >= 0)
                lookup->found[lookup->found_count++] = file;
        }
    }
}

static char *path_by_build_id(Bytes build_id) {
    if (build_id.size < 2 || build_id.size > MAX_BUILD_ID_BYTES)
        return NULL;
    GString *path = g_string_new(DEBUG_DIRECTORY "/.build-id/");
    for (size_t i = 0; i < build_id.size; i++)
        g_string_append_printf(path, "%02x%s", build_id.data[i], i == 0 ? "/" : "");
    return g_string_free(g_string_append(path, ".debug"), FALSE);
}

static bool belongs(const ElfFile *candidate, Bytes build_id, uint32_t checksum) {
    Bytes bytes = elf_file_bytes(candidate), its_id = elf_file_build_id(candidate);
    if (build_id.size)
        return its_id.size == build_id.size && bytes_match(its_id, 0, build_id.data, build_id.size);
    return bytes.size <= MAX_CHECKSUMMED_BYTES && crc32_z(0, bytes.data, bytes.size) == checksum;
}

/* Takes over the paths. */
static ElfFile *find(const Origin *origin, Lookup *paths, Bytes build_id, uint32_t checksum) {
    Lookup *lookup = g_atomic_rc_box_dup(sizeof *paths, paths);
    lookup->pid = origin->pid;
    lookup->owner = origin->owner;
    lookup->author = origin->author;
    if (!origin->deadline)
        run_lookup(lookup);
    bool in_time = !origin->deadline ||
                   deadline_run_rationed(origin->deadline, origin->account, run_lookup, lookup, clear_lookup);
    ElfFile *file = NULL;
    for (size_t i = 0; in_time && !file && i < lookup->found_count; i++) {
        file = elf_file_new(lookup->found[i]);
        /* A debuglink often bears the binary's own name, and so finds the stripped binary first. */
        if (file && (!(elf_file_named_contents(file, ".symtab").size ||
                       elf_file_named_contents(file, ".debug_str").size) ||
                     !belongs(file, build_id, checksum)))
            g_clear_pointer(&file, elf_file_free);
    }
    g_atomic_rc_box_release_full(lookup, clear_lookup);
    return file;
}

ElfFile *debug_file_find(const Origin *origin, const ElfFile *binary) {
    Bytes build_id = elf_file_build_id(binary), link = elf_file_named_contents(binary, ".gnu_debuglink");
    Lookup lookup = {.paths = {path_by_build_id(build_id)}};
    g_autofree char *name = bytes_string(link, 0, NAME_MAX);
    uint32_t checksum = 0;
    if (*name && !strchr(name, '/') &&
        bytes_copy(link, link.size - sizeof checksum, &checksum, sizeof checksum)) {
        g_autofree char *directory = g_path_get_dirname(origin->path);
        lookup.paths[1] = g_build_filename(directory, name, NULL);
        lookup.paths[2] = g_build_filename(directory, ".debug", name, NULL);
        lookup.paths[3] = g_build_filename(DEBUG_DIRECTORY, directory, name, NULL);
    }
    return lookup.paths[0] || lookup.paths[1] ? find(origin, &lookup, build_id, checksum) : NULL;
}

ElfFile *debug_file_find_shared(const Origin *origin, Bytes link) {
    g_autofree char *name = bytes_string(link, 0, PATH_MAX);
    g_autofree char *directory = g_path_get_dirname(origin->path);
    Bytes build_id = bytes_from(link, strlen(name) + 1);
    if (!build_id.size)
        return NULL;
    Lookup lookup = {.paths = {path_by_build_id(build_id),
                               g_build_filename(g_path_is_absolute(name) ? "/" : directory, name, NULL)}};
    return find(origin, &lookup, build_id, 0);
}
