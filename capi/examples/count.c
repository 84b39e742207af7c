/* Counts what a piece of code costs. Give it a list of events, or take the default ones.
 *
 *     cc count.c $(pkg-config --cflags --libs pmcprof) -o count && ./count page-faults,task-clock */
#include <inttypes.h>
#include <pmcprof.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int status) {
    if (status < 0) {
        fprintf(stderr, "%s\n", pmcprof_last_error());
        exit(1);
    }
}

static volatile char memory[1000 * 4096];

static void work(void) {
    for (size_t at = 0; at < sizeof memory; at += 4096) memory[at] = 1;
}

int main(int argc, char **argv) {
    pmcprof_counters *counters;
    check(pmcprof_open(argc > 1 ? argv[1] : "page-faults,task-clock", NULL, &counters));

    check(pmcprof_enable(counters));
    work();
    check(pmcprof_disable(counters));

    size_t size;
    check(pmcprof_size(counters, &size));
    for (size_t index = 0; index < size; index++) {
        const char *name;
        uint64_t value;
        check(pmcprof_name(counters, index, &name));
        check(pmcprof_read(counters, index, &value));
        printf("%12" PRIu64 "  %s\n", value, name);
    }
    pmcprof_close(counters);
    return 0;
}
