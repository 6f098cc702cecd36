//! Runs a plan: a thread for each stage, a bounded channel for each link, and one decision at the end.
//!
//! The end of a link is a message. A channel that closes without it means that another stage has failed, and whoever
//! sees that stops too. The calling thread waits for the first failure or for all stages to end, and then discards or
//! publishes. It does not wait for stages after a failure, since one may be blocked on a pipe; the publisher refuses
//! whatever they still try.

mod drive;
mod inlet;
mod outlet;
mod report;
mod tally;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use self::drive::Driver;
use self::inlet::Inlet;
use self::outlet::Outlet;
use self::report::Outline;
pub use self::report::{ReasonCount, Report, Status};
use self::tally::Tally;
use crate::batch::{Batch, RecordId};
use crate::diagnostic::{Failure, Outcome};
use crate::job::Plan;
use crate::stage::{Run, Setup};
use crate::store::{Log, Needs, Publisher, Publishing, Role, Store};
use crate::workers::Workers;

const TICK: Duration = Duration::from_millis(50);

#[derive(Debug, Clone)]
pub struct Options {
    pub memory: usize,
    pub temp_dir: PathBuf,
    /// For [`Workers`].
    pub threads: usize,
    pub batch_bytes: usize,
    /// In batches.
    pub channel_capacity: usize,
}

/// Hears from the run now and then, and can stop it.
pub trait Observer {
    /// `total` is `None` when an input's size is not known. An error stops the run.
    fn progress(&mut self, bytes_read: u64, total: Option<u64>) -> Outcome;
}

/// For a run that nobody waits on.
pub struct Unobserved;

impl Observer for Unobserved {
    fn progress(&mut self, _: u64, _: Option<u64>) -> Outcome {
        Ok(())
    }
}

#[derive(Clone)]
enum Message {
    Rows(Batch),
    /// No row to come has a record before this one.
    Reached(RecordId),
    End,
}

pub fn run(mut plan: Plan, options: &Options, observer: &mut dyn Observer) -> Report {
    let (started, outline, tally) = (Instant::now(), Outline::of(&plan), Arc::new(Tally::new(&plan)));
    let (limit, total) = (plan.max_rejects, input_bytes(&plan));
    let store = Store::new(options.memory, options.temp_dir.clone(), options.batch_bytes);
    let shared = Setup {
        name: String::new(),
        ports: 0,
        files: plan.files.clone(),
        sources: plan.sources.clone(),
        companions: plan.sources.iter().map(|_| Log::new(&store)).collect(),
        store,
        workers: Arc::new(Workers::new(options.threads)),
        publisher: Arc::new(Publisher::new(
            std::mem::take(&mut plan.inputs),
            plan.publishing,
            plan.participants.clone(),
        )),
        provenance: Arc::new(plan.provenance.clone()),
        inquiry: plan.inquiry.clone(),
        bytes_read: Arc::new(AtomicU64::new(0)),
        needs: Needs { values: true, originals: true },
    };
    let ended = spawn(plan, options, &shared, &tally)
        .and_then(|results| wait(&results, || observer.progress(shared.bytes_read.load(Relaxed), total)));

    let mut report = outline.report(&tally, &shared);
    let breach = limit.and_then(|limit| {
        limit.breach(report.sources.iter().map(|(name, own)| (name.as_str(), own.records, own.rejected)))
    });
    let links = report.links.iter().map(|link| (format!("{}>{}", link.from, link.to), link.rows)).collect();
    let run = Run { delivered: breach.is_none(), links };
    match ended.and_then(|()| shared.publisher.commit(run.delivered, &run.ending())) {
        Ok((published, tables)) => {
            report.status = if breach.is_some() { Status::TooManyRejects } else { Status::Finished };
            (report.outputs, report.tables, report.error) = (published, tables, breach);
        }
        Err(failure) => {
            shared.publisher.discard();
            report.error = Some(failure.to_string());
        }
    }
    report.seconds = started.elapsed().as_millis() as f64 / 1000.0;
    report
}

fn input_bytes(plan: &Plan) -> Option<u64> {
    plan.files.iter().map(|file| file.stamp.map(|stamp| stamp.bytes)).sum()
}

/// Starts every stage, so that a missing input or a busy output shows at once, and then gives each its thread.
fn spawn(plan: Plan, options: &Options, shared: &Setup, tally: &Arc<Tally>) -> Outcome<Receiver<Outcome>> {
    plan.folders
        .iter()
        .filter(|_| plan.publishing != Publishing::Nothing)
        .try_for_each(|folder| Publisher::recover(folder, &plan.participants))?;
    let mut receipts = shared.outputs();
    for (path, content) in &plan.receipts {
        receipts.open(path, Role::Receipt).and_then(|output| receipts.put(output, content))?;
    }
    receipts.finish()?;
    let setups = plan.stages.iter().zip(plan.needs()).map(|(stage, needs)| Setup {
        name: stage.name.clone(),
        ports: stage.inputs.len(),
        needs,
        ..shared.clone()
    });
    let setups: Vec<Setup> = setups.collect();
    let mut outlets = Outlet::for_each_stage(&plan, tally);
    let mut inlets = Vec::new();
    for (index, stage) in plan.stages.iter().enumerate() {
        let receivers =
            stage.inputs.iter().map(|input| outlets[input.stage].connect(input.port, options.channel_capacity));
        inlets.push(Inlet::new(&plan, index, receivers.collect(), &setups[index]));
    }
    let is_replay = plan.files.iter().any(|file| file.replay.is_some());
    let mut drivers = Vec::new();
    for (((stage, setup), inlet), outlet) in plan.stages.into_iter().zip(setups).zip(inlets).zip(outlets) {
        let takes_only_new = is_replay && stage.bound.delivers;
        drivers.push(Driver { stage: (stage.bound.start)(setup.clone())?, inlet, outlet, setup, takes_only_new });
    }
    let (done, results) = crossbeam_channel::unbounded();
    for driver in drivers {
        let (done, name) = (done.clone(), driver.setup.name.clone());
        let thread = std::thread::Builder::new().name(name.clone());
        let work = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| driver.run()));
            tracing::debug!("stage `{name}` has ended");
            _ = done.send(outcome.unwrap_or_else(|_| {
                Err(Failure::new(format!("stage `{name}` met a bug in stagerun; please report it")))
            }));
        };
        thread.spawn(work).map_err(|error| Failure::new(format!("cannot start a thread: {error}")))?;
    }
    Ok(results)
}

fn wait(results: &Receiver<Outcome>, mut tick: impl FnMut() -> Outcome) -> Outcome {
    let mut outcome = Ok(());
    loop {
        match results.recv_timeout(TICK) {
            Ok(Ok(())) | Err(RecvTimeoutError::Timeout) => tick()?,
            // The stage that has the cause is about to say so.
            Ok(Err(Failure::Aborted)) => outcome = Err(Failure::Aborted),
            Ok(Err(cause)) => return Err(cause),
            Err(RecvTimeoutError::Disconnected) => return tick().and(outcome),
        }
    }
}
