/* read LIST PAPI-EVENT...: for each round, prints the nanoseconds of one read of all events through each library. */
#include <papi.h>
#include <pmcprof.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { READS = 20000, ROUNDS = 51 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void check(int status) {
    if (status < 0) puts(pmcprof_last_error()), exit(0);
}

static void check_papi(int status) {
    if (status < 0) printf("PAPI: %s\n", PAPI_strerror(status)), exit(0);
}

int main(int argc, char **argv) {
    pmcprof_counters *counters;
    uint64_t ours[8];
    long long theirs[8];
    int set = PAPI_NULL;
    check(pmcprof_open(argv[1], NULL, &counters));
    check_papi(PAPI_library_init(PAPI_VER_CURRENT)), check_papi(PAPI_create_eventset(&set));
    for (int index = 2; index < argc; index++) check_papi(PAPI_add_named_event(set, argv[index]));
    for (int round = 0; round < ROUNDS; round++) {
        check(pmcprof_enable(counters));
        double start = now();
        for (int read = 0; read < READS; read++) check(argc == 3 ? pmcprof_read(counters, 0, ours) : pmcprof_read_all(counters, ours, 8));
        printf("%f ", (now() - start) / READS);
        check(pmcprof_disable(counters));

        check_papi(PAPI_start(set));
        start = now();
        for (int read = 0; read < READS; read++) check_papi(PAPI_read(set, theirs));
        printf("%f\n", (now() - start) / READS);
        check_papi(PAPI_stop(set, theirs));
    }
}
