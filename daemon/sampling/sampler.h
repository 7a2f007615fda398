/* Loads the BPF programs, steers them, and reads their records. Main thread only. */
#pragma once

#include "daemon/deadline.h"
#include "daemon/sampling/cpu_events.h"
#include "include/records.h"

typedef struct Sampler Sampler;

/* The record is valid during the call. It must not drain. */
typedef void RecordHandler(void *self, const struct record_header *record, size_t bytes);

/* Takes no samples until sampler_start. */
Sampler *sampler_new(Deadline *deadline, RecordHandler *handler, void *self, GError **error);
void sampler_free(Sampler *sampler);

/* Limits sampling to these cgroup v2 directories (NULL for all) and to a process's descendants (0 for all).
 * On failure the old limits stay. */
bool sampler_set_scope(Sampler *sampler, char **cgroups, pid_t descendants_of, GError **error);
bool sampler_start(Sampler *sampler, int64_t period_ns, GError **error);
CpuEvents *sampler_timers(Sampler *sampler);

/* Readable when the ring is filling, or holds a record that cannot wait. */
int sampler_descriptor(const Sampler *sampler);
void sampler_drain(Sampler *sampler);

/* Looks at one process, or at all with pid 0, as a sample would; then drains. */
void sampler_scan(Sampler *sampler, pid_t pid);
/* Samples each thread of a process, and drains. With the `listing` of an earlier call, threads that have not
 * run since come without stacks. False if the process's memory hangs. */
bool sampler_list_threads(Sampler *sampler, pid_t pid, uint32_t account, uint64_t listing);
/* Needed while there are Python processes; otherwise it would cost each mmap on the host for nothing. */
bool sampler_watch_mappings(Sampler *sampler, bool on, GError **error);
bool sampler_watch_memory(Sampler *sampler, bool on, GError **error);

/* Undoes what controls.placed_cgroups allows. */
void sampler_wake_for_new_processes(Sampler *sampler);

/* Shared with the kernel side. */
struct controls *sampler_controls(Sampler *sampler);
const struct counters *sampler_counters(const Sampler *sampler);

/* NULL takes the verdict back. */
void sampler_judge_file(Sampler *sampler, const struct file_identity *file,
                        const struct file_verdict *verdict);
/* The program that answers a struct file_question, for bpf_prog_test_run on any thread. */
int sampler_file_confirmer(const Sampler *sampler);
/* Whether the kernel side still follows that process, running that program. */
bool sampler_follows(const Sampler *sampler, uint32_t process, int64_t started_ns, uint64_t image);
void sampler_ignore(Sampler *sampler, uint32_t process);
/* Has its mappings and code objects sent anew, with its next samples. */
void sampler_describe_again(Sampler *sampler, uint32_t process);

typedef struct {
    int64_t memory_bytes;
    int64_t run_time_ns; /* Only counted while somebody has BPF statistics switched on. */
} SamplerCost;
SamplerCost sampler_cost(const Sampler *sampler);
