//! Runs a plan: a thread for each stage, a bounded channel for each link, and one decision at the end.
//!
//! The end of a link is a message. A channel that closes without it means that another stage has failed, and whoever
//! sees that stops too. The calling thread waits for the first failure or for all stages to end, and then discards or
//! publishes. It does not wait for stages after a failure, since one may be blocked on a pipe; the publisher refuses
//! whatever they still try.

mod balance;
mod counters;
mod driver;
mod earlier_rejects;
mod empty_input;
mod files;
mod fusion;
mod gate;
mod inlet;
mod message;
mod options;
mod outlet;
mod passes;
mod queries;
mod receipts;
mod report;
mod start;
mod threads;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crossbeam_channel::Receiver;

pub use self::balance::{Balance, Fates, Tally, fates_in};
pub use self::counters::{Counters, ReasonCount, StageCounts};
pub use self::files::Peers;
pub use self::options::Options;
use self::outlet::Outlet;
use self::passes::Pass;
pub use self::passes::{run, run_adapted};
use self::receipts::Receipts;
pub use self::report::{FileReport, Report, StageOutput, Status};
use self::report::{Outline, UnfinishedRun};
use crate::diagnostic::Result;
use crate::io::layers::is_wrapped;
use crate::io::{HeldStreams, PublishMode, Publisher, remote};
use crate::job::{Plan, PlannedStage, RejectLimit, SourceCounts, hazards};
use crate::operator::{Destinations, StageContext, UnitRule, Units};
use crate::rejects::RunSummary;
use crate::store::{Log, RowUsage};

/// How many batches may wait in all channels together. The few threads of a short job need deep channels to keep the
/// cores busy.
const BATCHES_IN_FLIGHT: usize = 60;

/// Is told of a run's progress, and can stop it.
///
/// The thread that started the run calls it about every 50 ms, and whenever a stage ends. The stages go on meanwhile.
pub trait Observer {
    /// `total` is `None` when an input's size is not known. An error stops the run.
    fn progress(&mut self, bytes_read: u64, total: Option<u64>) -> Result;
}

/// The observer of a run whose progress nobody needs.
pub struct Unobserved;

impl Observer for Unobserved {
    fn progress(&mut self, _: u64, _: Option<u64>) -> Result {
        Ok(())
    }
}

/// One pass of a run. The caller makes it with [`new`](Self::new), calls [`drive`](Self::drive), and then
/// [`conclude`](Self::conclude). Before `drive`, stages of the plan may be replaced by others with the same ports.
pub struct Execution {
    pub counters: Arc<Counters>,
    pub tally: Arc<Tally>,
    /// Whether some rows leave for another process, as a shard's do, so that this one has no balance.
    pub is_partial: bool,
    /// The part of each stage's context that all have in common.
    pub shared: StageContext,
    /// How much will be read, if that is known.
    pub input_bytes: Option<u64>,
    started: Instant,
    outline: Outline,
    receipts: Receipts,
    limit: Option<RejectLimit>,
    channel_capacity: usize,
    stages: Vec<(StageContext, Outlet)>,
    /// Gets the result of each stage, and is closed when the last has ended.
    results: Option<Receiver<Result>>,
}

impl Execution {
    pub fn new(plan: &mut Plan, options: &Options) -> Execution {
        Execution::of_pass(plan, options, Pass::default())
    }

