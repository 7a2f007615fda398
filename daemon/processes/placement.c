/* Reads a systemd unit, a container and a pod out of a cgroup's path. */
#include "daemon/processes/placement.h"

#include "include/text.h"

#include <stdbool.h>
#include <string.h>

#define CONTAINER_ID_DIGITS 64
#define SHORT_ID_DIGITS 12
#define POD_ID_BYTES 36
#define HEX_DIGITS "0123456789abcdef"
#define LXC_PREFIX "lxc.payload."

static void set_text(char **field, const char *text, size_t bytes) {
    g_free(*field);
    *field = text_printable(text, bytes);
}

/* As in docker-ID.scope, cri-containerd-ID.scope, crio-ID.scope, libpod-ID.scope and plain ID. */
static const char *find_container_id(const char *name) {
    if (strstr(name, "conmon")) /* The runtime's monitor carries the ID too. */
        return NULL;
    for (size_t digits; *name; name += MAX(digits, 1))
        if ((digits = strspn(name, HEX_DIGITS)) == CONTAINER_ID_DIGITS)
            return name;
    return NULL;
}

/* systemd's driver writes the UID's dashes as underscores. Static pods have no dashes. */
static void find_pod(Placement *placement, const char *name) {
    for (const char *at = name; (at = strstr(at, "pod")); at++) {
        size_t bytes = strspn(at + strlen("pod"), HEX_DIGITS "-_");
        if (bytes == POD_ID_BYTES || bytes == POD_ID_BYTES - 4) {
            set_text(&placement->pod, at + strlen("pod"), bytes);
            g_strdelimit(placement->pod, "_", '-');
        }
    }
}

static void read_directory(Placement *placement, const char *name) {
    bool is_service = g_str_has_suffix(name, ".service");
    if (is_service || g_str_has_suffix(name, ".scope")) {
        set_text(&placement->unit, name, strlen(name));
        /* A user's manager is no service: all that they start from a desktop lies below it. */
        if (is_service && !g_str_has_prefix(name, "user@"))
            set_text(&placement->service, name, strlen(name) - strlen(".service"));
    }
    find_pod(placement, name);
    const char *id = find_container_id(name);
    if (id) {
        set_text(&placement->container, id, CONTAINER_ID_DIGITS);
        set_text(&placement->service, id, SHORT_ID_DIGITS);
    } else if (g_str_has_prefix(name, LXC_PREFIX)) {
        name += strlen(LXC_PREFIX);
        set_text(&placement->container, name, strlen(name));
        set_text(&placement->service, name, strlen(name));
    }
}

Placement *placement_new(const char *text) {
    Placement *placement = g_new(Placement, 1);
    *placement = (Placement){g_strdup(""), g_strdup(""), g_strdup(""), g_strdup("")};
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (!g_str_has_prefix(*line, "0::"))
            continue;
        g_auto(GStrv) names = g_strsplit(*line, "/", -1);
        for (char **name = names + 1; *name; name++)
            read_directory(placement, *name);
    }
    return placement;
}

void placement_free(Placement *placement) {
    g_free(placement->unit);
    g_free(placement->container);
    g_free(placement->pod);
    g_free(placement->service);
    g_free(placement);
}
