//! `stagerun check` and `stagerun graph`, which bind a job and do not run it.

use super::args::{GraphFormat, JobArgs};
use super::console::Console;
use super::{Exit, graph, print, summary};
use crate::diagnostic::{Diagnostics, counted};
use crate::job::{self, Plan, PlanError, PlannedStage, Request, hazards};
use crate::notify::Notifier;
use crate::operator::Granularity;
use crate::shard::{self, Side};

/// Plans a job without sending notifications or writing a report. Any error has been shown to the operator.
pub fn prepare(request: &Request, console: &Console) -> Result<Plan, Exit> {
    let mut diagnostics = Diagnostics::default();
    let mut notify = None;
    let prepared = job::prepare_with_notify(request, &mut notify, &mut diagnostics);
    Notifier::bind(notify.as_ref(), &mut diagnostics);
    let prepared = if diagnostics.errors() > 0 { Err(PlanError::Invalid) } else { prepared };
    console.show_diagnostics(&diagnostics);
    prepared.map_err(|error| match error {
        PlanError::Invalid | PlanError::ReportClashes => Exit::Invalid,
        PlanError::Failed(error) => {
            tracing::error!(
                "{error}\nA source that declares its `columns` can be checked without its files or its database."
            );
            Exit::Failed
        }
    })
}

pub fn check(args: &JobArgs, console: &Console) -> Exit {
    let plan = match prepare(&args.request(), console) {
        Ok(plan) => plan,
        Err(exit) => return exit,
    };
    let mut rows = vec![["Link", "Works", "Columns"].map(str::to_owned)];
    rows.extend(plan.stages.iter().flat_map(links));
    tracing::debug!("{}\n", summary::aligned(&rows, 0..0).join("\n"));
    if let Some(stage) = hazards::splitting_stages(&plan.stages, &plan.sources).first()
        && plan.targets.iter().any(|target| target.with_reasons)
    {
        tracing::warn!(
            "a record can be both delivered and rejected, since `{}` sees only some of its rows, \
             so `replay` will need --partial; to avoid that, {}",
            stage.name,
            hazards::cure_for_splitting(stage)
        );
    }
    tracing::info!("{} is sound: {}.", plan.name, counted(plan.stages.len() as u64, "stage"));
    // A job that decrypts or has a query cannot run as shards.
    if !plan.sources.iter().any(|source| source.keys.decrypts() || source.query.is_some()) {
        tracing::info!("With --shard, these would run\n{}", placement(&plan).join("\n"));
    }
    Exit::Finished
}

/// Lists the stages by where a sharded run would run them.
fn placement(plan: &Plan) -> Vec<String> {
    let sides = shard::sides(&plan.stages);
    let mut stages: Vec<_> = plan.stages.iter().enumerate().collect();
    stages.sort_by_key(|(_, stage)| stage.position);
    let places = [
        (Side::Everywhere, "whole in each shard"),
        (Side::Shards, "in the shards"),
        (Side::Both, "in the shards, and end in the merge"),
        (Side::Merge, "in the merge"),
    ];
    let line = |(side, place): (Side, &str)| {
        let names: Vec<&str> =
            stages.iter().filter(|(index, _)| sides[*index] == side).map(|(_, stage)| stage.name.as_str()).collect();
        (!names.is_empty()).then(|| format!("  {place}: {}", names.join(", ")))
    };
    places.into_iter().filter_map(line).collect()
}

/// Describes each output of a stage, except its rejects, as a row of the table of links.
fn links(stage: &PlannedStage) -> impl Iterator<Item = [String; 3]> {
    let granularity = match stage.bound.granularity {
        Granularity::Row => "by row",
        Granularity::Group => "by group",
        Granularity::Preceding | Granularity::Everything => "on everything",
    };
    (0..stage.bound.ports.len()).filter(|&port| Some(port) != stage.reject_port()).map(move |port| {
        let named = stage.bound.ports[port].link.schema.fields.iter().filter(|field| !field.is_internal());
        let fields = named.map(|field| format!("{}: {}", field.name, field.kind));
        [stage.link_name(port), granularity.to_owned(), fields.collect::<Vec<_>>().join(", ")]
    })
}

pub fn graph(args: &JobArgs, format: GraphFormat, unfold: bool, console: &Console) -> Exit {
    match prepare(&args.request(), console) {
        Ok(plan) => {
            let folded = if unfold { &[] } else { plan.includes() };
            print(graph::draw(&plan, folded, format).as_bytes())
        }
        Err(exit) => exit,
    }
}
