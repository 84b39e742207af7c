//! Slow to compile.

use std::collections::{BTreeMap, BinaryHeap, HashMap};

pub fn ranked<T: Ord + Clone + std::hash::Hash + std::fmt::Debug>(items: &[T]) -> String {
    let mut counts = HashMap::new();
    items.iter().for_each(|item| *counts.entry(item.clone()).or_insert(0_u32) += 1);
    let mut sorted: BTreeMap<_, _> = counts.into_iter().collect();
    sorted.retain(|_, count| *count > 1);
    format!("{:?}", sorted.into_iter().collect::<BinaryHeap<_>>().into_sorted_vec())
}

pub const INSTANCES: (fn(&[u8]) -> String, fn(&[u64]) -> String, fn(&[String]) -> String) = (ranked, ranked, ranked);
#[unsafe(no_mangle)]
pub static USED: &(fn(&[u8]) -> String, fn(&[u64]) -> String, fn(&[String]) -> String) = &INSTANCES;
