/* A command line, and a cgroup's path. */
#include "daemon/processes/placement.h"
#include "daemon/processes/program_name.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GString) arguments = g_string_new_len("python3", sizeof "python3");
    g_string_append_len(arguments, (const char *)data, (gssize)size);
    g_free(program_name_from_arguments(arguments->str, arguments->len));
    g_autofree char *cgroup = g_strconcat("0::/", arguments->str + sizeof "python3", NULL);
    g_autoptr(Placement) placement = placement_new(cgroup);
    g_assert_true(g_utf8_validate(placement->service, -1, NULL));
    return 0;
}
