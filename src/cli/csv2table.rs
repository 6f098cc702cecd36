//! `stagerun csv2table`.

use std::path::Path;

use super::args::Csv2tableArgs;
use super::console::Console;
use super::progress::Progress;
use super::{Exit, fail, print, summary};
use crate::csv2table::{FileResult, Folder, Import};
use crate::diagnostic::{Diagnostics, RunError, counted, grouped};
use crate::history::{self, Command};
use crate::interrupt;
use crate::job::{self, Plan, Request};
use crate::receipts::Marker;
use crate::replay::{self, Replay};
use crate::runtime::{self, Status};

pub fn csv2table(args: &Csv2tableArgs, console: &Console) -> Exit {
    let mut diagnostics = Diagnostics::default();
    let folder = match Folder::open(&args.folder, &mut diagnostics) {
        Ok(folder) => folder,
        Err(error) => return fail(error),
    };
    let mut mailing = folder.mailing(&mut diagnostics);
    console.show_diagnostics(&diagnostics);
    if diagnostics.errors() > 0 {
        return Exit::Invalid;
    }
    let mut results = Vec::new();
    let mut markers = Vec::new();
    let is_chosen = |data: &Path| {
        args.only.as_ref().is_none_or(|name| [data.file_name(), data.file_stem()].contains(&Some(name.as_ref())))
    };
    if let Some(name) = args.only.as_ref().filter(|_| !folder.files.iter().any(|(data, _)| is_chosen(data))) {
        return fail(RunError::new(format!("{} has no CSV file named {}", args.folder.display(), name.display())));
    }
    for (data, settings) in folder.files.iter().filter(|(data, _)| is_chosen(data)) {
        let Some(settings) = settings else {
            tracing::warn!(
                "{} is passed over, since there is no {}",
                data.display(),
                data.with_extension("toml").display()
            );
            continue;
        };
        let mut result = FileResult {
            file_name: data.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            ..FileResult::default()
        };
        let mut diagnostics = Diagnostics::default();
        let import = folder.import(data, settings, &mut mailing, &mut diagnostics);
        console.show_diagnostics(&diagnostics);
        result.error = match import {
            // The mail must not count a run that was cut short as a success.
            Some(_) if interrupt::is_interrupted() => "the run was interrupted".to_owned(),
            Some(import) => load(import, &mut result, &mut markers, args, console).err().unwrap_or_default(),
            None => diagnostics.summary(),
        };
        if !result.error.is_empty() {
            tracing::error!("{} is not loaded", data.display());
        }
        results.push(result);
    }
    if results.is_empty() {
        tracing::warn!("{} has no CSV file with settings beside it", args.folder.display());
    } else if !args.print_job {
        mailing.send(&results);
    }
    if results.iter().all(|result| result.error.is_empty()) && !interrupt::is_interrupted() {
        // Until now, the same command would have been a retry for every file.
        markers.into_iter().for_each(Marker::remove);
        Exit::Finished
    } else {
        Exit::Failed
    }
}

/// Loads one file. An error has already been shown to the operator, and is returned only for the mail.
fn load(
    import: Import,
    result: &mut FileResult,
    markers: &mut Vec<Marker>,
    args: &Csv2tableArgs,
    console: &Console,
) -> Result<(), String> {
    let request = Request { now: args.now, again: args.again, ..import.request };
    if let Some(job) = request.job_text.as_ref().filter(|_| args.print_job) {
        print(format!("# {}\n{}\n", result.file_name.escape_debug(), job.text).as_bytes());
        return Ok(());
    }
    for plan in plans(&request, args).inspect_err(|error| tracing::error!("{error}"))? {
        let mut report = runtime::run(plan, &args.resources.options(), &mut Progress::new(console.is_interactive()));
        markers.extend(report.marker.take());
        history::record(&args.history.location, Command::Csv2table, &report);
        if import.is_verbose || report.status != Status::Finished {
            summary::show(&report, console);
        }
        if let Some(error) = &report.error {
            return Err(error.clone());
        }
        if !report.passed_over.is_empty() {
            continue;
        }
        result.row_count = report.tables.iter().map(|table| table.rows).sum();
        result.reject_count = report.totals().1;
        let rejects =
            report.outputs.iter().find(|file| file.rows > 0).zip(report.reasons.first()).map(|(file, reason)| {
                format!("; {} rejected to {}, such as {}", grouped(result.reject_count), file.path, reason.example)
            });
        let table = report.tables.first().map_or("", |loaded| &loaded.table);
        tracing::info!(
            "{}: {} into {table}{}",
            result.file_name,
            counted(result.row_count, "row"),
            rejects.unwrap_or_default()
        );
    }
    Ok(())
}

fn plans(request: &Request, args: &Csv2tableArgs) -> Result<Vec<Plan>, String> {
    let mut diagnostics = Diagnostics::default();
    if !args.replay {
        let plan = job::prepare(request, &mut diagnostics);
        return plan.map(|plan| vec![plan]).map_err(|error| error.failure(&diagnostics).to_string());
    }
    let store = args.resources.options().store();
    let options = replay::Options { force: args.force, ..Default::default() };
    let replay = Replay::prepare(request, &[], options, store, &mut diagnostics);
    let replay = replay.map_err(|error| error.failure(&diagnostics).to_string())??;
    replay.map(|plan| plan.map_err(|error| error.to_string())).collect()
}
