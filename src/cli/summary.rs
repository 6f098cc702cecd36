//! The closing summary of a run.

use super::console::Console;
use crate::batch::code;
use crate::diagnostic::{counted, grouped, listed};
use crate::runtime::{Balance, ReasonCount, Report, Status};

const SHOWN_REASONS: usize = 5;
const SHOWN_FILES: usize = 10;

pub fn show(report: &Report, console: &Console) {
    show_outcome(report, console);
    if report.dry_run {
        tracing::info!("This was a dry run, and nothing was published.");
    }
}

fn show_outcome(report: &Report, console: &Console) {
    if report.status == Status::Failed {
        return tracing::error!("{}", outcome_line(report));
    }
    if console.json {
        log_events(report);
    } else {
        for section in sections(report) {
            tracing::info!("{section}");
        }
    }
    if report.status == Status::TooManyRejects {
        return tracing::error!("{}", outcome_line(report));
    }
    tracing::info!("{}", outcome_line(report));
    if report.left_over.seems_stale {
        tracing::warn!(
            "this run had no rows for {}, which an earlier run wrote; if it corrects that run, remove what is out of date",
            listed(&report.left_over.paths)
        );
    }
    // A snapshot in which nothing has changed has nothing to deliver.
    let is_quiet = report.stages.iter().any(|(_, stage)| stage.unchanged > 0);
    if let Some(example) = reason_for_no_output(report).filter(|_| !is_quiet) {
        tracing::warn!("NO ROW WAS DELIVERED, and there are rejects. The commonest reason: {example}");
    }
}

/// Returns the summary as the text of a mail, with the outcome first.
pub fn text(report: &Report) -> String {
    let sections = if report.status == Status::Failed { Vec::new() } else { sections(report) };
    [vec![outcome_line(report) + "\n"], sections].concat().join("\n")
}

/// Returns an example of the commonest reason if there are rejects and no row was delivered. Reasons that only follow
/// from another record's rejection come last.
fn reason_for_no_output(report: &Report) -> Option<&str> {
    if report.stages.iter().any(|(_, stage)| stage.delivered != 0) {
        return None;
    }
    let is_root_cause = |reason: &&ReasonCount| {
        ![code::GROUP_REJECTED, code::PARENT_REJECTED, code::AFTER_UNKNOWN, code::MATCH_REJECTED]
            .contains(&reason.code.as_str())
    };
    let commonest = report.reasons.iter().find(is_root_cause).or(report.reasons.first())?;
    Some(&commonest.example)
}

fn outcome_line(report: &Report) -> String {
    let error = report.error.as_deref().unwrap_or_default();
    let (records, rejected) = report.totals();
    match report.status {
        Status::Finished => format!(
            "Finished in {:.2} s: {} read, {} rejected.",
            report.seconds,
            counted(records, "record"),
            grouped(rejected)
        ),
        Status::TooManyRejects if report.dry_run => format!("too many rejects: {error}"),
        Status::TooManyRejects => format!("too many rejects: {error}; only the reject files were published"),
        Status::Failed => match reason_for_no_output(report).filter(|example| !error.contains(example)) {
            Some(example) => format!("{error}\nRows had been rejected, such as {example}"),
            None => error.to_owned(),
        },
    }
}

fn sections(report: &Report) -> Vec<String> {
    let sections =
        [stage_table(report), balance(report), reasons(report), tables(report), files(report), left_over(report)];
    sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n").collect()
}

fn log_events(report: &Report) {
    for (name, stage) in &report.stages {
        tracing::info!(
            stage = name,
            rows_in = stage.rows_in,
            rows_out = stage.rows_out,
            rejected = stage.rejected,
            dropped = stage.dropped,
            busy_seconds = stage.busy_seconds,
            "stage"
        );
    }
    for (name, source) in &report.sources {
        let Some(Balance { delivered, rejected, dropped, consumed, framing }) = source.balance else { continue };
        tracing::info!(
            source = name,
            records = source.records,
            delivered,
            rejected,
            dropped,
            consumed,
            framing,
            empty_groups = source.empty_groups,
            "balance"
        );
    }
    for reason in &report.reasons {
        tracing::info!(
            stage = reason.stage,
            code = reason.code,
            field = reason.field,
            count = reason.count,
            example = reason.example,
            "reason"
        );
    }
    for loaded in &report.tables {
        tracing::info!(database = loaded.database, table = loaded.table, rows = loaded.rows, "table");
    }
    for output in &report.outputs {
        tracing::info!(path = output.path, rows = output.rows, archived = output.archived, "output");
    }
    for path in &report.left_over.paths {
        tracing::info!(path, "left_over");
    }
}

