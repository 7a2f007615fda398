/* Streams xz, zlib and zstd into a temporary file, within limits. The C library's DWARF alone takes
 * megabytes. */
#include "daemon/native/unpack.h"

#include "daemon/native/dwarf_image.h"
#include "include/cleanup.h"

#include <fcntl.h>
#include <lzma.h>
#include <sys/mman.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which glibc has only from 2.37. */
#define CHUNK_BYTES (64 << 10)
#define MAX_XZ_MEMORY_BYTES (80 << 20)
/* Real debug information shrinks about fourfold. */
#define MAX_EXPANSION 32

typedef struct {
    int fd;
    size_t size, limit;
} Scratch;

static void scratch_close(Scratch *scratch) {
    if (scratch->fd >= 0)
        close(scratch->fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scratch, scratch_close)

static Scratch scratch_open(size_t packed_bytes) {
    int fd = open("/var/tmp", O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    return (Scratch){.fd = fd >= 0 ? fd : memfd_create("debug information", MFD_CLOEXEC),
                     .limit = MIN(MAX_UNPACKED_BYTES, packed_bytes * MAX_EXPANSION + CHUNK_BYTES)};
}

static bool append(Scratch *scratch, const void *data, size_t size) {
    scratch->size += size;
    return scratch->size <= scratch->limit && write(scratch->fd, data, size) == (ssize_t)size;
}

ElfFile *unpack_mini_debug_info(const ElfFile *file) {
    Bytes packed = elf_file_named_contents(file, ".gnu_debugdata");
    lzma_stream stream = {.next_in = packed.data, .avail_in = packed.size};
    if (!packed.size || lzma_stream_decoder(&stream, MAX_XZ_MEMORY_BYTES, 0) != LZMA_OK)
        return NULL;
    g_auto(Scratch) scratch = scratch_open(packed.size);
    uint8_t chunk[CHUNK_BYTES];
    lzma_ret result;
    do {
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        result = lzma_code(&stream, LZMA_FINISH);
        if (!append(&scratch, chunk, sizeof chunk - stream.avail_out))
            result = LZMA_BUF_ERROR;
    } while (result == LZMA_OK);
    lzma_end(&stream);
    return result == LZMA_STREAM_END ? elf_file_new(scratch.fd) : NULL;
}

static bool append_zlib(Scratch *scratch, Bytes packed) {
    z_stream stream = {.next_in = packed.data, .avail_in = packed.size};
    if (inflateInit(&stream) != Z_OK)
        return false;
    uint8_t chunk[CHUNK_BYTES];
    int result;
    do {
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        result = inflate(&stream, Z_NO_FLUSH);
        if (!append(scratch, chunk, sizeof chunk - stream.avail_out))
            result = Z_BUF_ERROR;
    } while (result == Z_OK);
    inflateEnd(&stream);
    return result == Z_STREAM_END;
}

static bool append_zstd(Scratch *scratch, Bytes packed) {
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_inBuffer input = {packed.data, packed.size, 0};
    uint8_t chunk[CHUNK_BYTES];
    size_t wanted = 1; /* 0 at the end of a frame, of which there can be several. */
    for (bool goes_on = stream; goes_on && (wanted || input.pos < input.size);) {
        ZSTD_outBuffer output = {chunk, sizeof chunk, 0};
        wanted = ZSTD_decompressStream(stream, &output, &input);
        goes_on = !ZSTD_isError(wanted) && append(scratch, chunk, output.pos) &&
                  (output.pos || input.pos < input.size);
    }
    ZSTD_freeDStream(stream);
    return wanted == 0 && scratch->size <= scratch->limit;
}

static bool append_unpacked(Scratch *scratch, Bytes contents) {
    Elf64_Chdr header;
    if (!bytes_copy(contents, 0, &header, sizeof header) || header.ch_size > scratch->limit - scratch->size)
        return false;
    Bytes packed = bytes_from(contents, sizeof header);
    return header.ch_type == COMPRESSED_BY_ZSTD ? append_zstd(scratch, packed) : append_zlib(scratch, packed);
}

bool has_compressed_sections(const ElfFile *file) {
    Elf64_Shdr section;
    for (size_t i = 0; elf_file_section(file, i, &section); i++)
        if (section.sh_flags & SHF_COMPRESSED)
            return true;
    return false;
}

ElfFile *unpack_dwarf(const ElfFile *file) {
    DwarfImage image = dwarf_image_for(file);
    g_auto(Scratch) scratch = scratch_open(elf_file_bytes(file).size);
    if (!append(&scratch, &image, sizeof image))
        return NULL;
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++) {
        Elf64_Shdr section;
        if (!elf_file_find_section(file, image.names[i], &section))
            continue;
        Bytes contents = elf_file_contents(file, &section);
        image.sections[i].sh_offset = scratch.size;
        if (section.sh_flags & SHF_COMPRESSED ? !append_unpacked(&scratch, contents)
                                              : !append(&scratch, contents.data, contents.size))
            return NULL;
        image.sections[i].sh_size = scratch.size - image.sections[i].sh_offset;
    }
    return pwrite(scratch.fd, &image, sizeof image, 0) == sizeof image ? elf_file_new(scratch.fd) : NULL;
}
