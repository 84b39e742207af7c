//! Merges the records of all rings by time.
//!
//! The kernel finishes a record before the task goes on, so whatever caused a record stamped
//! before some moment was complete at that moment. Once every ring has been drained after the
//! moment, all records up to it can go out, and none precedes its cause.

use super::Record;

#[derive(Default)]
pub struct Order {
    waiting: Vec<Record>,
}

impl Order {
    pub fn push(&mut self, record: Record) {
        self.waiting.push(record);
    }

    pub fn extend(&mut self, records: Vec<Record>) {
        self.waiting.extend(records);
    }

    /// `moment` was read before the last drain of all rings began.
    pub fn release_until(&mut self, moment: u64) -> Vec<Record> {
        // Stable, so that records of one ring with equal times keep their order.
        self.waiting.sort_by_key(|record| record.time);
        let later = self.waiting.split_off(self.waiting.partition_point(|record| record.time <= moment));
        std::mem::replace(&mut self.waiting, later)
    }
}

#[cfg(test)]
mod tests {
    use super::super::Body;
    use super::*;

    #[test]
    fn a_record_newer_than_the_drain_waits_for_the_other_rings() {
        let mut order = Order::default();
        let mut round = |times: &[u64], moment| {
            times.iter().for_each(|&time| order.push(Record { time, body: Body::TaskRecordsLost }));
            order.release_until(moment).iter().map(|record| record.time).collect::<Vec<_>>()
        };
        assert_eq!(round(&[3, 12, 1], 10), [1, 3]);
        assert_eq!(round(&[11], 20), [11, 12]);
    }
}
