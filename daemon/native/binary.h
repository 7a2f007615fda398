/* One ELF file that processes map: its unwind rules and its names. Main thread only.
 * The file is anyone's: it may be malformed, and may shrink or change at any time. */
#pragma once

#include "daemon/deadline.h"
#include "daemon/functions.h"
#include "daemon/native/elf_file.h"

#include <sys/types.h>

typedef struct Binary Binary;

/* Takes over `fd`, keeps no descriptor open, and does no work that grows with the file's size. `path` is what
 * process `pid` calls the file; debug files are sought under that process's root and under ours.
 * Never fails: with fd -1, or a file that is not ELF, the binary has a name and nothing else. */
Binary *binary_new(int fd, const char *path, pid_t pid);
/* The vDSO, which is the same in every 64-bit process. */
Binary *binary_new_vdso(void);
void binary_free(Binary *binary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Binary, binary_free)

/* Debug files are then sought within the deadline, and used only if they are the owner's or anyone may read
 * them. */
void binary_set_owner(Binary *binary, uid_t owner, uint32_t account, Deadline *deadline);

/* The mapped file, or NULL. It belongs to the binary. */
const ElfFile *binary_elf(Binary *binary);

/* What to add to the file's virtual addresses to get the process's, given one executable mapping. */
uint64_t binary_bias(const Binary *binary, uint64_t mapping_start, uint64_t file_offset);

/* Says that this file is CPython: its functions are KIND_INTERPRETER, and `eval_address` is the virtual
 * address of the function that evaluates frames. */
void binary_mark_interpreter(Binary *binary, uint64_t eval_address);

/* Drops caches that have not been used for a few calls. Call it about once a minute. */
void binary_trim(Binary *binary);

/* About how much memory its debug information takes. */
size_t binary_debug_bytes(const Binary *binary);
/* `forget` closes libdw's view of the file, and drops its indexes if no new address has needed them since the
 * last call. Names already found stay. */
void binary_rest(Binary *binary, bool forget);
