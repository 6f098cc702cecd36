//! Gives a step that must be done in order a thread of its own, so that it runs beside the step that follows it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::STACK_BYTES;

/// Returns the same items, of which a new thread makes up to `most` in advance. That thread ends when they are dropped.
pub fn run_ahead<T: Send + 'static>(
    name: &str,
    most: usize,
    mut items: impl Iterator<Item = T> + Send + 'static,
) -> std::io::Result<impl Iterator<Item = T> + Send + 'static> {
    let (sender, receiver) = crossbeam_channel::bounded(most);
    let work = move || {
        while let Some(item) = catch_unwind(AssertUnwindSafe(|| items.next())).transpose() {
            let has_panicked = item.is_err();
            if sender.send(item).is_err() || has_panicked {
                return;
            }
        }
    };
    std::thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(work)?;
    Ok(receiver.into_iter().map(|item| item.unwrap_or_else(|panic| resume_unwind(panic))))
}
