// gaps [STACK_BYTES]: reads the clock for a second, and prints the percentage of that time in which it didn't run.
// With an argument it also samples itself at 997 Hz into a ring that nobody reads, with that much stack in each sample.
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void sample_self(int stack_bytes) {
    struct perf_event_attr attribute = {
        .size = sizeof attribute,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 1003009,
        .sample_type = PERF_SAMPLE_IP | (stack_bytes ? PERF_SAMPLE_STACK_USER : 0),
        .sample_stack_user = stack_bytes,
        .exclude_kernel = 1,
    };
    int counter = syscall(SYS_perf_event_open, &attribute, 0, -1, -1, 0);
    // The kernel overwrites a ring that is mapped read-only.
    if (counter < 0 || mmap(0, getpagesize() + (8 << 20), PROT_READ, MAP_SHARED, counter, 0) == MAP_FAILED) {
        perror("cannot sample itself");
        exit(1);
    }
}

int main(int count, char **words) {
    if (count > 1) sample_self(atoi(words[1]));
    long start = now(), last = start, lost = 0;
    while (last - start < 1000000000) {
        long time = now();
        if (time - last > 1000) lost += time - last;
        last = time;
    }
    printf("%f\n", 100.0 * lost / (last - start));
}
