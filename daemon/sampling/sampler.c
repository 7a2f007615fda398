/* Loads the BPF programs, steers them, and reads their records. */
#include "daemon/sampling/sampler.h"

#include "include/cleanup.h"
#include "include/errors.h"
#include "include/prerequisites.h"

#include <bpf/bpf.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <sampler.skel.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define MIN_RING_BYTES (4 << 20)
#define RING_BYTES_PER_CPU (128 << 10)
#define MIN_DESCRIBED_CODE (1 << 15)
#define DESCRIBED_CODE_PER_CPU (1 << 12)

struct Sampler {
    struct sampler_bpf *bpf;
    struct ring_buffer *ring;
    CpuEvents *timers, *page_faults;
    Deadline *deadline;
    RecordHandler *handler;
    void *self;
    size_t drained_bytes;
    uint32_t list_scratches;
    GArray *cgroup_ids; /* uint64_t */
};

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
    G_GNUC_PRINTF(2, 0);
static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments) {
    return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static int hand_on_record(void *self, void *record, size_t bytes) {
    Sampler *sampler = self;
    sampler->handler(sampler->self, record, bytes);
    /* Everything that was in the ring at the start is out by now. Going on could starve the clients. */
    sampler->drained_bytes += bytes;
    return sampler->drained_bytes > bpf_map__max_entries(sampler->bpf->maps.ring) ? -EAGAIN : 0;
}

static uint32_t power_of_two_for(uint32_t wanted, uint32_t least) {
    return 1U << g_bit_storage(MAX(wanted, least) - 1);
}

static bool load_programs(Sampler *sampler, GError **error) {
    struct stat namespace;
    int cpus = libbpf_num_possible_cpus();
    if (cpus <= 0 || stat("/proc/self/ns/pid", &namespace) != 0)
        return fail(error, ERROR_FAILED,
                    "cannot count the CPUs or find the PID namespace: mount /sys and /proc");
    libbpf_set_print(log_libbpf);
    /* Otherwise libbpf looks in every module for the types that this kernel lacks, which needs CAP_SYS_ADMIN.
     */
    LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = KERNEL_BTF_PATH);
    struct sampler_bpf *bpf = sampler->bpf = sampler_bpf__open_opts(&options);
    if (!bpf)
        return fail_errno(error, "cannot open the BPF programs");

    uint32_t ring_bytes = power_of_two_for(cpus * RING_BYTES_PER_CPU, MIN_RING_BYTES);
    uint32_t described = power_of_two_for(cpus * DESCRIBED_CODE_PER_CPU, MIN_DESCRIBED_CODE);
    bpf_map__set_max_entries(bpf->maps.ring, ring_bytes);
    bpf_map__set_max_entries(bpf->maps.described_code, described);
    bpf_map__set_max_entries(bpf->maps.scratches, SCRATCH_OF_FIRST_CPU + cpus);
    bpf->rodata->described_mask = described - 1;
    bpf->bss->controls = (struct controls){
        .pid_namespace = namespace.st_ino,
        .wake_at_bytes = ring_bytes / 4,
        .page_bytes = getpagesize(),
        .ticks_per_sample = 1,
    };
    if (sampler_bpf__load(bpf) != 0)
        return fail_errno(error, "the kernel refused the BPF programs (`smolder doctor` checks the host)");
    sampler->ring = ring_buffer__new(bpf_map__fd(bpf->maps.ring), hand_on_record, sampler, NULL);
    return sampler->ring || fail_errno(error, "cannot map the ring buffer");
}

Sampler *sampler_new(Deadline *deadline, RecordHandler *handler, void *self, GError **error) {
    Sampler *sampler = g_new(Sampler, 1);
    *sampler = (Sampler){.deadline = deadline, .handler = handler, .self = self};
    sampler->cgroup_ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    if (!load_programs(sampler, error))
        g_clear_pointer(&sampler, sampler_free);
    return sampler;
}

/* One run of an iterator. */
typedef struct {
    Descriptor iterator;
    bool paused;
} ThreadList;

static void clear_thread_list(gpointer list) {
    close(((ThreadList *)list)->iterator);
}

void sampler_free(Sampler *sampler) {
    g_clear_pointer(&sampler->page_faults, cpu_events_free);
    g_clear_pointer(&sampler->timers, cpu_events_free);
    ring_buffer__free(sampler->ring);
    sampler_bpf__destroy(sampler->bpf);
    g_array_unref(sampler->cgroup_ids);
    g_free(sampler);
}

static bool add_cgroup_id(GArray *ids, const char *directory, GError **error) {
    struct stat status;
    struct statfs file_system;
    if (stat(directory, &status) != 0 || statfs(directory, &file_system) != 0)
        return fail_errno(error, "cannot use the cgroup %s", directory);
    if (file_system.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(status.st_mode))
        return fail(error, ERROR_USAGE, "%s is not a cgroup v2 directory", directory);
    if (ids->len == MAX_CGROUPS)
        return fail(error, ERROR_LIMIT, "more than %d cgroups: name a parent of them", MAX_CGROUPS);
    uint64_t id = status.st_ino;
    g_array_append_val(ids, id);
    return true;
}

