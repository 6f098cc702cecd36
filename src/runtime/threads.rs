//! Runs each stage on a thread of its own, and waits for their results.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::driver::Driver;
use crate::diagnostic::{Result, RunError};
use crate::workers::STACK_BYTES;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

/// Starts a thread for each driver. Each sends its result to the returned channel.
pub fn spawn(drivers: Vec<Driver>) -> Result<Receiver<Result>> {
    let (done, results) = crossbeam_channel::unbounded();
    for driver in drivers {
        let done = done.clone();
        let name = driver.context.name.clone();
        let thread = std::thread::Builder::new().name(name.clone()).stack_size(STACK_BYTES);
        let work = move || {
            let result = catch_unwind(AssertUnwindSafe(|| driver.run()));
            tracing::debug!("stage `{name}` has ended");
            let panic_error = |_| Err(RunError::new(format!("stage `{name}` met a bug in stagerun; please report it")));
            // Nothing receives this once another stage has failed.
            _ = done.send(result.unwrap_or_else(panic_error));
        };
        thread.spawn(work).map_err(|error| RunError::new(format!("cannot start a thread: {error}")))?;
    }
    Ok(results)
}

/// Waits until all stages have ended or one has failed, and calls `tick` meanwhile.
pub fn wait(results: &Receiver<Result>, mut tick: impl FnMut() -> Result) -> Result {
    let mut result = Ok(());
    loop {
        match results.recv_timeout(PROGRESS_INTERVAL) {
            Ok(Ok(())) | Err(RecvTimeoutError::Timeout) => tick()?,
            // Another stage has failed, and is about to report the cause.
            Ok(Err(RunError::Aborted)) => result = Err(RunError::Aborted),
            Ok(Err(cause)) => return Err(cause),
            Err(RecvTimeoutError::Disconnected) => return tick().and(result),
        }
    }
}

/// Waits until all stages have ended, whatever their results, and calls `tick` meanwhile.
pub fn outwait(results: &Receiver<Result>, mut tick: impl FnMut() -> Result) -> Result {
    while !results.recv_timeout(PROGRESS_INTERVAL).is_err_and(|error| error.is_disconnected()) {
        tick()?;
    }
    tick()
}
