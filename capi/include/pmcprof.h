/*
 * pmcprof: performance counters for C and C++. The manual is docs/c-library.md.
 *
 * A call returns 0, or a negative PMCPROF_ERROR_ code with a message in pmcprof_last_error(). A pointer must be valid
 * or null, and null is an error unless the call says otherwise.
 *
 * This file is generated from capi/src by `make -C capi header`.
 */

#ifndef PMCPROF_H
#define PMCPROF_H

#include <stddef.h>
#include <stdint.h>

// A null pointer, a bad index, a buffer that is too small, or settings that contradict each other.
#define PMCPROF_ERROR_INVALID -1

// An event's name, code or PMU is unknown, or its spelling is malformed.
#define PMCPROF_ERROR_BAD_EVENT -2

// This machine can't count the event.
#define PMCPROF_ERROR_NOT_SUPPORTED -3

// This process may not count the event, or not there.
#define PMCPROF_ERROR_NOT_PERMITTED -4

// A group needs more counters at once than the hardware has.
#define PMCPROF_ERROR_GROUP_TOO_LARGE -5

// The thread, process or CPU doesn't exist.
#define PMCPROF_ERROR_NO_SUCH_TARGET -6

// The counter was enabled but got no turn on the hardware, so it has no value.
#define PMCPROF_ERROR_NOT_SCHEDULED -7

// Any other failure of a system call.
#define PMCPROF_ERROR_SYSTEM -8

// A bug in the library.
#define PMCPROF_ERROR_INTERNAL -9

// The calling thread.
#define PMCPROF_TARGET_SELF 0

// The thread with the kernel id `id`, of any process.
#define PMCPROF_TARGET_THREAD 1

// All threads of process `id`, and the threads and children that it starts later.
#define PMCPROF_TARGET_PROCESS 2

// Everything that runs on CPU `id`. That takes CAP_PERFMON, or kernel.perf_event_paranoid 0.
#define PMCPROF_TARGET_CPU 3

// User and kernel mode where that is permitted, and otherwise user mode.
#define PMCPROF_MODE_PERMITTED 0

// User mode only.
#define PMCPROF_MODE_USER 1

// Kernel mode only.
#define PMCPROF_MODE_KERNEL 2

// Both, or fail.
#define PMCPROF_MODE_BOTH 3

// Also counts the threads and children that the thread starts later.
#define PMCPROF_INHERIT 1

// Events in the kernel are included.
#define PMCPROF_INCLUDES_KERNEL 1

// The counter got no turn on the hardware, so `value` is 0 and means nothing.
#define PMCPROF_NEVER_SCHEDULED 2

// Only some types of core of a hybrid CPU have the event. Such a count is never scaled.
#define PMCPROF_SOME_CORES_ONLY 4

// What a search gives for the unit mask's index when it has found the event itself.
#define PMCPROF_NO_MASK 4294967295

// A list of named events. What it gives out lasts until it is closed.
typedef struct pmcprof_catalogue pmcprof_catalogue;

// A set of counters on one target. Each has an index, in the order in which the events were given.
typedef struct pmcprof_counters pmcprof_counters;

// How often an event overflowed at each address. The counters of many threads can fill one, if they have the same
// event and period.
typedef struct pmcprof_histogram pmcprof_histogram;

// Gets the counter's index in its set, the instruction that was running, and the options' `context`. It runs in a
// signal handler on the counted thread, so it must be async-signal-safe, and must return.
typedef void (*pmcprof_overflow_handler)(size_t counter, uint64_t address, void *context);

// Start from all zeros, which are the defaults, and set `size`:
//
//     pmcprof_options options = {.size = sizeof options, .mode = PMCPROF_MODE_USER};
typedef struct pmcprof_options {
    // `sizeof(pmcprof_options)`. Later releases add fields at the end, and this tells which of them the program knows.
    size_t size;
    // A PMCPROF_TARGET_ constant.
    uint32_t target;
    // The number of the thread, process or CPU.
    uint32_t id;
    // A PMCPROF_MODE_ constant, for events that have no `:u` or `:k` of their own.
    uint32_t mode;
    // PMCPROF_INHERIT or 0.
    uint32_t flags;
    // Is called on every Nth occurrence of each event that has a `:period=N`.
    pmcprof_overflow_handler on_overflow;
    // Is passed to `on_overflow`.
    void *context;
    // Gets those overflows in place of `on_overflow`.
    const struct pmcprof_histogram *histogram;
    // The real-time signal that delivers them. 0 means SIGRTMAX - 2.
    int signal;
    // Must be 0.
    uint32_t reserved;
} pmcprof_options;

