/* generate-history: fills a state directory with a made-up history that ends now, and says what it cost. */
#include "tests/history/simulation.h"

#include <math.h>
#include <time.h>

#define DEPTH 60
#define FUNCTION_COUNT 3000
#define DRAIN_SAMPLES 200

typedef struct {
    double hours;
    int frequency_hz, workers, service_count, stack_count;
    char *service;
} Options;

typedef struct {
    Frame frames[DEPTH];
} Stack;

static int64_t cpu_time_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* As in real code, a frame mostly leads to the same few others. */
static void continue_stack(Stack *stack, size_t from, GRand *random) {
    for (size_t i = from; i < DEPTH; i++) {
        uint32_t before = i ? stack->frames[i - 1].function : 0;
        uint32_t choice =
            i == from || g_rand_int_range(random, 0, 4) == 0 ? g_rand_int_range(random, 0, 4) : 0;
        stack->frames[i] =
            (Frame){(before * 7 + choice * 613 + 1) % FUNCTION_COUNT, 10 + (before + choice) % 3};
    }
}

/* Each branches off an earlier one, in its inner half. */
static Stack *make_stacks(size_t count, GRand *random) {
    Stack *stacks = g_new(Stack, MAX(count, 1));
    continue_stack(&stacks[0], 0, random);
    for (size_t i = 1; i < count; i++) {
        stacks[i] = stacks[g_rand_int_range(random, 0, (gint32)i)];
        continue_stack(&stacks[i], g_rand_int_range(random, DEPTH / 2, DEPTH), random);
    }
    return stacks;
}

static void name_functions(Host *host) {
    for (int i = 0; i < FUNCTION_COUNT; i++) {
        g_autofree char *name = g_strdup_printf("Handler%d.step_%d", i % 211, i);
        g_autofree char *file = g_strdup_printf("/srv/app/package_%d/module_%d.py", i % 17, i % 340);
        host_function(host, name, file);
    }
}

/* Returns the main thread's time in the sink. */
static int64_t fill(Host *host, const Options *options, int64_t sample_count) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree Stack *stacks = make_stacks(options->stack_count, random);
    g_autofree Stack *batch = g_new(Stack, DRAIN_SAMPLES);
    const char *service = options->service ? options->service : "shop";
    for (int i = 0; i < options->workers; i++) {
        g_autofree char *numbered = g_strdup_printf("%s-%d", service, i % options->service_count);
        host_spawn(host, 5000000 + i, i % options->service_count ? numbered : service, 1000, NULL);
    }
    int64_t sink_ns = 0, settled_us = host->now.boot_us;
    for (int64_t done = 0; done < sample_count; done += DRAIN_SAMPLES) {
        for (Stack *stack = batch; stack < batch + DRAIN_SAMPLES; stack++) {
            /* Zipf's law: the nth stack comes in proportion to 1/n. */
            if (options->stack_count)
                *stack = stacks[(size_t)pow(options->stack_count + 1, g_rand_double(random)) - 1];
            else
                continue_stack(stack, 0, random);
        }
        sink_ns -= cpu_time_ns(CLOCK_THREAD_CPUTIME_ID);
        for (int64_t i = 0; i < MIN(DRAIN_SAMPLES, sample_count - done); i++) {
            const ProcessInfo *worker = host->live->pdata[(done + i) * 7 / 3 % options->workers];
            host_sample(host, (Sample){.process = worker,
                                       .frames = batch[i].frames,
                                       .depth = DEPTH,
                                       .value = 1000000000 / options->frequency_hz,
                                       .thread_id = worker->key.pid,
                                       .thread_name = "python3",
                                       .flags = SAMPLE_HOLDS_GIL});
            host_pass(host, G_USEC_PER_SEC / options->frequency_hz);
            if (host->now.boot_us - settled_us >= WINDOW_US) {
                settled_us = host->now.boot_us;
                host_settle(host);
            }
        }
        sink_ns += cpu_time_ns(CLOCK_THREAD_CPUTIME_ID);
    }
    return sink_ns;
}

int main(int argc, char **argv) {
    Options options = {
        .hours = 1, .frequency_hz = 100, .workers = 4, .service_count = 1, .stack_count = 20000};
    const GOptionEntry entries[] = {
        {"hours", 0, 0, G_OPTION_ARG_DOUBLE, &options.hours, "How far back it goes", "N"},
        {"frequency", 0, 0, G_OPTION_ARG_INT, &options.frequency_hz, "Samples a second, in all", "HZ"},
        {"workers", 0, 0, G_OPTION_ARG_INT, &options.workers, "Processes, from PID 5000000", "N"},
        {"stacks", 0, 0, G_OPTION_ARG_INT, &options.stack_count,
         "Distinct stacks; 0 makes each sample a new one", "N"},
        {"service", 0, 0, G_OPTION_ARG_STRING, &options.service, "Their service (default: shop)", "NAME"},
        {"services", 0, 0, G_OPTION_ARG_INT, &options.service_count,
         "Spread them over NAME, NAME-1 and so on", "N"},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = g_option_context_new("STATE-DIR");
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, NULL) || argc != 2 || options.frequency_hz < 1 ||
        options.workers < 1 || options.service_count < 1 || options.stack_count < 0) {
        g_printerr("Try `%s --help`.\n", argv[0]);
        return 2;
    }
    int64_t length_us = (int64_t)(options.hours * (double)G_TIME_SPAN_HOUR);
    int64_t sample_count = length_us / (G_USEC_PER_SEC / options.frequency_hz);
    g_autoptr(Host) host = host_new(argv[1], g_get_real_time() - length_us);
    name_functions(host);
    host_start_daemon(host);
    int64_t sink_ns = fill(host, &options, sample_count);
    host_settle(host);
    int64_t writer_ns = cpu_time_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_time_ns(CLOCK_THREAD_CPUTIME_ID);
    g_print("{\"samples\": %" PRId64 ", \"sink_ns\": %" PRId64 ", \"writer_ns\": %" PRId64
            ", \"until_us\": %" PRId64 "}\n",
            sample_count, sink_ns, writer_ns, host->now.wall_us);
    g_free(options.service);
    return 0;
}
