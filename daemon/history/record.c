/* Records of processes, and ids. */
#include "daemon/history/record.h"

#include "daemon/clock.h"
#include "include/errors.h"

#include <string.h>

Instant instant_now(int64_t boot) {
    /* Being preempted between the two clocks must not look like a step of one. */
    for (;;) {
        int64_t wall_us = g_get_real_time();
        int64_t boot_us = boot_time_ns() / 1000;
        if (g_get_real_time() - wall_us < G_TIME_SPAN_MILLISECOND)
            return (Instant){boot, boot_us, wall_us};
    }
}

int64_t content_id(const int64_t *numbers, size_t number_count, const char *const *texts) {
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    for (size_t i = 0; i < number_count; i++) {
        int64_t little_endian = GINT64_TO_LE(numbers[i]);
        g_checksum_update(checksum, (const guchar *)&little_endian, sizeof little_endian);
    }
    for (; texts && *texts; texts++)
        g_checksum_update(checksum, (const guchar *)*texts, (gssize)strlen(*texts) + 1);
    uint64_t digest[4];
    gsize size = sizeof digest;
    g_checksum_get_digest(checksum, (guint8 *)digest, &size);
    return (int64_t)(GUINT64_FROM_LE(digest[0]) >> (64 - ID_BITS)) + 1;
}

int64_t function_id(const Function *function) {
    return content_id((int64_t[]){function->kind, function->first_line}, 2,
                      (const char *[]){function->name, function->file, function->object, NULL});
}

ProcessRecord *process_record_new(const ProcessRecord *model) {
    ProcessRecord copy = *model;
    ProcessInfo *info = &copy.info;
    char **texts[] = {&info->name, &info->service, &info->unit,   &info->container,
                      &info->pod,  &info->python,  &info->problem};
    size_t size = sizeof copy;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        size += (*texts[i] ? strlen(*texts[i]) : 0) + 1;
    ProcessRecord *record = g_atomic_rc_box_alloc(size);
    char *room = (char *)(record + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        char *end = g_stpcpy(room, *texts[i] ? *texts[i] : "");
        *texts[i] = room;
        room = end + 1;
    }
    if (!copy.id && info->key.pid)
        copy.id = content_id((int64_t[]){copy.boot, info->key.pid, info->key.started_ns}, 3, NULL);
    if (!copy.origin)
        copy.origin = content_id((int64_t[]){info->uid, info->gid, info->restricted}, 3,
                                 (const char *[]){info->name, info->service, info->unit, info->container,
                                                  info->pod, info->python, NULL});
    *record = copy;
    return record;
}

ProcessRecord *process_record_origin(const ProcessRecord *record) {
    ProcessRecord model = {.origin = record->origin, .info = record->info};
    model.info.key = (ProcessKey){0};
    model.info.ancestor_count = 0;
    model.info.problem = NULL;
    return process_record_new(&model);
}

ProcessRecord *process_record_ref(ProcessRecord *record) {
    return g_atomic_rc_box_acquire(record);
}

void process_record_unref(ProcessRecord *record) {
    g_atomic_rc_box_release(record);
}

bool process_record_is_later(const ProcessRecord *one, const ProcessRecord *other) {
    if (one->boot == other->boot && one->info.key.started_ns != other->info.key.started_ns)
        return one->info.key.started_ns > other->info.key.started_ns;
    if (one->last_window != other->last_window && one->last_window != STILL_RUNNING &&
        other->last_window != STILL_RUNNING)
        return one->last_window > other->last_window;
    /* An exec, or a change of user, within one window. */
    if (one->first_window == other->first_window && one->origin != other->origin)
        return one->last_window != other->last_window ? one->last_window > other->last_window
                                                      : one->ended_us >= other->ended_us;
    return one->first_window >= other->first_window;
}

bool viewer_check_process(const Viewer *viewer, const ProcessInfo *process, GError **error) {
    if (viewer_may_see_process(viewer, process))
        return true;
    return fail(error, ERROR_DENIED, "process %d %s: use sudo, or join the group smolder", process->key.pid,
                viewer->uid != process->uid ? "belongs to another user"
                : viewer->gid != process->gid
                    ? "runs under another group"
                    : "is protected from its own user (setuid, capabilities or not dumpable)");
}
