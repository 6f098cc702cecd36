//! Shows the rows of a link, by running the stages above it and none of the others.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::entry::{Entry, FieldValue};
use super::printer::Printer;
use crate::batch::{Batch, Schema};
use crate::diagnostic::{ConfigError, Result, RunError, listed};
use crate::io::PublishMode;
use crate::job::{Input, InputRole, Plan, PlannedStage, RejectFate};
use crate::operator::{
    BoundStage, ByRow, Emitter, Granularity, NextInput, Operator, RowOperator, Stage, merged_records,
};
use crate::runtime::{Execution, Observer, Options};

/// Finds the link that `name` would stand for in a `from` key.
pub fn find_link(plan: &Plan, name: &str) -> Result<Input, ConfigError> {
    let links: Vec<Input> = (0..plan.stages.len())
        .flat_map(|stage| (0..plan.stages[stage].bound.ports.len()).map(move |port| rows_of(stage, port)))
        .collect();
    let names: Vec<String> = links.iter().map(|link| plan.stages[link.stage].link_name(link.port)).collect();
    let resolved = plan.resolve_link_name(name)?;
    let is_named = |(link, full_name): &(&Input, &String)| {
        let stage = &plan.stages[link.stage];
        **full_name == resolved || (stage.name == resolved && stage.bound.main == Some(link.port))
    };
    let Some((&link, _)) = links.iter().zip(&names).find(is_named) else {
        return Err(match plan.stages.iter().find(|stage| stage.name == resolved) {
            Some(stage) => no_main_link(plan, stage),
            None => ConfigError::unknown("link", name, names.iter().map(String::as_str)),
        });
    };
    let stage = &plan.stages[link.stage];
    if loads_table(stage) && stage.reject_port() == Some(link.port) {
        let error =
            ConfigError::new(format!("only a run can tell which rows the database refuses in `{}`", stage.name));
        return Err(error.help(format!("--link {} shows the rows that it is given", stage.name)));
    }
    Ok(link)
}

/// Says which links to look at in place of a stage that has several, or passes no rows on.
fn no_main_link(plan: &Plan, stage: &PlannedStage) -> ConfigError {
    let ports = (0..stage.bound.ports.len()).filter(|&port| Some(port) != stage.reject_port());
    let outputs: Vec<String> = ports.map(|port| stage.link_name(port)).collect();
    if !outputs.is_empty() {
        let error = ConfigError::new(format!("`{}` has several links", stage.name));
        return error.help(format!("give --link one of {}", listed(&outputs)));
    }
    let inputs: Vec<String> = stage.inputs.iter().map(|input| plan.stages[input.stage].link_name(input.port)).collect();
    ConfigError::new(format!("`{}` passes no rows on", stage.name)).help(format!("it reads {}", listed(&inputs)))
}

pub fn show_link(mut plan: Plan, link: Input, options: &Options, mut printer: Printer) -> Result {
    let shown = plan.stages[link.stage].bound.ports[link.port].link.clone();
    printer.names_files = shown.sources.iter().map(|&source| plan.sources[source].files.len()).sum::<usize>() > 1;
    let printer = SharedPrinter(Arc::new(Mutex::new(printer)));

    let mut inputs = vec![link];
    for stage in keep_stages_above(&mut plan, link.stage) {
        // A reject that nothing reads would end the run.
        inputs.extend(plan.stages[stage].reject_port().map(|port| rows_of(stage, port)));
    }
    let viewer = RowViewer { schema: shown.schema, printer: printer.clone() };
    plan.stages.push(PlannedStage {
        name: "peek".to_owned(),
        kind: "peek",
        position: plan.stages.len(),
        inputs,
        bound: BoundStage::operator(Granularity::Row, |_| Ok(viewer)),
        reject_fate: RejectFate::Kept,
        unit_mixing: None,
        may_miss_broken_units: false,
        takes_rejects: false,
    });
    plan.publish_mode = PublishMode::Nothing;
    plan.participants.clear();
    plan.targets.clear();

    let result = Execution::new(&mut plan, options).drive(plan, &mut printer.clone());
    printer.lock().finish(result)
}

fn rows_of(stage: usize, port: usize) -> Input {
    Input { stage, port, role: InputRole::Rows }
}

/// Whether a stage delivers its rows and passes them on, as `load` does.
fn loads_table(stage: &PlannedStage) -> bool {
    stage.bound.delivers && stage.bound.main.is_some()
}

/// Cuts off the stages that `last` does not depend on, and has each `load` pass its rows on without loading them.
/// Returns the stages that are left.
fn keep_stages_above(plan: &mut Plan, last: usize) -> Vec<usize> {
    let mut kept = vec![last];
    for (index, stage) in plan.stages.iter_mut().enumerate().rev() {
        let is_kept = kept.contains(&index);
        if !is_kept || loads_table(stage) {
            stage.inputs.retain(|input| is_kept && input.role != InputRole::Turn);
            stage.bound.delivers = false;
            stage.bound.replace_with(|_, _| Ok(Stage::Operator(Box::new(ByRow::new(PassThrough)))));
        }
        kept.extend(stage.inputs.iter().map(|input| input.stage));
    }
    kept.sort_unstable();
    kept.dedup();
    kept
}

struct PassThrough;

impl RowOperator for PassThrough {
    fn apply(&self, batch: Batch, out: &mut dyn Emitter) -> Result {
        out.send(0, batch)
    }
}

/// The printer is used by the last stage's thread, and watched by the thread that started the run.
#[derive(Clone)]
struct SharedPrinter(Arc<Mutex<Printer>>);

impl SharedPrinter {
    fn lock(&self) -> MutexGuard<'_, Printer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// This ends the run without waiting for its stages, one of which may be blocked on a pipe.
impl Observer for SharedPrinter {
    fn progress(&mut self, _: u64, _: Option<u64>) -> Result {
        if self.lock().has_enough() { Err(RunError::Aborted) } else { Ok(()) }
    }
}

/// Prints the rows of its first input, and drops those of the others.
struct RowViewer {
    schema: Schema,
    printer: SharedPrinter,
}

impl Operator for RowViewer {
    fn next_input(&self, _: usize) -> NextInput {
        NextInput::Any
    }

    fn push(&mut self, port: usize, batch: Batch, _: &mut dyn Emitter) -> Result {
        if port > 0 {
            return Ok(());
        }
        let mut printer = self.printer.lock();
        for row in batch.rows.iter().map(|&row| row as usize) {
            let columns =
                self.schema.fields.iter().zip(&batch.columns).filter(|(field, _)| !merged_records::is_field(field));
            printer.print(&Entry {
                file: batch.file(row).map(|file| file.label.as_str()),
                line: batch.record(row).line,
                fields: columns
                    .map(|(field, column)| (field.name.as_str().into(), FieldValue::of(column, row)))
                    .collect(),
                reasons: batch.reasons_of(row),
                ..Entry::default()
            })?;
        }
        Ok(())
    }
}
