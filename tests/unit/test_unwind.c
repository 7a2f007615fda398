/* Unwinds real stacks of this very program. */
#include "daemon/native/unwind.h"
#include "include/cleanup.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, used))
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")

static struct user_registers registers;
static uint8_t stack[256 << 10];
static size_t stack_bytes;
static NativeCall calls[4096];
static Unwound unwound;
static GArray *mappings;
static FunctionTable *functions;

static int add_own_mappings(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    const char *path = *object->dlpi_name ? object->dlpi_name : "/proc/self/exe";
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        Mapping mapping = {.start = object->dlpi_addr + segment->p_vaddr};
        mapping.end = mapping.start + segment->p_memsz;
        mapping.binary = object->dlpi_addr == getauxval(AT_SYSINFO_EHDR)
                             ? binary_new_vdso()
                             : binary_new(open(path, O_RDONLY | O_CLOEXEC), path, getpid());
        mapping.bias = binary_bias(mapping.binary, mapping.start, segment->p_offset);
        g_assert_cmphex(mapping.bias, ==, object->dlpi_addr);
        g_array_append_val(mappings, mapping);
    }
    return 0;
}

static int compare_mappings(const void *one, const void *other) {
    return ((const Mapping *)one)->start < ((const Mapping *)other)->start ? -1 : 1;
}

static void clear_mapping(void *mapping) {
    binary_free(((Mapping *)mapping)->binary);
}

static void find_mappings(void) {
    mappings = g_array_new(FALSE, FALSE, sizeof(Mapping));
    g_array_set_clear_func(mappings, clear_mapping);
    dl_iterate_phdr(add_own_mappings, NULL);
    g_array_sort(mappings, compare_mappings);
}

static struct user_registers registers_of(const ucontext_t *context) {
#ifdef __x86_64__
    const greg_t *saved = context->uc_mcontext.gregs;
    return (struct user_registers){.pc = saved[REG_RIP],
                                   .sp = saved[REG_RSP],
                                   .bp = saved[REG_RBP],
                                   .bx = saved[REG_RBX],
                                   .r12 = saved[REG_R12],
                                   .r13 = saved[REG_R13],
                                   .r14 = saved[REG_R14],
                                   .r15 = saved[REG_R15],
                                   .r10 = saved[REG_R10],
                                   .ax = saved[REG_RAX],
                                   .cx = saved[REG_RCX],
                                   .di = saved[REG_RDI]};
#else
    struct user_registers saved = {.pc = context->uc_mcontext.pc, .sp = context->uc_mcontext.sp};
    memcpy(saved.x, context->uc_mcontext.regs, sizeof saved.x);
    return saved;
#endif
}

/* Through the kernel, which stops at the end of the stack, and which the sanitizers do not watch. */
KEPT static void keep(const ucontext_t *context) {
    registers = registers_of(context);
    g_auto(Descriptor) memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    ssize_t copied = pread(memory, stack, sizeof stack, (off_t)registers.sp);
    g_assert_cmpint(copied, >, 0);
    stack_bytes = copied;
}

KEPT static void capture(void) {
    ucontext_t context;
    getcontext(&context);
    keep(&context);
    NO_TAIL_CALL;
}

/* The names from the root, each followed by a space. */
static char *unwind_kept(void) {
    NativeStack native = {(Mapping *)mappings->data, mappings->len, &registers, stack, stack_bytes};
    unwound = unwind(&native, functions, calls, G_N_ELEMENTS(calls));
    GString *names = g_string_new(NULL);
    for (size_t i = unwound.count; i-- > 0;)
        for (size_t j = 0; j < calls[i].frame_count; j++)
            g_string_append_printf(names, "%s ",
                                   function_table_get(functions, calls[i].frames[j].function)->name);
    return g_string_free(names, FALSE);
}

static void assert_whole(const char *pattern) {
    g_autofree char *names = unwind_kept();
    if (!unwound.whole || !g_pattern_match_simple(pattern, names))
        g_error("`%.600s` is not a whole stack like `%s`", names, pattern);
    for (size_t i = 1; i < unwound.count; i++)
        g_assert_cmphex(calls[i].stack_low, ==, calls[i - 1].stack_high);
}

enum {
    INLINED_LINE = __LINE__ + 2
};
static inline __attribute__((always_inline)) void inlined(void) {
    capture();
    NO_TAIL_CALL;
}

/* Its size is known only as it runs and it is aligned, so its rules need a preserved register or an
 * expression. */
KEPT static void realigned(size_t size) {
    _Alignas(256) volatile char aligned[64];
    volatile char variable[size];
    __asm__ volatile("" : : "r"(aligned), "r"(variable) : "memory");
    inlined();
}

KEPT static void recurse(int depth) {
    if (depth)
        recurse(depth - 1);
    else
        realigned(stack_bytes % 7 + 100);
    NO_TAIL_CALL;
}

static void test_chain(void) {
    recurse(1);
    assert_whole("_start * main *test_chain recurse recurse realigned inlined capture ");
    const Frame *frame = &calls[1].frames[1];
    const Function *function = function_table_get(functions, frame->function);
    g_assert_true(g_str_has_suffix(function->file, "/tests/unit/test_unwind.c"));
    g_assert_cmpuint(function->first_line, ==, INLINED_LINE);
    g_assert_cmpuint(frame->line, ==, INLINED_LINE + 1);
}