bool sampler_set_scope(Sampler *sampler, char **cgroups, pid_t descendants_of, GError **error) {
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (char **directory = cgroups; directory && *directory; directory++)
        if (!add_cgroup_id(ids, *directory, error))
            return false;

    /* The new ones go in under a new mark, and then the old ones go: no process drops out in between. */
    struct controls *controls = sampler_controls(sampler);
    int map = bpf_map__fd(sampler->bpf->maps.cgroups);
    uint32_t mark = controls->generation + 1, found;
    for (guint i = 0; i < ids->len; i++)
        (void)bpf_map_update_elem(map, &g_array_index(ids, uint64_t, i), &mark, BPF_ANY);
    controls->by_cgroup = ids->len > 0;
    for (guint i = 0; i < sampler->cgroup_ids->len; i++) {
        uint64_t *id = &g_array_index(sampler->cgroup_ids, uint64_t, i);
        if (bpf_map_lookup_elem(map, id, &found) == 0 && found != mark)
            (void)bpf_map_delete_elem(map, id);
    }
    g_array_unref(sampler->cgroup_ids);
    sampler->cgroup_ids = g_steal_pointer(&ids);
    controls->descendants_of = descendants_of;
    controls->generation = mark;
    return true;
}

static bool attach(struct bpf_program *program, struct bpf_link **link, GError **error) {
    *link = *link ?: bpf_program__attach(program);
    return *link || fail_errno(error, "cannot attach to %s", bpf_program__section_name(program));
}

bool sampler_start(Sampler *sampler, int64_t period_ns, GError **error) {
    struct sampler_bpf *bpf = sampler->bpf;
    if (!attach(bpf->progs.on_exit, &bpf->links.on_exit, error) ||
        !attach(bpf->progs.on_cpu_change, &bpf->links.on_cpu_change, error))
        return false;
    bpf->bss->controls.timer_period_ns = period_ns;
    sampler->timers =
        cpu_events_new(bpf_program__fd(bpf->progs.on_timer), PERF_COUNT_SW_CPU_CLOCK, period_ns, error);
    return sampler->timers;
}

CpuEvents *sampler_timers(Sampler *sampler) {
    return sampler->timers;
}

int sampler_descriptor(const Sampler *sampler) {
    return bpf_map__fd(sampler->bpf->maps.ring);
}

void sampler_drain(Sampler *sampler) {
    sampler->drained_bytes = 0;
    (void)ring_buffer__consume(sampler->ring);
    sampler->bpf->bss->ring_shares.round++;
}

static int open_iterator(const struct bpf_program *program, pid_t pid) {
    union bpf_iter_link_info target = {.task.pid = pid};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &target, .iter_info_len = sizeof target);
    g_auto(Descriptor) link = bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, &options);
    return link < 0 ? -1 : bpf_iter_create(link);
}

/* True if the iterator has paused to let the ring be drained. */
static bool advance_iterator(int iterator) {
    char pause;
    return read(iterator, &pause, sizeof pause) > 0;
}

void sampler_scan(Sampler *sampler, pid_t pid) {
    g_auto(Descriptor) iterator = open_iterator(sampler->bpf->progs.scan_task, pid);
    sampler_drain(sampler);
    for (bool paused = true; paused; sampler_drain(sampler))
        paused = advance_iterator(iterator);
}

static void advance_thread_list(void *job) {
    ThreadList *list = job;
    list->paused = advance_iterator(list->iterator);
}

/* One for the next list, beside those that late ones still hold. Without it, samples count as lost. */
static void provide_list_scratch(Sampler *sampler) {
    uint32_t index = sampler->list_scratches;
    if (index > sampler_counters(sampler)->held_list_scratches || index == THREAD_LIST_SCRATCHES)
        return;
    g_auto(Descriptor) holder = bpf_map_create(BPF_MAP_TYPE_ARRAY, "list_scratch", sizeof index,
                                               bpf_map__value_size(sampler->bpf->maps.scratches), 1, NULL);
    if (bpf_map_update_elem(bpf_map__fd(sampler->bpf->maps.list_scratches), &index, &holder, BPF_ANY) == 0)
        sampler->list_scratches++;
}

bool sampler_list_threads(Sampler *sampler, pid_t pid, uint32_t account, uint64_t listing) {
    sampler_controls(sampler)->listing = listing;
    provide_list_scratch(sampler);
    ThreadList *list = g_atomic_rc_box_new0(ThreadList);
    list->iterator = open_iterator(sampler->bpf->progs.list_thread, pid);
    bool in_time;
    do {
        in_time = deadline_run(sampler->deadline, account, advance_thread_list, list, clear_thread_list);
        sampler_drain(sampler);
    } while (in_time && list->paused);
    g_atomic_rc_box_release_full(list, clear_thread_list);
    return in_time;
}

