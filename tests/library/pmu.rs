//! Hardware counters, which need a PMU.

use super::*;

/// Two instructions for each step.
fn spin(steps: u64) {
    // SAFETY: each loop only counts its own register down.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("2: dec {0}", "jnz 2b", inout(reg) steps => _);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) steps => _);
    }
}

/// An interrupt can add an instruction to a real CPU's count.
const NOISE: u64 = 20;

#[test]
#[ignore = "needs a PMU"]
fn a_loop_is_exact_to_within_a_fixed_offset() {
    let mut counters = Counters::open(["instructions:u"]).unwrap();
    let mut offset = |steps| counters.measure(|| spin(steps)).unwrap().1.get("instructions").unwrap() - 2 * steps;
    let offsets = [1, 1, 1000, 100_000, 3_000_000].map(&mut offset);
    println!("offsets: {offsets:?}");
    assert!(offsets[1] < 2000 && offsets[1..].iter().all(|offset| offset.abs_diff(offsets[1]) <= NOISE), "{offsets:?}");
}

#[test]
#[ignore = "needs a PMU"]
fn the_members_of_a_group_see_the_same_instructions() {
    let mut counters = Counters::open(["{instructions:u,instructions:u,instructions:u}"]).unwrap();
    let values: Vec<_> =
        counters.measure(|| spin(100_000)).unwrap().1.iter().map(|count| count.value().unwrap()).collect();
    assert!(values[0] > 200_000 && values.iter().all(|value| *value == values[0]), "{values:?}");
    let crowd = format!("{{{}}}", ["instructions:u"; 24].join(","));
    assert!(matches!(Counters::open([crowd]), Err(Error::GroupTooLarge { fitted: 2.., .. })));
}

#[test]
#[ignore = "needs a PMU"]
fn a_thread_reads_its_counter_past_32_bits_without_a_system_call() {
    let reads = || {
        std::fs::read_to_string("/proc/thread-self/io")
            .unwrap()
            .lines()
            .find_map(|line| line.strip_prefix("syscr: ")?.parse::<u64>().ok())
            .unwrap()
    };
    let counters = Counters::open(["instructions:u"]).unwrap();
    let counter = &counters.counters()[0];
    counter.enable().unwrap();
    let (reads_before, before) = (reads(), counter.raw().unwrap());
    for _ in 0..100 {
        spin(22_000_000);
        assert!(counter.raw().unwrap() < counter.value().unwrap().unwrap());
    }
    let (after, reads_after) = (counter.raw().unwrap(), reads());
    assert!((4_400_000_000..4_400_200_000).contains(&(after - before)), "{before} to {after}");
    // On arm64 that takes a switch, which came with Linux 5.17.
    let switch = std::fs::read_to_string("/proc/sys/kernel/perf_user_access");
    let is_allowed = !cfg!(target_arch = "aarch64") || switch.is_ok_and(|switch| switch.trim() == "1");
    assert_eq!(reads_after - reads_before < 20, is_allowed, "{} system calls", reads_after - reads_before);
    assert!((after..after + 100_000).contains(&counter.read().unwrap().raw()));
}