static void test_caches_are_dropped(void) {
    recurse(1000);
    g_autofree char *names = unwind_kept();
    g_assert_cmpuint(unwound.count, >, 1000);
    function_table_clear(functions);
    assert_whole(names);
    for (size_t i = 0; i < 10 * (size_t)mappings->len; i++)
        binary_trim(g_array_index(mappings, Mapping, i % mappings->len).binary);
    assert_whole(names);
}

static void test_short_copies(void) {
    recurse(5);
    g_autofree char *all = unwind_kept();
    size_t needed = calls[unwound.count - 1].stack_low - registers.sp;
    for (stack_bytes = 0; stack_bytes < needed; stack_bytes += 8) {
        g_autofree char *part = unwind_kept();
        g_assert_false(unwound.whole);
        g_assert_true(g_str_has_suffix(all, part));
    }
}

/* Whatever a stack holds, unwinding ends, and goes upwards. */
static void test_shuffled_stacks(void) {
    recurse(20);
    stack_bytes = MIN(stack_bytes, 4096);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 2000; round++) {
        size_t to = g_rand_int(random) % (stack_bytes / 8), from = g_rand_int(random) % (stack_bytes / 8);
        memmove(stack + 8 * to, stack + 8 * from, 8);
        g_free(unwind_kept());
        for (size_t i = 0; i < unwound.count; i++)
            g_assert_cmphex(calls[i].stack_low, <=, calls[i].stack_high);
    }
}

static void *thread_main(void *unused) {
    recurse(0);
    return unused;
}

static void test_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, thread_main, NULL);
    pthread_join(thread, NULL);
    assert_whole("* thread_main recurse realigned inlined capture ");
}

static void handler(int number) {
    (void)number;
    capture();
    NO_TAIL_CALL;
}

static void test_signal(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    (void)raise(SIGUSR1);
    assert_whole("_start * test_signal *raise *[signal handler] handler capture ");
}

#define ASSEMBLY(name, body)                                                                         \
    void name(void (*callee)(void));                                                                 \
    __asm__(".text; .globl " #name "; .type " #name ", %function; " #name ": " body "; .size " #name \
            ", .-" #name)

/* In the style of OpenBLAS: a CFI entry that says nothing, the frame pointer in other use, an aligned buffer.
 */
#ifdef __x86_64__
ASSEMBLY(blank_rules,
         ".cfi_startproc; sub $104, %rsp; mov %rbx, (%rsp); mov %rbp, 8(%rsp); xor %ebp, %ebp;"
         "mov %rsp, %rbx; sub $9000, %rsp; and $-4096, %rsp; call *%rdi;"
         "mov %rbx, %rsp; mov (%rsp), %rbx; mov 8(%rsp), %rbp; add $104, %rsp; ret; .cfi_endproc");
ASSEMBLY(no_rules, "push %rbp; mov %rsp, %rbp; sub $8192, %rsp; call *%rdi; leave; ret");
/* sub $8, %rsp; call *%rdi; add $8, %rsp; ret */
static const char TRAMPOLINE[] = "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3";
#else
ASSEMBLY(blank_rules,
         ".cfi_startproc; sub sp, sp, #176; stp d8, d9, [sp]; stp x29, x30, [sp, #16]; mov x29, #0;"
         "blr x0; ldp x29, x30, [sp, #16]; add sp, sp, #176; ret; .cfi_endproc");
ASSEMBLY(no_rules, "stp x29, x30, [sp, #-48]!; mov x29, sp; sub sp, sp, #8192; blr x0; mov sp, x29;"
                   "ldp x29, x30, [sp], #48; ret");
/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
static const uint32_t TRAMPOLINE[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

/* Deep calls first leave their return addresses where the assembly will have its buffer. */
KEPT static void call_over_litter(void (*assembly)(void (*)(void)), size_t size) {
    volatile char variable[size];
    __asm__ volatile("" : : "r"(variable) : "memory");
    recurse(600);
    assembly(capture);
    NO_TAIL_CALL;
}

static void test_without_rules(void) {
    for (size_t size = 16; size < 4096; size += 208) {
        call_over_litter(blank_rules, size);
        assert_whole("_start * test_without_rules call_over_litter blank_rules capture ");
        call_over_litter(no_rules, size);
        assert_whole("_start * test_without_rules call_over_litter no_rules capture ");
    }
}

static void test_generated_code(void) {
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *code = memcpy(page + 64, TRAMPOLINE, sizeof TRAMPOLINE);
    __builtin___clear_cache(page, page + 4096);
    call_over_litter((void (*)(void (*)(void)))code, stack_bytes % 7 + 100);
    assert_whole("_start * test_generated_code call_over_litter [generated code] capture ");
    munmap(page, 4096);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    find_mappings();
    functions = function_table_new();
    g_test_add_func("/unwind/chain", test_chain);
    g_test_add_func("/unwind/caches-are-dropped", test_caches_are_dropped);
    g_test_add_func("/unwind/short-copies", test_short_copies);
    g_test_add_func("/unwind/shuffled-stacks", test_shuffled_stacks);
    g_test_add_func("/unwind/thread", test_thread);
    g_test_add_func("/unwind/signal", test_signal);
    g_test_add_func("/unwind/without-rules", test_without_rules);
    g_test_add_func("/unwind/generated-code", test_generated_code);
    int result = g_test_run();
    g_array_unref(mappings);
    function_table_free(functions);
    return result;
}