// A count, with the times that say how far to trust it.
typedef struct pmcprof_reading {
    // As from `pmcprof_read`.
    uint64_t value;
    // Before scaling.
    uint64_t raw;
    // How long the counter was enabled while its target ran.
    uint64_t enabled_ns;
    // How much of that time it was on the hardware.
    uint64_t running_ns;
    // Any of PMCPROF_INCLUDES_KERNEL, PMCPROF_NEVER_SCHEDULED and PMCPROF_SOME_CORES_ONLY.
    uint32_t flags;
} pmcprof_reading;

// An entry of a catalogue. Later releases may add fields at the end.
typedef struct pmcprof_event_info {
    // A spelling that `pmcprof_open` understands.
    const char *name;
    // "hardware", "software", "cache", "tracepoint", or the name of a PMU.
    const char *source;
    // What it counts.
    const char *description;
    // How many unit masks it has. Some events need one.
    size_t masks;
} pmcprof_event_info;

// A unit mask: a variant of an event, which is written "event.mask". Later releases may add fields at the end.
typedef struct pmcprof_mask_info {
    // What follows the event's name and a dot.
    const char *name;
    // What it counts.
    const char *description;
    // The value that selects it.
    uint64_t code;
} pmcprof_mask_info;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's release, such as "0.1.0".
const char *pmcprof_version(void);

// What this thread's last failed call has to say, with its remedy. It is never null, and holds until the thread's next
// failure.
const char *pmcprof_last_error(void);

// Opens stopped counters, or fails if any of the events can't be counted. `events` is a list as for the pmcprof
// command:
//
//     "page-faults,cycles:u"      by name, the second in user mode only
//     "r00c0"                     by raw code
//     "{instructions,branches}"   a group, whose members always count together
//     "cycles:pinned"             always on the hardware; "cycles:exclusive" is alone there
//     "page-faults:period=100"    overflows on every 100th
//
// `options` may be null, which counts the calling thread. After a failure, `*out` is null.
int pmcprof_open(const char *events, const struct pmcprof_options *options, struct pmcprof_counters **out);

// Closes the counters. Once it returns, their `on_overflow` runs on no thread. It does nothing with null, or in a
// child of fork with the parent's counters.
void pmcprof_close(struct pmcprof_counters *counters);

// How many counters the set has.
int pmcprof_size(const struct pmcprof_counters *counters, size_t *size);

// A counter's event, in its usual spelling. The text lasts until the counters are closed.
int pmcprof_name(const struct pmcprof_counters *counters, size_t index, const char **name);

// The index of an event's counter. Letter case doesn't matter, and modifiers may be left out where that is
// unambiguous.
int pmcprof_index(const struct pmcprof_counters *counters, const char *event, size_t *index);

// Starts all counters.
int pmcprof_enable(const struct pmcprof_counters *counters);

// Stops all counters. They keep their counts.
int pmcprof_disable(const struct pmcprof_counters *counters);

// Sets all counters to 0, running or not.
int pmcprof_reset(const struct pmcprof_counters *counters);

// Starts one counter alone.
int pmcprof_enable_one(const struct pmcprof_counters *counters, size_t index);

// Stops one counter alone.
int pmcprof_disable_one(const struct pmcprof_counters *counters, size_t index);

// Sets one counter to 0.
int pmcprof_reset_one(const struct pmcprof_counters *counters, size_t index);

// Starts the group that has `event`, at one instant.
int pmcprof_enable_group(const struct pmcprof_counters *counters, const char *event);

// Stops the group that has `event`, at one instant.
int pmcprof_disable_group(const struct pmcprof_counters *counters, const char *event);

// Sets the group that has `event` to 0.
int pmcprof_reset_group(const struct pmcprof_counters *counters, const char *event);

// The count since the counter was opened or reset, scaled up if it had to share the hardware with others. As long as
// it hasn't, a thread reads its own hardware counter without a system call, where the CPU allows that.
int pmcprof_read(const struct pmcprof_counters *counters, size_t index, uint64_t *value);

// `pmcprof_read` of each counter, into an array with room for `capacity` values. A group of up to 20 takes one system call at most,
// unless it is inherited or has had to share the hardware. A counter that got no turn gets 0, and the call fails.
int pmcprof_read_all(const struct pmcprof_counters *counters,
                     uint64_t *values,
                     size_t capacity);

