// growing PROCESSES THREADS DEPTH MILLISECONDS: each thread of each process works for that long, in a recursion that
// takes another path each time. All are alive together. Prints the CPU time of all, in seconds.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int depth, milliseconds;
static pthread_barrier_t *all_done;

__attribute__((noipa)) static unsigned descend(int levels, unsigned random) {
    volatile unsigned kept = random = random * 1664525 + 1013904223;
    if (levels == 0) {
        for (int step = 0; step < 100000; step++) kept += step;
        return random;
    }
    if (random >> 31) return descend(levels - 1, random) + kept;
    return descend(levels - 1, ~random) ^ kept;
}

static void *work(void *unused) {
    struct timespec used = {0};
    for (unsigned random = gettid(); used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds;) {
        // A tracer stops at each system call, which is not what is measured here.
        for (int round = 0; round < 100; round++) random = descend(depth, random);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    pthread_barrier_wait(all_done);
    return unused;
}

static double cpu_seconds(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int count, char **words) {
    if (count != 5) return 2;
    int processes = atoi(words[1]), threads = atoi(words[2]);
    depth = atoi(words[3]), milliseconds = atoi(words[4]);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    all_done = mmap(0, sizeof *all_done, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrier_init(all_done, &shared, processes * threads);
    for (int process = 0; process < processes; process++) {
        if (fork() != 0) continue;
        pthread_t thread;
        for (int started = 0; started < threads; started++)
            if (pthread_create(&thread, 0, work, 0) != 0) abort();
        pthread_join(thread, 0);
        _exit(0);
    }
    while (wait(0) > 0) {}
    printf("%f\n", cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN));
}
