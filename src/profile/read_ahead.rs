//! Unpacks a large file in a second thread, while the first adds up what came before.

use std::ops::ControlFlow;
use std::sync::mpsc;
use std::thread;

/// Handing over less would cost more than it gains. A file that has only one batch needs no thread.
const BATCH_BYTES: usize = 256 << 10;

/// Gives each item to `take`, until that has had enough.
pub fn for_each<T: Send, R>(
    mut items: impl Iterator<Item = T> + Send,
    bytes_of: fn(&T) -> usize,
    mut take: impl FnMut(T) -> ControlFlow<R>,
) -> ControlFlow<R> {
    let mut bytes = 0;
    while bytes < BATCH_BYTES {
        let Some(item) = items.next() else { return ControlFlow::Continue(()) };
        bytes += bytes_of(&item);
        take(item)?;
    }
    // No batch waits in between, since a crafted one can be large.
    let (sender, batches) = mpsc::sync_channel(0);
    let rest = &mut items;
    let produce = move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for item in rest {
            bytes += bytes_of(&item);
            batch.push(item);
            if bytes >= BATCH_BYTES {
                sender.send(std::mem::take(&mut batch)).ok()?;
                bytes = 0;
            }
        }
        sender.send(batch).ok()
    };
    thread::scope(|scope| {
        drop(thread::Builder::new().name("unpack".into()).spawn_scoped(scope, produce));
        batches.into_iter().flatten().try_for_each(&mut take)
    })?;
    // Nothing is left, unless no thread could be started.
    items.try_for_each(take)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_items_come_in_order_and_an_endless_source_is_left() {
        let mut seen = Vec::new();
        let note = |item| {
            seen.push(item);
            ControlFlow::<()>::Continue(())
        };
        let ended = for_each(0..1000, |_| BATCH_BYTES / 7, note);
        assert_eq!((ended, seen), (ControlFlow::Continue(()), Vec::from_iter(0..1000)));
        let stop = |item| if item == 500 { ControlFlow::Break(item) } else { ControlFlow::Continue(()) };
        assert_eq!(for_each(0.., |_| BATCH_BYTES / 7, stop), ControlFlow::Break(500));
    }
}
