// A program that profiles itself, a thousand times in each second of CPU time, and writes gmon.out.
//
//     c++ -O2 profile.cpp $(pkg-config --cflags --libs pmcprof) -o profile && ./profile
//     nm -n --synthetic profile | sed -n 's/ [tTW] / T /p' >profile.syms && gprof -b -S profile.syms profile
#include <iostream>
#include <memory>
#include <pmcprof.h>
#include <stdexcept>

static void check(int status) {
    if (status < 0) throw std::runtime_error(pmcprof_last_error());
}

using Histogram = std::unique_ptr<pmcprof_histogram, decltype(&pmcprof_histogram_close)>;
using Counters = std::unique_ptr<pmcprof_counters, decltype(&pmcprof_close)>;

static Histogram open_histogram() {
    pmcprof_histogram *histogram;
    check(pmcprof_histogram_open(0, &histogram));
    return {histogram, pmcprof_histogram_close};
}

// Each thread that is to be profiled calls this.
static Counters sample_this_thread(const Histogram &histogram) {
    pmcprof_options options{};
    options.size = sizeof options;
    options.histogram = histogram.get();
    pmcprof_counters *opened;
    check(pmcprof_open("cpu-clock:u:period=1000000", &options, &opened));
    Counters counters{opened, pmcprof_close};
    check(pmcprof_enable(opened));
    return counters;
}

static volatile unsigned long state = 3;

template <long Steps> __attribute__((noinline)) void spin() {
    unsigned long value = state;
    for (long step = 0; step < Steps; step++) value = value * value + 1;
    state = value;
}

int main() try {
    Histogram histogram = open_histogram();
    {
        Counters counters = sample_this_thread(histogram);
        spin<300000000>();
        spin<100000000>();
    }
    uint64_t lacking;
    check(pmcprof_histogram_write_gmon(histogram.get(), "gmon.out", nullptr, &lacking));
    std::cout << "wrote gmon.out; " << lacking << " samples were in libraries\n";
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