// The unscaled count. It can do without a system call even if the counter has shared the hardware.
int pmcprof_read_raw(const struct pmcprof_counters *counters, size_t index, uint64_t *value);

// The count with its scaling. It always makes a system call.
int pmcprof_read_details(const struct pmcprof_counters *counters, size_t index, struct pmcprof_reading *reading);

// A descriptor that `poll` reports readable once after each overflow, for an event with a `:period=N` whose overflows
// go to no handler or histogram. It belongs to the counters, so don't close it.
int pmcprof_descriptor(const struct pmcprof_counters *counters, size_t index, int *fd);

// Takes the addresses of up to `capacity` such overflows, oldest first, and sets `*taken`. The rest stay for the next
// call. About 4,000 can wait, and later ones are dropped.
int pmcprof_take_overflows(const struct pmcprof_counters *counters,
                           size_t index,
                           uint64_t *addresses,
                           size_t capacity,
                           size_t *taken);

// Makes a histogram with room for at least `addresses` different addresses, at 32 bytes each. 0 means 65,536.
int pmcprof_histogram_open(size_t addresses, struct pmcprof_histogram **out);

// Frees it, once the counters that fill it are closed too. It does nothing with null.
void pmcprof_histogram_close(struct pmcprof_histogram *histogram);

// Sets `*size` to the number of addresses, and gives each with its number of overflows, the lowest first. With a
// `capacity` of 0 the arrays may be null, and it sets only `*size`.
int pmcprof_histogram_read(const struct pmcprof_histogram *histogram,
                           uint64_t *addresses,
                           uint64_t *counts,
                           size_t capacity,
                           size_t *size);

// How many overflows found no room for their address.
int pmcprof_histogram_dropped(const struct pmcprof_histogram *histogram, uint64_t *dropped);

// Writes `file` for GNU gprof, which reads one module at a time: the program itself if `library` is null, or a loaded
// library by its path or file name. `lacking` may be null. It gets the number of overflows that the file lacks, since
// they were elsewhere or dropped.
//
// gprof overlooks some static functions, unless it gets a list of symbols:
//
//     nm -n --synthetic prog | sed -n 's/ [tTW] / T /p' >prog.syms; gprof -b -S prog.syms prog gmon.out
int pmcprof_histogram_write_gmon(const struct pmcprof_histogram *histogram,
                                 const char *file,
                                 const char *library,
                                 uint64_t *lacking);

// Lists this machine's events, of which not all will open. If `pmu` isn't null, it lists those of that PMU, which need
// not be present if libpfm4 knows it.
int pmcprof_catalogue_open(const char *pmu, struct pmcprof_catalogue **out);

// Frees it. It does nothing with null.
void pmcprof_catalogue_close(struct pmcprof_catalogue *catalogue);

// How many events it has.
int pmcprof_catalogue_size(const struct pmcprof_catalogue *catalogue, size_t *size);

// The event with the index `event`.
int pmcprof_catalogue_event(const struct pmcprof_catalogue *catalogue,
                            size_t event,
                            const struct pmcprof_event_info **info);

// One of that event's unit masks.
int pmcprof_catalogue_mask(const struct pmcprof_catalogue *catalogue,
                           size_t event,
                           size_t mask,
                           const struct pmcprof_mask_info **info);

// The indexes for a name such as "cycles" or "l1d.replacement", in any letter case and without modifiers. `mask` may
// be null.
int pmcprof_catalogue_find(const struct pmcprof_catalogue *catalogue, const char *name, size_t *event, size_t *mask);

// The indexes for a raw code, which is the number in "r00c0". `mask` may be null.
int pmcprof_catalogue_find_code(const struct pmcprof_catalogue *catalogue, uint64_t code, size_t *event, size_t *mask);

// Encodes one event, for this machine if `pmu` is null, and sets `*size` to the number of values. For a name from
// libpfm4 they are what the PMU's registers would hold. For any other they are perf_event_open's config, config1 and
// config2, as far as those are used. With a `capacity` of 0, `values` may be null, and it sets only `*size`.
int pmcprof_encode(const char *event, const char *pmu, uint64_t *values, size_t capacity, size_t *size);

// The `type` and `config` that perf_event_open gets for one event, on this machine if `pmu` is null.
int pmcprof_encode_perf(const char *event, const char *pmu, uint32_t *perf_type, uint64_t *perf_config);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* PMCPROF_H */
