//! Collections, formatting, trait objects, a thread and a panic.

#[path = "collections.rs"]
mod collections;

fn main() {
    let words: Vec<String> = (0..3000).map(|number| format!("{:.1}", f64::from(number * 7919 % 1009) / 7.0)).collect();
    let numbers: Vec<u64> = words.iter().filter_map(|word| word.replace('.', "").parse().ok()).collect();
    let jobs: [Box<dyn Fn() -> String + Send>; 2] =
        [Box::new(move || collections::ranked(&words)), Box::new(move || collections::ranked(&numbers))];
    let lengths = std::thread::spawn(move || jobs.map(|job| job().len())).join();
    // A backtrace would read the memory map, which differs under each tool.
    std::panic::set_hook(Box::new(|panic| println!("{panic}")));
    let failed = std::panic::catch_unwind(|| std::env::args().nth(9).expect("nine arguments"));
    println!("{:?} {}", lengths.ok(), failed.is_err());
}

/// Hash tables are seeded from here, so every run makes the same calls.
#[unsafe(no_mangle)]
extern "C" fn getrandom(_buffer: *mut u8, bytes: usize, _flags: u32) -> usize {
    bytes
}
