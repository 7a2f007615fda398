/* An exported function, then a hidden one into which the work is inlined. */
#include <time.h>

static void hidden(void);

void run(void) {
    hidden();
    (void)clock();
}

static inline __attribute__((always_inline)) void inlined(void) {
    for (volatile int i = 0; i < 1000000; i++)
        ;
}

static __attribute__((noinline)) void hidden(void) {
    inlined();
}
