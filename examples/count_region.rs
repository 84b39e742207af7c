//! Counts what a piece of code costs. Give it events as arguments, or take the default ones.

use std::hint::black_box;

use pmcprof::Counters;

fn main() -> Result<(), pmcprof::Error> {
    let mut events: Vec<String> = std::env::args().skip(1).collect();
    if events.is_empty() {
        events = vec!["page-faults".into(), "task-clock".into()];
    }
    let mut counters = Counters::open(events)?;
    let (sum, counts) = counters.measure(|| black_box((0..1_000_000).collect::<Vec<u64>>()).iter().sum::<u64>())?;

    println!("the sum is {sum}");
    for count in &counts {
        match count.value() {
            Some(value) => println!("{value:>12}  {}", count.name()),
            None => println!("{:>12}  {}", "no turn", count.name()),
        }
    }
    Ok(())
}
