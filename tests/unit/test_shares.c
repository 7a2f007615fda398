/* Tests that floods leave room, and time, for others. */
#include "daemon/deadline.h"
#include "include/shares.h"

#define CAPACITY 1000000
#define PIECE 100

/* Returns what is left. */
static __s64 flood(struct shares *shares, struct taker taker, __s64 free) {
    for (; shares_allow(shares, taker, free); free -= PIECE)
        shares_take(shares, taker, PIECE);
    return free;
}

static void test_floods_leave_room(void) {
    g_autofree struct shares *shares = g_new0(struct shares, 1);
    __s64 free = flood(shares, (struct taker){1, 1000}, CAPACITY);
    g_assert_cmpint(free, ==, CAPACITY / 4);
    for (__u32 process = 2; process < 500; process++)
        free = flood(shares, (struct taker){process, 1000}, free);
    g_assert_cmpint(free, ==, CAPACITY / 8);
    g_assert_true(shares_allow(shares, (struct taker){500, 1001}, free));
    g_assert_false(shares_allow(shares, (struct taker){500, 1001}, 0));
    g_assert_false(shares_allow(shares, (struct taker){500, 1001}, -1));
    shares->round++;
    g_assert_true(shares_allow(shares, (struct taker){1, 1000}, free));
}

static void wait_us(void *job) {
    g_usleep(*(gulong *)job);
}

static bool run_for(Deadline *deadline, uint32_t account, gulong time_us) {
    gulong *job = g_atomic_rc_box_dup(sizeof time_us, &time_us);
    bool has_run = deadline_run_rationed(deadline, account, wait_us, job, NULL);
    g_atomic_rc_box_release(job);
    return has_run;
}

static void test_slow_calls_are_rationed(void) {
    Deadline *deadline = deadline_new();
    int calls = 0;
    while (run_for(deadline, 1000, DEADLINE_US / 10))
        g_assert_cmpint(++calls, <=, 25);
    g_assert_cmpint(calls, >, 0);
    g_assert_true(run_for(deadline, 1001, 0));
    deadline_free(deadline);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/shares/floods-leave-room", test_floods_leave_room);
    g_test_add_func("/shares/slow-calls-are-rationed", test_slow_calls_are_rationed);
    return g_test_run();
}
