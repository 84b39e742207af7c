/* marks COUNT: prints the nanoseconds of one mark, and of one empty call. */
#include <pmcprof/region.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CALLS = 100000000 };

__attribute__((noipa)) static void empty(void) {}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **words) {
    long marks = count > 1 ? atol(words[1]) : 2;
    double start = now();
    for (long mark = 0; mark < marks; mark += 2) {
        pmcprof_region_begin("hot");
        pmcprof_region_end();
    }
    double middle = now();
    for (long call = 0; call < CALLS; call++) empty();
    printf("%f %f\n", (middle - start) / marks, (now() - middle) / CALLS);
}
