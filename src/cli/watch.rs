//! `stagerun watch`.

use super::args::{RunArgs, WatchArgs};
use super::console::Console;
use super::open_rejects::EarlierNights;
use super::progress::Progress;
use super::{Exit, fail, run, summary};
use crate::diagnostic::{Diagnostics, Result, RunError};
use crate::history::{self, Command};
use crate::interrupt;
use crate::job::{self, Plan, Request, Survey};
use crate::notify::Notifier;
use crate::operator::{SourceSpec, Substitute};
use crate::runtime::{self, Report, Status};
use crate::watch::{self, JobRunner, Watcher};

pub fn watch(args: &WatchArgs, console: &Console) -> Exit {
    let run_args = RunArgs { command: Command::Watch, ..args.run.clone() };
    let mut runner = ConsoleRunner { args: run_args, console, is_once: args.once, exit: None, reminder: None };
    let mut diagnostics = Diagnostics::default();
    let survey = job::survey(&args.run.request(), &mut diagnostics);
    let source = survey
        .as_ref()
        .and_then(|survey| diagnostics.keep(watch::check(survey, args.source.as_deref(), &args.settings())));
    console.show_diagnostics(&diagnostics);
    let (Some(survey), Some(source)) = (&survey, source) else {
        // Without a survey it is not known that the report and the history are no files of the job.
        let report = runner.unstarted(diagnostics.summary());
        if survey.is_some() {
            run::write_report(&report, &args.run);
            history::record(&args.run.history.location, Command::Watch, &report);
        }
        runner.notify(&report);
        return Exit::Invalid;
    };
    interrupt::install_handlers();
    if let Err(error) = watch_source(args, survey, source, &mut runner) {
        runner.report_error(error);
        return Exit::Failed;
    }
    if runner.exit.is_none() {
        run::write_report(&Report::empty(), &args.run);
    }
    runner.exit.filter(|_| args.once).unwrap_or(Exit::Finished)
}

fn watch_source(args: &WatchArgs, survey: &Survey, source: &SourceSpec, runner: &mut ConsoleRunner<'_>) -> Result {
    let watcher = Watcher::open(args.settings(), survey, source, runner)?;
    if args.once { watcher.run_once().and_then(|()| interrupt::check()) } else { watcher.run_until_interrupted() }
}

fn has_finished(exit: Exit) -> bool {
    matches!(exit, Exit::Finished | Exit::FinishedWithRejects(_))
}

/// Runs each file as `stagerun run` would.
struct ConsoleRunner<'a> {
    args: RunArgs,
    console: &'a Console,
    is_once: bool,
    /// The last failure so far or, if no file has failed, whether any had rejects. It is `None` before the first file.
    exit: Option<Exit>,
    /// That of the last run of this scan. Looking for open rejects after every file would take time as their square.
    reminder: Option<EarlierNights>,
}

impl ConsoleRunner<'_> {
    fn unstarted(&self, error: String) -> Report {
        Report::unstarted(self.args.request().job_path().as_deref(), error)
    }

    /// Tells of a failure outside any run, which has no notifier of its own.
    fn notify(&self, report: &Report) {
        let notifier = Notifier::bind(self.args.request().notify_table().as_ref(), &mut Diagnostics::default());
        notifier.notify(report, &summary::text(report));
    }

    fn run_file(&mut self, input: Substitute, adjust: impl FnOnce(&mut Plan) -> Result) -> Exit {
        let request = Request { substitutes: vec![input], ..self.args.request() };
        let (mut plan, notifier) = match run::prepare(&request, &self.args, self.console) {
            Ok(prepared) => prepared,
            Err(exit) => return exit,
        };
        let earlier_nights = EarlierNights::of(&plan);
        let mut progress = Progress::new(self.console.is_interactive());
        let report = match adjust(&mut plan) {
            Ok(()) => runtime::run(plan, &self.args.resources.options(), &mut progress),
            Err(error) => Report::unstarted(Some(plan.name.as_ref()), error.to_string()),
        };
        drop(progress);
        if report.status == Status::Finished {
            self.reminder = Some(earlier_nights);
        }
        // With `--once` the report must agree with the exit code, so that of a failure stays.
        let keeps_report =
            self.is_once && report.status == Status::Finished && self.exit.is_some_and(|exit| !has_finished(exit));
        let args = RunArgs { report: self.args.report.clone().filter(|_| !keeps_report), ..self.args.clone() };
        run::report_outcome(&report, &notifier, &args, self.console)
    }
}

impl JobRunner for ConsoleRunner<'_> {
    fn run(&mut self, input: Substitute, adjust: impl FnOnce(&mut Plan) -> Result) -> bool {
        let exit = self.run_file(input, adjust);
        if !has_finished(exit) || self.exit.is_none_or(|earlier| earlier == Exit::Finished) {
            self.exit = Some(exit);
        }
        has_finished(exit)
    }

    fn report_error(&mut self, error: RunError) {
        let report = self.unstarted(error.to_string());
        run::write_report(&report, &self.args);
        self.exit = Some(fail(error));
        if !self.is_interrupted() {
            history::record(&self.args.history.location, Command::Watch, &report);
            self.notify(&report);
        }
    }

    fn end_scan(&mut self) {
        if let Some(reminder) = self.reminder.take() {
            reminder.show(self.console);
        }
    }

    fn is_interrupted(&self) -> bool {
        interrupt::is_interrupted()
    }
}
