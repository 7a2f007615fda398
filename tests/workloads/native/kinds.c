/* One function for each kind of frame that is hard to unwind. */
#include <signal.h>
#include <time.h>

#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")

__attribute__((noinline)) void spin(void) {
    for (volatile int i = 0; i < 1000000; i++)
        ;
}

void nothing(void) {
}

void through_plt(void) {
    for (int i = 0; i < 1000000; i++)
        nothing();
}

void through_vdso(void) {
    struct timespec now;
    for (int i = 0; i < 100000; i++)
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

static void handler(int number) {
    (void)number;
    spin();
    NO_TAIL_CALL;
}

void through_signal(void) {
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    NO_TAIL_CALL;
}

/* `expression` keeps its CFA on the stack, as OpenSSL does; `assembly` has no rules at all. */
#ifdef __x86_64__
#define EXPRESSION                                                                                         \
    "mov %rsp, %rax; .cfi_def_cfa_register %rax; sub $64, %rsp; and $-64, %rsp; mov %rax, (%rsp);"         \
    ".cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 8; call spin@plt; mov (%rsp), %rsp; .cfi_def_cfa %rsp, 8; " \
    "ret"
#define ASSEMBLY "push %rbp; push %rbx; mov $1000000, %ebp; 1: dec %ebp; jnz 1b; pop %rbx; pop %rbp; ret"
#else
#define EXPRESSION                                                                                       \
    "mov x9, sp; stp x9, x30, [sp, #-16]!; .cfi_escape 0x0f, 3, 0x8f, 0, 0x06; .cfi_offset x30, -8; bl " \
    "spin;"                                                                                              \
    "ldp x9, x30, [sp], #16; .cfi_def_cfa sp, 0; .cfi_restore x30; ret"
#define ASSEMBLY "sub sp, sp, #32; mov x9, #1048576; 1: subs x9, x9, #1; b.ne 1b; add sp, sp, #32; ret"
#endif
#define FUNCTION(name, body)                                                                         \
    void name(void);                                                                                 \
    __asm__(".text; .globl " #name "; .type " #name ", %function; " #name ": " body "; .size " #name \
            ", .-" #name)

FUNCTION(expression, ".cfi_startproc;" EXPRESSION "; .cfi_endproc");
FUNCTION(assembly, ASSEMBLY);

void through_expression(void) {
    expression();
    NO_TAIL_CALL;
}

void through_assembly(void) {
    assembly();
    NO_TAIL_CALL;
}

/* The symbols that g++, rustc and Cython would give. */
#define MANGLED(name, symbol, callee) \
    void name(void) __asm__(symbol);  \
    void name(void) {                 \
        callee();                     \
        NO_TAIL_CALL;                 \
    }
MANGLED(in_cython, "__pyx_pw_6quakes_7Catalog_3load_all", spin)
MANGLED(in_rust, "_ZN6quakes5parse17h0123456789abcdefE", in_cython)
MANGLED(in_cpp, "_ZN6quakes7CatalogIiE4sortEv", in_rust)
MANGLED(through_languages, "through_languages", in_cpp)