    fn of_pass(plan: &mut Plan, options: &Options, Pass { units, is_speculative }: Pass) -> Execution {
        let store = options.store();
        let receipts = Receipts::of(plan);
        let counters = Arc::new(Counters::new(plan));
        let tally = Arc::new(Tally::new(&store));
        let first_pass = || {
            let rules = plan.sources.iter().map(UnitRule::of).collect();
            hazards::may_break_units(&plan.stages, &plan.sources).then(|| Units::new(rules, &store))
        };
        let units = units.or_else(first_pass).map(Arc::new);
        let mut publisher =
            Publisher::new(std::mem::take(&mut plan.inputs), plan.publish_mode, plan.participants.clone());
        publisher.held_streams =
            (units.is_some() || is_speculative).then(|| HeldStreams::new(options.temp_dir.clone()));
        let shared = StageContext {
            name: String::new(),
            ports: 0,
            read_ports: Vec::new(),
            losses: Arc::default(),
            files: plan.files.clone(),
            sources: plan.sources.clone(),
            targets: plan.targets.as_slice().into(),
            companions: plan.sources.iter().map(|_| Log::new(&store)).collect(),
            units,
            speculation: is_speculative.then(Arc::default),
            admissions: Arc::default(),
            destinations: (plan.publish_mode == PublishMode::Beside).then(|| Arc::new(Destinations::new(&store))),
            is_repeated_on_purpose: plan.again,
            share: None,
            merged_column: None,
            workers: Arc::new(store.workers.clone()),
            store,
            publisher: Arc::new(publisher),
            provenance: Arc::new(plan.provenance.clone()),
            trial: plan.trial.clone().inspect(|trial| trial.start_pass()),
            bytes_read: Arc::new(AtomicU64::new(0)),
            usage: RowUsage { values: true, originals: true },
        };
        let contexts = plan.stages.iter().zip(plan.usage()).enumerate().map(|(index, (stage, usage))| StageContext {
            name: stage.name.clone(),
            ports: stage.inputs.len(),
            read_ports: (0..stage.bound.ports.len())
                .map(|port| PlannedStage::is_read(&plan.stages, index, port))
                .collect(),
            merged_column: plan.delivered_merged_column(stage),
            losses: stage.bound.losses.as_slice().into(),
            usage,
            ..shared.clone()
        });
        Execution {
            stages: contexts.zip(Outlet::for_each_stage(plan, &counters, &tally, &shared.units)).collect(),
            results: None,
            counters,
            tally,
            is_partial: false,
            shared,
            input_bytes: plan
                .files
                .iter()
                .map(|file| Some(file.stamp.filter(|_| !is_wrapped(&file.path))?.bytes))
                .sum(),
            started: Instant::now(),
            outline: Outline::of(plan),
            receipts,
            limit: plan.max_rejects,
            channel_capacity: options
                .channel_capacity
                .unwrap_or((BATCHES_IN_FLIGHT / plan.stages.len().max(1)).clamp(3, 8)),
        }
    }

    /// Runs the stages until all have ended, or one has failed.
    pub fn drive(&mut self, plan: Plan, observer: &mut dyn Observer) -> Result {
        let results = self.start(plan).and_then(threads::spawn);
        let tick = || observer.progress(self.shared.bytes_read.load(Relaxed), self.input_bytes);
        let result = results.and_then(|results| threads::wait(self.results.insert(results), tick));
        result.inspect_err(|_| queries::cancel(&self.shared))
    }

    /// What another pass is to know, if this one has broken a unit and must not be published.
    pub fn next_pass(&self) -> Option<Units> {
        self.shared.units.as_ref()?.next_pass()
    }

    /// Discards this pass to make way for another. It fails if an output cannot take back what it was given.
    pub fn discard(&self) -> Result {
        self.shared.publisher.discard();
        self.shared.units.as_ref().map_or(Ok(()), |units| units.check_reversible())
    }

