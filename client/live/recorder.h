/* A recording from its options to its files, for `run` and `record`. */
#pragma once

#include "client/command.h"
#include "client/live/link.h"
#include "client/views/top.h"

/* Declare `g_auto(Recorder) recorder = {0}`; parse with recorder_parse, then start, wait, stop and save. */
typedef struct {
    char *mode_name;
    int frequency_hz;
    char **outputs;
    gboolean json;
    TopOptions top;
    bool merge_processes; /* Processes and threads that differ only in their IDs count as one. */

    Mode mode;
    Link *link;
    Profile *profile;
    int64_t started_us, lost_before;
    GError *failure; /* What ended the recording early. The profile has what came before. */
} Recorder;

void recorder_clear(Recorder *recorder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Recorder, recorder_clear)

/* command_parse, with the recorder's options and the view's beside the command's own `entries`. */
bool recorder_parse(Recorder *recorder, Invocation *invocation, const GOptionEntry *entries, GError **error);

/* Returns once sampling has begun, and the output files have been found writable. A `pid` of 0 is this
 * process. Under sudo, this process then has the invoking user's rights. */
bool recorder_start(Recorder *recorder, const char *socket_path, pid_t pid, bool descendants, GError **error);

/* Sleeps until the daemon has sent samples, which it takes in, or the time is up (never, if negative), or
 * one of two descriptors (or -1) is readable. Is true in that last case. */
bool recorder_wait(Recorder *recorder, int first, int second, int timeout_ms);

/* Takes in the last samples, tells the user what is missing from them, and lets the daemon go. */
void recorder_stop(Recorder *recorder);

/* Writes every output that can be written. Fails if one cannot, or if the recording ended early. */
bool recorder_save(Recorder *recorder, GError **error);