bool sampler_watch_mappings(Sampler *sampler, bool on, GError **error) {
    struct sampler_bpf *bpf = sampler->bpf;
    if (!on)
        g_clear_pointer(&bpf->links.on_new_mapping, bpf_link__destroy);
    return !on || attach(bpf->progs.on_new_mapping, &bpf->links.on_new_mapping, error);
}

void sampler_wake_for_new_processes(Sampler *sampler) {
    struct controls *controls = sampler_controls(sampler);
    memset(controls->placed_cgroups, 0, sizeof controls->placed_cgroups);
}

bool sampler_watch_memory(Sampler *sampler, bool on, GError **error) {
    struct sampler_bpf *bpf = sampler->bpf;
    if (!on) {
        g_clear_pointer(&bpf->links.on_resident_change, bpf_link__destroy);
        g_clear_pointer(&sampler->page_faults, cpu_events_free);
        return true;
    }
    if (!attach(bpf->progs.on_resident_change, &bpf->links.on_resident_change, error))
        return false;
    LIBBPF_OPTS(bpf_test_run_opts, question);
    if (bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.needs_page_faults), &question) != 0)
        return fail_errno(error, "cannot ask how the kernel counts pages");
    if (!question.retval)
        return true;
    /* Minor faults, because the kernel counts those once the page is in place. */
    if (!sampler->page_faults)
        sampler->page_faults = cpu_events_new(bpf_program__fd(bpf->progs.on_page_fault),
                                              PERF_COUNT_SW_PAGE_FAULTS_MIN, 1, error);
    return sampler->page_faults;
}

struct controls *sampler_controls(Sampler *sampler) {
    return &sampler->bpf->bss->controls;
}

const struct counters *sampler_counters(const Sampler *sampler) {
    return &sampler->bpf->bss->counters;
}

void sampler_judge_file(Sampler *sampler, const struct file_identity *file,
                        const struct file_verdict *verdict) {
    int map = bpf_map__fd(sampler->bpf->maps.files);
    (void)(verdict ? bpf_map_update_elem(map, file, verdict, BPF_ANY) : bpf_map_delete_elem(map, file));
}

int sampler_file_confirmer(const Sampler *sampler) {
    return bpf_program__fd(sampler->bpf->progs.confirm_file);
}

bool sampler_follows(const Sampler *sampler, uint32_t process, int64_t started_ns, uint64_t image) {
    struct process_state state;
    return bpf_map_lookup_elem(bpf_map__fd(sampler->bpf->maps.processes), &process, &state) == 0 &&
           (int64_t)state.started_ns == started_ns && state.image == image;
}

/* It may undo what the kernel side writes meanwhile, all of which that side can learn again. */
static void edit_process(Sampler *sampler, uint32_t process, bool ignored) {
    int map = bpf_map__fd(sampler->bpf->maps.processes);
    struct process_state state;
    if (bpf_map_lookup_elem(map, &process, &state) != 0)
        return;
    state.ignored |= ignored;
    state.facts_hash = state.mappings_hash = state.surveyed_pages = 0;
    state.salt = mix(state.salt, g_random_int());
    (void)bpf_map_update_elem(map, &process, &state, BPF_EXIST);
}

void sampler_ignore(Sampler *sampler, uint32_t process) {
    edit_process(sampler, process, true);
}

void sampler_describe_again(Sampler *sampler, uint32_t process) {
    edit_process(sampler, process, false);
}

static int64_t locked_bytes(int descriptor) {
    g_autofree char *path = g_strdup_printf("/proc/self/fdinfo/%d", descriptor), *text = NULL;
    const char *line = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, "memlock:") : NULL;
    return line ? g_ascii_strtoll(line + strlen("memlock:"), NULL, 10) : 0;
}

SamplerCost sampler_cost(const Sampler *sampler) {
    SamplerCost cost = {.memory_bytes = (int64_t)sampler->list_scratches *
                                        bpf_map__value_size(sampler->bpf->maps.scratches)};
    struct bpf_map *map;
    bpf_object__for_each_map (map, sampler->bpf->obj) {
        /* Before 6.4 the kernel reports nothing for a ring. */
        bool is_ring = map == sampler->bpf->maps.ring;
        cost.memory_bytes += is_ring ? bpf_map__max_entries(map) : locked_bytes(bpf_map__fd(map));
    }
    struct bpf_program *program;
    bpf_object__for_each_program (program, sampler->bpf->obj) {
        struct bpf_prog_info info = {0};
        uint32_t bytes = sizeof info;
        if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &bytes) == 0)
            cost.run_time_ns += (int64_t)info.run_time_ns;
    }
    return cost;
}