    /// Publishes or discards what the stages have written.
    pub fn conclude(self, result: Result) -> Report {
        let Execution { counters, tally, is_partial, shared, started, outline, mut receipts, limit, .. } = self;
        let mut report = outline.report(&counters, &shared);
        let breach = limit.filter(|_| !receipts.is_idle).and_then(|limit| {
            limit.breach(report.sources.iter().map(|(name, source)| SourceCounts {
                name,
                records: source.records,
                details: source.details,
                rejected: source.rejected,
            }))
        });
        let result = result.and_then(|()| {
            if breach.is_none() && !receipts.is_idle {
                receipts.record(&shared, &outline.targets)?;
            }
            files::check_unchanged(&shared.files)?;
            if receipts.is_idle {
                return shared.publisher.leave_databases();
            }
            if !is_partial {
                report.balance(&tally, &shared)?;
                for (stage, sources) in outline.empty_counterparts(&counters).filter(|_| breach.is_none()) {
                    empty_input::check_counterpart(stage, sources, &shared, &report)?;
                }
            }
            shared.publisher.remove_older_parts()?;
            empty_input::check(&outline.targets, &shared, &report)?;
            if let Some(held_streams) = &shared.publisher.held_streams {
                held_streams.release()?;
            }
            Ok(())
        });
        let run = RunSummary {
            delivered: breach.is_none(),
            links: report.rows_by_link(),
            targets: receipts.facts.targets.clone(),
        };
        match result.and_then(|()| shared.publisher.commit(run.delivered, &run.ending())) {
            Ok((published, tables)) => {
                report.status = if breach.is_some() { Status::TooManyRejects } else { Status::Finished };
                report.outputs = published;
                report.tables = tables;
                report.marker = receipts.marker.take().filter(|_| run.delivered);
                report.passed_over = receipts.passed_over();
                report.error = breach;
                outline.name_left_over(&mut report, &shared);
            }
            Err(error) => {
                shared.publisher.discard();
                report.error = Some(error.to_string());
                let balances = report.sources.iter().map(|(_, source)| source.balance).collect();
                let commit = shared.publisher.unfinished.get().cloned();
                report.unfinished = commit.map(|commit| UnfinishedRun { commit, balances });
            }
        }
        if report.status != Status::Finished {
            // No row has been delivered after all.
            report.sources.iter_mut().for_each(|(_, source)| source.balance = None);
        }
        remote::forget_downloads();
        report.seconds = started.elapsed().as_millis() as f64 / 1000.0;
        report
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Batch;
    use crate::diagnostic::Document;
    use crate::job::{Request, prepare};
    use crate::operator::{Emitter, Operator, Stage};

    struct PanickingOperator;

    impl Operator for PanickingOperator {
        fn push(&mut self, _: usize, _: Batch, _: &mut dyn Emitter) -> Result {
            panic!("on purpose")
        }

        fn finish(&mut self, _: &mut dyn Emitter) -> Result {
            panic!("on purpose")
        }
    }

    /// Passes on all rows but the first.
    struct LosingOperator {
        has_lost: bool,
    }

    impl Operator for LosingOperator {
        fn push(&mut self, _: usize, mut batch: Batch, out: &mut dyn Emitter) -> Result {
            if !std::mem::replace(&mut self.has_lost, true) {
                batch.rows.remove(0);
            }
            out.send(0, batch)
        }
    }

    #[test]
    fn a_stage_that_loses_a_row_fails_the_run_before_it_publishes() {
        let folder = tempfile::tempdir().unwrap();
        let text = format!(
            "stage = [{{ name = 'input', type = 'read', path = 'sample_data/orders/parts.txt' }},
                      {{ name = 'leaky', type = 'transform' }},
                      {{ name = 'output', type = 'write', path = '{}/out.csv' }}]",
            folder.path().display()
        );
        let job_text = Some(Arc::new(Document { name: "job.toml".to_owned(), text }));
        let mut plan = prepare(&Request { job_text, ..Request::default() }, &mut Default::default()).unwrap();
        plan.stages[1].bound.replace_with(|_, _| Ok(Stage::Operator(Box::new(LosingOperator { has_lost: false }))));
        let report = run(plan, &Options::default(), &mut Unobserved);
        let records = report.totals().0;
        let expected = format!("`input` read {records} records and the stages account for {};", records - 1);
        assert!(report.status == Status::Failed && report.error.unwrap().contains(&expected));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_panic_in_any_stage_fails_the_run_names_the_stage_and_leaves_nothing() {
        for stage in 0..11 {
            let folder = tempfile::tempdir().unwrap();
            let assignments =
                ["output_dir", "reject_dir"].map(|name| (name.into(), folder.path().display().to_string()));
            let request = Request {
                job: Some("stages/orders.toml".into()),
                assignments: assignments.into(),
                ..Request::default()
            };
            let mut plan = prepare(&request, &mut Default::default()).unwrap();
            plan.stages[stage].bound.replace_with(|_, _| Ok(Stage::Operator(Box::new(PanickingOperator))));
            let expected = format!("stage `{}` met a bug", plan.stages[stage].name);
            let report = run(
                plan,
                &Options { batch_bytes: 1, channel_capacity: Some(0), ..Options::default() },
                &mut Unobserved,
            );
            assert!(report.status == Status::Failed && report.error.unwrap().starts_with(&expected));
            assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        }
    }
}
