//! `stagerun run --shard` and `stagerun merge`.

use std::path::Path;

use super::args::RunArgs;
use super::console::Console;
use super::progress::Progress;
use super::{Exit, inspect, run};
use crate::diagnostic::{counted, grouped};
use crate::history::Command;
use crate::job::Plan;
use crate::runtime::Status;
use crate::shard::{self, OutputLayout, Shard};

/// A shard may be tried again, so it notifies nobody and applies no reject limit. The merge does both.
pub fn shard(args: &RunArgs, shard: Shard, work_dir: &Path, in_parts: bool, console: &Console) -> Exit {
    let plan = match inspect::prepare(&args.request(), console).and_then(|plan| require_fixed_time(plan, args)) {
        Ok(plan) => plan,
        Err(exit) => return exit,
    };
    let mut progress = Progress::new(console.is_interactive());
    let report = shard::run(plan, shard, work_dir, layout(in_parts), &args.resources.options(), &mut progress);
    run::write_report(&report, args);
    if report.status != Status::Finished {
        tracing::error!("shard {shard}: {}", report.error.unwrap_or_default());
        return Exit::Failed;
    }
    let (records, rejected) = report.totals();
    tracing::info!(
        "Shard {shard} finished in {:.2} s: {} read, {} rejected.",
        report.seconds,
        counted(records, "record"),
        grouped(rejected)
    );
    Exit::Finished
}

pub fn merge(args: &RunArgs, work_dir: &Path, in_parts: bool, console: &Console) -> Exit {
    let args = &RunArgs { command: Command::Merge, ..args.clone() };
    let (plan, notifier) = match run::prepare(&args.request(), args, console) {
        Ok(prepared) => prepared,
        Err(exit) => return exit,
    };
    let mut progress = Progress::new(console.is_interactive());
    let plan = match require_fixed_time(plan, args) {
        Ok(plan) => plan,
        Err(exit) => return exit,
    };
    let mut report = shard::merge(plan, work_dir, layout(in_parts), &args.resources.options(), &mut progress);
    let exit = run::report_outcome(&report, &notifier, args, console);
    report.remove_marker();
    exit
}

fn layout(in_parts: bool) -> OutputLayout {
    if in_parts { OutputLayout::Parts } else { OutputLayout::WholeFiles }
}

/// Refuses a job that reads the clock unless `--now` is given, because each process would see a different time.
fn require_fixed_time(plan: Plan, args: &RunArgs) -> Result<Plan, Exit> {
    if plan.asked.clock && args.job.now.is_none() {
        tracing::error!("the job asks for the current date or time, so give all shards and the merge the same --now");
        return Err(Exit::Invalid);
    }
    Ok(plan)
}
