//! The record of what the tracer has changed in a thread.
//!
//! A change lasts from one stop to the next: every stop begins by replaying the record, and a thread
//! is never let go while the record has an entry.

use super::{Action, Step};

#[derive(Default)]
pub struct Undo {
    own_mask: Option<u64>,
    own_argument: Option<(usize, u64)>,
}

impl Undo {
    pub fn is_empty(&self) -> bool {
        self.own_mask.is_none() && self.own_argument.is_none()
    }

    pub fn set_mask(&mut self, own: u64, mask: u64, step: &mut Step<'_>) {
        if mask != own {
            self.own_mask = Some(own);
            step.act(Action::SetMask(mask));
        }
    }

    pub fn set_argument(&mut self, index: usize, own: u64, value: u64, step: &mut Step<'_>) {
        self.own_argument = Some((index, own));
        step.act(Action::SetArgument { index, value });
    }

    pub fn replay(&mut self, step: &mut Step<'_>) {
        if let Some(mask) = self.own_mask.take() {
            step.restored_mask = Some(mask);
            step.act(Action::SetMask(mask));
        }
        if let Some((index, value)) = self.own_argument.take() {
            step.act(Action::SetArgument { index, value });
        }
    }
}
