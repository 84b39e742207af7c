/* Marks the parts of a program for pmcprof. Copy this file or install it: it needs no library and no flag.
 *
 *     pmcprof_region_begin("solve");
 *     solve();
 *     pmcprof_region_end();
 *
 * Then use `pmcprof report --by region`, `report --region solve` or `stat --by region`.
 *
 * Regions nest, and belong to their thread. The name is copied, up to 238 bytes. A mark keeps errno, and may be made in
 * a signal handler. While nothing is recording, it tests one word. With PMCPROF_NO_REGIONS defined, and on other
 * systems than Linux, it is nothing at all.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef PMCPROF_REGION_H
#define PMCPROF_REGION_H

#if defined(PMCPROF_NO_REGIONS) || !defined(__linux__) || !defined(__GNUC__)

static inline void pmcprof_region_begin(const char *name) { (void)name; }
static inline void pmcprof_region_end(void) {}

#else

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

/* Names that end in _ are private. src/region/log.rs describes the log that they write to. */

#ifdef __cplusplus
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wold-style-cast"
#pragma GCC diagnostic ignored "-Wzero-as-null-pointer-constant"
extern "C" {
#endif

/* Strict C hides these, and a header can't ask for them once another has been included. */
long pmcprof_syscall_(long number, ...) __asm__("syscall");
int pmcprof_clock_gettime_(int clock, void *time) __asm__("clock_gettime");
void *pmcprof_mmap_(void *address, size_t length, int rights, int flags, int fd, long offset) __asm__("mmap");
void *pmcprof_shmat_(int id, const void *address, int flags) __asm__("shmat");
int pmcprof_shmdt_(const void *address) __asm__("shmdt");
unsigned pmcprof_geteuid_(void) __asm__("geteuid");

enum {
    PMCPROF_MAGIC_ = 0x52434d50,
    PMCPROF_LOG_BYTES_ = 4200403,
    PMCPROF_ENTRIES_ = 16384,
    PMCPROF_IDLE_ = 0,
    PMCPROF_UNKNOWN_ = -1
};

struct pmcprof_entry_ {
    uint32_t state, tid;
    uint64_t time;
    uint8_t kind, length;
    char name[238];
};

struct pmcprof_log_ {
    uint32_t magic;
    int32_t offer;
    uint32_t pid_namespace, is_closed, was_abandoned, awaits_all, roots[506];
    char awaited[1792];
    uint32_t head, padding[31], tail, bell, more_padding[30];
    struct pmcprof_entry_ entries[PMCPROF_ENTRIES_];
};

struct pmcprof_switch_ {
    uint32_t magic;
    int32_t offer;
};

struct pmcprof_process_ {
    struct pmcprof_log_ *log;
    /* The process's id, in a page that is zero again in a forked child. */
    uint32_t *pid;
};

struct pmcprof_thread_ {
    uint32_t pid, tid;
    /* One bit for each open region, the innermost lowest: whether its end is awaited. */
    uint64_t awaited;
};

/* One of each for a program or a shared library, however many of its files include this. */
#define PMCPROF_SHARED_ __attribute__((weak, visibility("hidden")))
extern PMCPROF_SHARED_ struct pmcprof_switch_ pmcprof_switch_v1_;
extern PMCPROF_SHARED_ struct pmcprof_process_ pmcprof_process_v1_;
extern PMCPROF_SHARED_ __thread struct pmcprof_thread_ pmcprof_thread_v1_;
__attribute__((section("pmcprof_switch"))) struct pmcprof_switch_ pmcprof_switch_v1_ = {PMCPROF_MAGIC_, PMCPROF_UNKNOWN_};
struct pmcprof_process_ pmcprof_process_v1_ = {NULL, NULL};
__thread struct pmcprof_thread_ pmcprof_thread_v1_ = {0, 0, 0};

#define PMCPROF_LOAD_(word) __atomic_load_n(&(word), __ATOMIC_SEQ_CST)
#define PMCPROF_SWAP_IF_(word, expected, desired) \
    __atomic_compare_exchange_n(&(word), &(expected), desired, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

/* Gives a descriptor, or -1. The flags are O_RDONLY | O_CLOEXEC. */
static inline long pmcprof_open_(const char *path) { return pmcprof_syscall_(SYS_openat, -100L, path, 02000000L); }

static inline uint32_t pmcprof_parent_of_(uint32_t pid) {
    char path[] = "/proc/0000000000/stat", text[128] = {0};
    long at = 16, length, fd;
    uint32_t parent = 0;
    for (; pid; pid /= 10) path[--at] = (char)('0' + pid % 10);
    while (at > 6) path[--at] = '/';
    if ((fd = pmcprof_open_(path)) < 0) return 0;
    length = pmcprof_syscall_(SYS_read, fd, text, sizeof text - 8);
    pmcprof_syscall_(SYS_close, fd);
    /* The line begins "PID (NAME) STATE PARENT", and the name may hold anything. */
    for (at = length; at > 0 && text[at] != ')';) at--;
    for (at += 4; at > 4 && text[at] >= '0'; at++) parent = 10 * parent + (uint32_t)(text[at] - '0');
    return parent;
}

static inline uint32_t pmcprof_pid_namespace_(void) {
    char link[32] = {0}, *at;
    uint32_t number = 0;
    pmcprof_syscall_(SYS_readlinkat, -100L, "/proc/self/ns/pid", link, sizeof link - 1);
    for (at = link; *at; at++)
        if (*at >= '0' && *at <= '9') number = 10 * number + (uint32_t)(*at - '0');
    return number;
}

/* How many generations lie between this process and one that the log's recorder watches, or -1. */
static inline int pmcprof_distance_(int id) {
    const struct pmcprof_log_ *log = (const struct pmcprof_log_ *)pmcprof_shmat_(id, NULL, 0);
    uint32_t pid = (uint32_t)pmcprof_syscall_(SYS_getpid);
    int generation, found = -1;
    size_t root;
    if ((intptr_t)log == -1) return -1;
    if (log->magic != PMCPROF_MAGIC_ || log->is_closed || log->pid_namespace != pmcprof_pid_namespace_()) pid = 0;
    for (generation = 0; pid && found < 0 && generation < 1000; generation++, pid = pmcprof_parent_of_(pid))
        for (root = 0; root < sizeof log->roots / sizeof *log->roots; root++)
            if (log->roots[root] == pid) found = generation;
    pmcprof_shmdt_(log);
    return found;
}

/* Looks through the list of shared memory for the log of the nearest recorder. */
static inline void pmcprof_find_recorder_(void) {
    enum { ID = 1, SIZE = 3, CREATOR = 9, COLUMNS };
    uint64_t row[COLUMNS + 1] = {0};
    char text[256] = {0};
    int32_t offer = PMCPROF_IDLE_, unknown = PMCPROF_UNKNOWN_;
    int column = 0, is_in_word = 0, nearest = INT32_MAX, distance;
    long fd = pmcprof_open_("/proc/sysvipc/shm"), length, at;
    while (fd >= 0 && (length = pmcprof_syscall_(SYS_read, fd, text, sizeof text)) > 0) {
        for (at = 0; at < length; at++) {
            int was_in_word = is_in_word;
            is_in_word = text[at] != ' ' && text[at] != '\n';
            if (is_in_word) row[column] = (was_in_word ? 10 * row[column] : 0) + (uint64_t)(text[at] & 15);
            if (was_in_word && !is_in_word && column < COLUMNS) column++;
            if (text[at] != '\n') continue;
            column = 0;
            if (row[SIZE] != PMCPROF_LOG_BYTES_ || (row[CREATOR] && row[CREATOR] != pmcprof_geteuid_())) continue;
            distance = pmcprof_distance_((int)row[ID]);
            if (distance < 0 || distance >= nearest) continue;
            nearest = distance;
            offer = (int32_t)row[ID] + 1;
        }
    }
    if (fd >= 0) pmcprof_syscall_(SYS_close, fd);
    PMCPROF_SWAP_IF_(pmcprof_switch_v1_.offer, unknown, offer);
}

static inline struct pmcprof_log_ *pmcprof_connect_(int32_t offer) {
    enum { LARGEST_PAGE = 65536, READ_WRITE = 3, PRIVATE_ANONYMOUS = 0x22, WIPE_ON_FORK = 18 };
    uint32_t *pid = PMCPROF_LOAD_(pmcprof_process_v1_.pid);
    struct pmcprof_log_ *log;
    if (!pid) {
        uint32_t *page = (uint32_t *)pmcprof_mmap_(NULL, LARGEST_PAGE, READ_WRITE, PRIVATE_ANONYMOUS, -1, 0);
        if ((intptr_t)page == -1) return NULL;
        pmcprof_syscall_(SYS_madvise, page, (long)LARGEST_PAGE, (long)WIPE_ON_FORK);
        if (PMCPROF_SWAP_IF_(pmcprof_process_v1_.pid, pid, page)) pid = page;
    }
    log = (struct pmcprof_log_ *)pmcprof_shmat_(offer - 1, NULL, 0);
    if ((intptr_t)log == -1 || log->magic != PMCPROF_MAGIC_) return NULL;
    __atomic_store_n(pid, 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&pmcprof_process_v1_.log, log, __ATOMIC_SEQ_CST);
    return log;
}

/* The log to write to, if anything is recording. */
static inline struct pmcprof_log_ *pmcprof_current_log_(void) {
    struct pmcprof_log_ *log;
    int32_t offer;
    if (PMCPROF_LOAD_(pmcprof_switch_v1_.offer) == PMCPROF_UNKNOWN_) pmcprof_find_recorder_();
    if ((offer = PMCPROF_LOAD_(pmcprof_switch_v1_.offer)) == PMCPROF_IDLE_) return NULL;
    log = PMCPROF_LOAD_(pmcprof_process_v1_.log);
    if (!log || log->offer != offer) log = pmcprof_connect_(offer);
    if (log && !PMCPROF_LOAD_(log->is_closed)) return log;
    PMCPROF_SWAP_IF_(pmcprof_switch_v1_.offer, offer, PMCPROF_IDLE_);
    return NULL;
}

/* Before main, since the program may then give up its rights, or forbid itself these calls. */
__attribute__((constructor)) static void pmcprof_region_start_(void) {
    int saved_errno = errno;
    pmcprof_current_log_();
    errno = saved_errno;
}

/* Maps the whole log at once, so that no region pays for its pages. */
static inline void pmcprof_start_process_(struct pmcprof_log_ *log, uint32_t *pid) {
    enum { POPULATE_WRITE = 23 };
    size_t entry;
    if (pmcprof_syscall_(SYS_madvise, log, sizeof *log, (long)POPULATE_WRITE) != 0)
        for (entry = 0; entry < PMCPROF_ENTRIES_; entry += 16)
            __atomic_fetch_add(&log->entries[entry].state, 0, __ATOMIC_RELAXED);
    __atomic_store_n(pid, (uint32_t)pmcprof_syscall_(SYS_getpid), __ATOMIC_SEQ_CST);
}

static inline void pmcprof_ring_(struct pmcprof_log_ *log) {
    __atomic_fetch_add(&log->bell, 1, __ATOMIC_SEQ_CST);
    pmcprof_syscall_(SYS_futex, &log->bell, 1L, 1L);
}

/* Says whether the recorder changed the word. One that has been killed is given up after five seconds. */
static inline int pmcprof_wait_while_(struct pmcprof_log_ *log, uint32_t *word, uint32_t value) {
    const long tenth[2] = {0, 100000000};
    int milliseconds = 0;
    pmcprof_ring_(log);
    while (PMCPROF_LOAD_(*word) == value && !PMCPROF_LOAD_(log->is_closed)) {
        if (milliseconds >= 5000) {
            __atomic_store_n(&log->was_abandoned, 1, __ATOMIC_SEQ_CST);
            __atomic_store_n(&log->is_closed, 1, __ATOMIC_SEQ_CST);
        } else {
            milliseconds += pmcprof_syscall_(SYS_futex, word, 0L, (long)value, tenth) && errno == ETIMEDOUT ? 100 : 1;
        }
    }
    return !PMCPROF_LOAD_(log->is_closed);
}

static inline int pmcprof_is_awaited_(const struct pmcprof_log_ *log, const char *name) {
    const char *listed = log->awaited;
    while (*listed) {
        size_t at = 0;
        while (listed[at] && listed[at] == name[at]) at++;
        if (!listed[at] && (!name[at] || at == sizeof log->entries->name)) return 1;
        while (*listed++) {}
    }
    return 0;
}

/* `name` is NULL for an end. */
static inline void pmcprof_write_(struct pmcprof_log_ *log, const char *name) {
    enum { FREE, WRITING, READY, AWAITED, END = 0, BEGIN, BEGIN_CLIPPED, FIRST = 4, ENTRIES_PER_BELL = 2048 };
    struct pmcprof_thread_ *thread = &pmcprof_thread_v1_;
    uint32_t *pid = PMCPROF_LOAD_(pmcprof_process_v1_.pid), ticket, tail, lap, expected;
    uint64_t is_awaited = name ? (uint64_t)pmcprof_is_awaited_(log, name) : thread->awaited & 1;
    struct pmcprof_entry_ *entry;
    long time[2] = {0, 0};
    size_t length = 0;
    int first = 0;
    thread->awaited = name ? thread->awaited << 1 | is_awaited : thread->awaited >> 1;
    is_awaited |= log->awaits_all;
    if (!PMCPROF_LOAD_(*pid)) pmcprof_start_process_(log, pid);
    if (thread->pid != PMCPROF_LOAD_(*pid)) {
        thread->tid = (uint32_t)pmcprof_syscall_(SYS_gettid);
        thread->pid = PMCPROF_LOAD_(*pid);
        first = FIRST;
    }
    do {
        ticket = __atomic_fetch_add(&log->head, 1, __ATOMIC_SEQ_CST);
        while ((int32_t)(ticket - (tail = PMCPROF_LOAD_(log->tail))) >= PMCPROF_ENTRIES_)
            if (!pmcprof_wait_while_(log, &log->tail, tail)) return;
        entry = &log->entries[ticket % PMCPROF_ENTRIES_];
        expected = lap = ticket / PMCPROF_ENTRIES_ << 2;
    } while (!PMCPROF_SWAP_IF_(entry->state, expected, lap | WRITING));
    for (; name && name[length] && length < sizeof entry->name; length++) entry->name[length] = name[length];
    entry->kind = (uint8_t)(first | (!name ? END : name[length] ? BEGIN_CLIPPED : BEGIN));
    entry->length = (uint8_t)length;
    entry->tid = thread->tid;
    pmcprof_clock_gettime_(1, time);
    entry->time = (uint64_t)time[0] * 1000000000 + (uint64_t)time[1];
    __atomic_store_n(&entry->state, lap | (uint32_t)(is_awaited ? AWAITED : READY), __ATOMIC_RELEASE);
    if (is_awaited)
        pmcprof_wait_while_(log, &entry->state, lap | AWAITED);
    else if (ticket % ENTRIES_PER_BELL == 0)
        pmcprof_ring_(log);
}

__attribute__((noinline, unused)) static void pmcprof_region_mark(const char *name) {
    int saved_errno = errno;
    struct pmcprof_log_ *log = pmcprof_current_log_();
    if (log) pmcprof_write_(log, name);
    errno = saved_errno;
}

/* The barriers keep the compiler from moving the region's reads and writes across a mark. */
static inline void pmcprof_region_begin(const char *name) {
    if (__builtin_expect(__atomic_load_n(&pmcprof_switch_v1_.offer, __ATOMIC_RELAXED), 0))
        pmcprof_region_mark(name ? name : "");
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static inline void pmcprof_region_end(void) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (__builtin_expect(__atomic_load_n(&pmcprof_switch_v1_.offer, __ATOMIC_RELAXED), 0)) pmcprof_region_mark(NULL);
}

#ifdef __cplusplus
}
#pragma GCC diagnostic pop
#endif

#endif

#if defined(__cplusplus) && __cplusplus >= 201103L
namespace pmcprof {
/* A region that ends with its scope, also by an exception: `pmcprof::region solving("solve");` */
struct region {
    explicit region(const char *name) { pmcprof_region_begin(name); }
    ~region() { pmcprof_region_end(); }
    region(const region &) = delete;
    region &operator=(const region &) = delete;
};
}
#endif

#endif
