//! `stagerun run`.

use std::path::Path;

use super::args::RunArgs;
use super::console::Console;
use super::open_rejects::EarlierNights;
use super::progress::Progress;
use super::{Exit, fail, summary};
use crate::diagnostic::{Diagnostics, IoContext, Result};
use crate::history;
use crate::io::{identity, is_stream, stage_beside, write_with_peers};
use crate::job::{self, Plan, PlanError, Request};
use crate::notify::Notifier;
use crate::runtime::{self, Report, Status};

pub fn run(args: &RunArgs, console: &Console) -> Exit {
    match prepare(&args.request(), args, console) {
        Ok((plan, notifier)) => {
            let earlier_nights = EarlierNights::of(&plan);
            let mut report = run_plan(plan, args, console);
            let exit = report_outcome(&report, &notifier, args, console);
            if matches!(exit, Exit::Finished | Exit::FinishedWithRejects(_)) {
                earlier_nights.show(console);
            }
            if !report.dry_run {
                report.remove_marker();
            }
            exit
        }
        Err(exit) => exit,
    }
}

/// Plans a job. If that fails, the error has already been shown, reported and sent as a notification.
pub fn prepare(request: &Request, args: &RunArgs, console: &Console) -> Result<(Plan, Notifier), Exit> {
    let mut diagnostics = Diagnostics::default();
    let mut notify = None;
    let request = &Request { may_recover: !request.is_dry_run, ..request.clone() };
    let prepared = job::prepare_with_notify(request, &mut notify, &mut diagnostics);
    let notifier = Notifier::bind(notify.as_ref(), &mut diagnostics);
    console.show_diagnostics(&diagnostics);
    let unstarted =
        |error: String| Report { dry_run: args.is_dry_run, ..Report::unstarted(request.job_path().as_deref(), error) };
    let clashes = matches!(prepared, Err(PlanError::ReportClashes));
    // An unwritable report must fail the run now, before anything is published.
    let writable = match &args.report {
        Some(path) if !clashes => check_writable(path),
        _ => Ok(()),
    };
    let (report, exit) = match (prepared, writable) {
        (_, Err(error)) => (unstarted(error.to_string()), fail(error)),
        (Ok(plan), _) if diagnostics.errors() == 0 => return Ok((plan, notifier)),
        (Err(PlanError::Failed(error)), _) if diagnostics.errors() == 0 => {
            return Err(report_outcome(&unstarted(error.to_string()), &notifier, args, console));
        }
        _ => (unstarted(diagnostics.summary()), Exit::Invalid),
    };
    if exit == Exit::Invalid && !clashes {
        write_report(&report, args);
    }
    if !clashes {
        history::record(&args.history.location, args.command, &report);
    }
    notifier.notify(&report, &summary::text(&report));
    Err(exit)
}

pub fn execute(plan: Plan, notifier: &Notifier, args: &RunArgs, console: &Console) -> Exit {
    report_outcome(&run_plan(plan, args, console), notifier, args, console)
}

fn run_plan(plan: Plan, args: &RunArgs, console: &Console) -> Report {
    let report = runtime::run(plan, &args.resources.options(), &mut Progress::new(console.is_interactive()));
    Report { dry_run: args.is_dry_run, ..report }
}

/// Writes the report of a run, records it in the history, shows its summary and sends its notifications.
pub fn report_outcome(report: &Report, notifier: &Notifier, args: &RunArgs, console: &Console) -> Exit {
    write_report(report, args);
    history::record(&args.history.location, args.command, report);
    summary::show(report, console);
    notifier.notify(report, &summary::text(report));
    match report.status {
        Status::Finished if report.has_rejects() => Exit::FinishedWithRejects(args.reject_exit_code),
        Status::Finished => Exit::Finished,
        Status::Failed => Exit::Failed,
        Status::TooManyRejects => Exit::TooManyRejects,
    }
}

fn check_writable(path: &Path) -> Result {
    if is_stream(path) { Ok(()) } else { stage_beside(&identity(path)).map(drop).cannot("write", path) }
}

pub fn write_report(report: &Report, args: &RunArgs) {
    let Some(path) = &args.report else { return };
    if let Err(error) = write_with_peers(path, report.json().as_bytes(), &report.peers.of_report(path, &report.outputs))
    {
        tracing::error!("{error}");
    }
}
