//! Gives the waits that no sample saw to those that one did.
//!
//! Every wait is timed, but a short one is seldom sampled. Waits of about one length are equally likely to be, so the
//! unsampled time of each length goes to the thread's next sampled wait of that length. A long wait is never charged
//! for short ones, however slow or late the sampler was.

use super::Place;

/// Time spent waiting, and then ready to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owed {
    pub waiting: u64,
    pub ready: u64,
}

impl Owed {
    pub fn total(self) -> u64 {
        self.waiting + self.ready
    }
}

#[derive(Default)]
struct Class {
    owed: Owed,
    last_place: Option<Place>,
}

/// One thread's waits, by the power of two of their length.
#[derive(Default)]
pub struct Lengths(Vec<(u32, Class)>);

pub fn class_of(length: u64) -> u32 {
    // Anything shorter is over before a stack can be copied.
    const SHORTEST_NS: u64 = 32_000;
    length.max(SHORTEST_NS).ilog2()
}

impl Lengths {
    fn class(&mut self, length: u64) -> &mut Class {
        let number = class_of(length);
        let position = self.0.iter().position(|(known, _)| *known == number).unwrap_or_else(|| {
            self.0.push((number, Class::default()));
            self.0.len() - 1
        });
        &mut self.0[position].1
    }

    /// Gives all that is owed for this length, and where it goes, once that is over `most`.
    pub fn add_unsampled(&mut self, length: u64, more: Owed, most: u64) -> Option<(Owed, Option<Place>)> {
        let Class { owed, last_place } = self.class(length);
        (owed.waiting, owed.ready) = (owed.waiting + more.waiting, owed.ready + more.ready);
        (owed.total() > most).then(|| (std::mem::take(owed), last_place.take()))
    }

    /// Gives what the sampled wait stands for besides itself.
    pub fn add_sampled(&mut self, length: u64, place: &Place) -> Owed {
        let class = self.class(length);
        class.last_place = Some(place.clone());
        std::mem::take(&mut class.owed)
    }

    /// What is left goes to the last sampled wait of its length, if there was one.
    pub fn take_rest(&mut self) -> impl Iterator<Item = (Owed, Option<Place>)> + use<> {
        std::mem::take(&mut self.0).into_iter().map(|(_, class)| (class.owed, class.last_place))
    }
}
