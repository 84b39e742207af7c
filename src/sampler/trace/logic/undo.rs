//! The record of what the tracer has changed in a thread.
//!
//! A change lasts from one stop to the next: every stop begins by replaying the record, and a thread
//! is never let go while the record has an entry.

use super::{Action, Step};

#[derive(Default)]
pub struct Undo {
    own_mask: Option<u64>,
    own_arguments: Vec<(usize, u64)>,
}

impl Undo {
    pub fn is_empty(&self) -> bool {
        self.own_mask.is_none() && self.own_arguments.is_empty()
    }

    pub fn set_mask(&mut self, own: u64, mask: u64, step: &mut Step<'_>) {
        if mask != own {
            self.own_mask = Some(own);
            step.act(Action::SetMask(mask));
        }
    }

    pub fn set_argument(&mut self, index: usize, own: u64, value: u64, step: &mut Step<'_>) {
        self.own_arguments.push((index, own));
        step.act(Action::SetArgument { index, value });
    }

    pub fn replay(&mut self, step: &mut Step<'_>) {
        if let Some(mask) = self.own_mask.take() {
            step.restored_mask = Some(mask);
            step.act(Action::SetMask(mask));
        }
        for (index, value) in self.own_arguments.drain(..) {
            step.act(Action::SetArgument { index, value });
        }
    }
}
