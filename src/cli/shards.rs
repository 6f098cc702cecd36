//! `stagerun run --shard` and `stagerun merge`.

use std::path::Path;

use super::args::RunArgs;
use super::console::Console;
use super::progress::Progress;
use super::{Ending, inspect, run};
use crate::diagnostic::{counted, grouped};
use crate::job::Plan;
use crate::runtime::Status;
use crate::shard::{self, Shard};

/// A shard may be tried again, so it notifies nobody and holds no reject limit. The merge does both.
pub fn shard(args: &RunArgs, shard: Shard, folder: &Path, console: &Console) -> Ending {
    let plan = match inspect::prepare(&args.request(), console).and_then(|plan| with_one_clock(plan, args)) {
        Ok(plan) => plan,
        Err(ending) => return ending,
    };
    let report =
        shard::run(plan, shard, folder, &args.resources.options(), &mut Progress::new(console.is_interactive()));
    run::save(&report, args);
    if report.status != Status::Finished {
        tracing::error!("shard {shard}: {}", report.error.unwrap_or_default());
        return Ending::Failed;
    }
    let (records, rejected) = report.totals();
    tracing::info!(
        "Shard {shard} finished in {:.2} s: {} read, {} rejected.",
        report.seconds,
        counted(records, "record"),
        grouped(rejected)
    );
    Ending::Finished
}

pub fn merge(args: &RunArgs, folder: &Path, console: &Console) -> Ending {
    let merged = run::prepare(&args.request(), args, console).and_then(|(plan, notifier)| {
        let mut progress = Progress::new(console.is_interactive());
        let report = shard::merge(with_one_clock(plan, args)?, folder, &args.resources.options(), &mut progress);
        Ok(run::conclude(&report, &notifier, args, console))
    });
    merged.unwrap_or_else(|ending| ending)
}

fn with_one_clock(plan: Plan, args: &RunArgs) -> Result<Plan, Ending> {
    if plan.asked.clock && args.job.now.is_none() {
        tracing::error!("the job asks for the current date or time, so give all shards and the merge the same --now");
        return Err(Ending::Faulty);
    }
    Ok(plan)
}