fn stage_table(report: &Report) -> Vec<String> {
    if !report.passed_over.is_empty() && report.totals().0 == 0 {
        return Vec::new();
    }
    let is_timed = report.seconds >= 1.0;
    let mut rows = vec![
        ["Stage", "Type", "In", "Out", "Rejected", "Dropped", if is_timed { "Busy" } else { "" }].map(str::to_owned),
    ];
    rows.extend(report.stages.iter().map(|(name, stage)| {
        [
            name.clone(),
            stage.kind.to_owned(),
            grouped(stage.rows_in),
            grouped(stage.rows_out),
            unless_zero(stage.rejected),
            unless_zero(stage.dropped),
            if is_timed { format!("{:.1} s", stage.busy_seconds) } else { String::new() },
        ]
    }));
    aligned(&rows, 2..7)
}

fn balance(report: &Report) -> Vec<String> {
    let mut rows =
        vec![["Source", "Records", "Delivered", "Rejected", "Dropped", "Consumed", "Framing"].map(str::to_owned)];
    let mut notes = Vec::new();
    for (name, source) in &report.sources {
        let Some(balance) = source.balance else { return Vec::new() };
        rows.push([
            name.clone(),
            grouped(source.records),
            unless_zero(balance.delivered),
            unless_zero(balance.rejected),
            unless_zero(balance.dropped),
            unless_zero(balance.consumed),
            unless_zero(balance.framing),
        ]);
        if source.empty_groups > 0 {
            notes.push(format!("In `{name}`, {} had no lines.", counted(source.empty_groups, "header")));
        }
    }
    if report.sources.is_empty() { Vec::new() } else { [aligned(&rows, 1..7), notes].concat() }
}

pub fn unless_zero(count: u64) -> String {
    if count == 0 { String::new() } else { grouped(count) }
}

fn reasons(report: &Report) -> Vec<String> {
    let rows = report
        .reasons
        .iter()
        .take(SHOWN_REASONS)
        .map(|reason| [grouped(reason.count), reason.code.clone(), reason.example.clone()]);
    section("Commonest reasons, with the first of each", aligned(&rows.collect::<Vec<_>>(), 0..1), report.reasons.len())
}

fn tables(report: &Report) -> Vec<String> {
    let rows = report
        .tables
        .iter()
        .map(|loaded| [format!("{} in {}", loaded.table, loaded.database), counted(loaded.rows, "row")]);
    section("Tables loaded", aligned(&rows.collect::<Vec<_>>(), 0..0), report.tables.len())
}

fn files(report: &Report) -> Vec<String> {
    let rows = report.outputs.iter().take(SHOWN_FILES).map(|output| {
        let archived = output.archived.as_ref().map(|path| format!("(the older file is now {path})"));
        let path = output.uploaded_to.as_ref().unwrap_or(&output.path);
        [path.clone(), counted(output.rows, "row"), archived.unwrap_or_default()]
    });
    section("Files written", aligned(&rows.collect::<Vec<_>>(), 0..0), report.outputs.len())
}

fn left_over(report: &Report) -> Vec<String> {
    let paths = &report.left_over.paths;
    section(
        "Older files for which this run had no rows",
        paths.iter().take(SHOWN_FILES).cloned().collect(),
        paths.len(),
    )
}

/// Indents `lines` under a title, and says how many of the `total` are not shown. With no items there is no section.
pub fn section(title: &str, mut lines: Vec<String>, total: usize) -> Vec<String> {
    if total > lines.len() {
        lines.push(format!("and {} more", grouped((total - lines.len()) as u64)));
    }
    for line in &mut lines {
        line.insert_str(0, "  ");
    }
    if total > 0 {
        lines.insert(0, format!("{title}:"));
    }
    lines
}

/// Lays out rows as lines whose cells stand in columns. The columns in `right_aligned` are padded on the left.
pub fn aligned<const N: usize>(rows: &[[String; N]], right_aligned: std::ops::Range<usize>) -> Vec<String> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let cell = |(column, text): (usize, &String)| {
        let width = widths[column].min(200);
        if right_aligned.contains(&column) { format!("{text:>width$}") } else { format!("{text:<width$}") }
    };
    rows.iter()
        .map(|row| row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ").trim_end().to_owned())
        .collect()
}
