//! Builds a stage that evaluates expressions from its steps, and has it wait wherever a step needs window functions.

mod groupwise;
mod windowed;

use std::collections::VecDeque;
use std::sync::Arc;

use self::groupwise::GroupwiseSteps;
use self::windowed::{WindowedPlan, WindowedSteps};
use super::{Binder, BoundStage, ByRow, Emitter, Granularity, Operator, RowOperator, SourceSpec, StageContext};
use crate::batch::{Batch, Rejects};
use crate::diagnostic::Result;
use crate::expr::{Definition, WindowCall};
use crate::window::{Groups, Work};

type Step = Box<dyn Fn(&mut Work, &mut dyn Emitter) -> Result + Send + Sync>;

/// What a stage does to each batch. The batch has the input's columns, and then those that the steps have added. The
/// rows that have reasons after the last step are rejected as they came in.
#[derive(Default)]
pub struct Steps {
    first: Vec<Step>,
    /// Each time that rows wait: the calls that they wait for, and the steps after that.
    later: Vec<(Vec<Arc<WindowCall>>, Vec<Step>)>,
}

impl Binder<'_> {
    /// Returns the names that may follow `OVER`.
    pub fn group_names(&self) -> Vec<String> {
        self.groups().by_source.into_iter().flatten().map(|(name, _)| name).collect()
    }

    fn groups(&self) -> Groups {
        let input = self.input();
        let groups = |(number, source): (usize, &SourceSpec)| {
            let is_record = |kind| source.hierarchy.as_ref().is_some_and(|types| types.get(kind).embedded.is_none());
            let has_rows = input.sources.contains(&number) && !input.computed;
            source.groups.iter().filter(|&&(_, kind)| has_rows && is_record(kind)).cloned().collect()
        };
        Groups {
            by_source: self.catalog.sources.iter().enumerate().map(groups).collect(),
            are_contiguous: input.is_in_source_order(),
        }
    }
}

impl Steps {
    pub fn then(&mut self, step: impl Fn(&mut Work, &mut dyn Emitter) -> Result + Send + Sync + 'static) {
        self.later.last_mut().map_or(&mut self.first, |(_, steps)| steps).push(Box::new(step));
    }

    /// Adds the steps that fill the columns of some window functions and `definitions`. Windows go as early as they
    /// can, so that rows wait for many of them at once.
    pub fn compute(&mut self, mut calls: Vec<WindowCall>, definitions: Vec<Definition>) {
        let mut definitions = VecDeque::from(definitions);
        while !calls.is_empty() || !definitions.is_empty() {
            let positions = |calls: &[WindowCall]| Vec::from_iter(calls.iter().map(|call| call.position));
            let mut unfilled = positions(&calls);
            unfilled.extend(definitions.iter().map(|definition| definition.position));
            let ready: Vec<_> = calls.extract_if(.., |call| !call.reads_any(&unfilled)).map(Arc::new).collect();
            if !ready.is_empty() {
                self.later.push((ready, Vec::new()));
            }
            let unfilled = positions(&calls);
            while let Some(definition) = definitions.pop_front_if(|next| !next.formula.reads_any(&unfilled)) {
                self.then(move |work, _| definition.compute(&mut work.batch, &mut work.rejects));
            }
        }
    }

    fn calls(&self) -> impl Iterator<Item = &Arc<WindowCall>> {
        self.later.iter().flat_map(|(calls, _)| calls)
    }

    /// Makes the stage, which has no ports yet. `has_state` says that some step remembers earlier rows.
    pub fn into_stage(self, has_state: bool, binder: &mut Binder<'_>) -> BoundStage {
        let width = binder.input().schema.fields.len();
        if self.later.is_empty() {
            let name = binder.name.to_owned();
            let operator = ByRow::new(RowSteps { name, width, has_state, steps: self.first });
            let bound = BoundStage::operator(Granularity::of_rows(has_state), |_| Ok(operator));
            // The earlier rows are a window like any other.
            let sources = binder.input().sources.iter().filter(|_| has_state);
            return BoundStage {
                window_groups: sources.map(|&source| (source, None)).collect(),
                ..bound.mixing_values(has_state)
            };
        }
        let groups = binder.groups();
        let mut stays_in_groups = !has_state;
        let mut stays_in_units = !has_state;
        let mut window_groups = Vec::new();
        for call in self.calls() {
            let header_types = groups.header_types(&call.window);
            for &source in &binder.input().sources {
                let header = header_types[source];
                window_groups.push((source, header.filter(|_| !has_state && !call.has_state())));
                let source = &mut binder.catalog.sources[source];
                source.has_windows = true;
                source.indivisible.extend(header);
                stays_in_groups &= header.is_some() && !call.has_state();
                stays_in_units &= header.is_some_and(|header| source.is_in_unit(header)) && !call.has_state();
            }
        }
        let by_group = stays_in_groups && groups.are_contiguous;
        let start = move |context: StageContext| {
            let workers = context.workers.for_streaming();
            // A worker neither sorts nor spills, and holds all the results of a batch.
            let suits_workers =
                self.calls().all(|call| groups.are_in_order_of(&call.window) && !call.has_long_results());
            let plan = Arc::new(WindowedPlan { steps: self, width, groups, context });
            let operator: Box<dyn Operator> = if by_group && suits_workers && workers.count() > 1 {
                Box::new(GroupwiseSteps::new(plan, &workers))
            } else {
                Box::new(WindowedSteps::new(plan))
            };
            Ok(operator)
        };
        let bound =
            BoundStage::any_operator(if by_group { Granularity::Group } else { Granularity::Everything }, start);
        BoundStage { window_groups, ..bound.needing_other_rows(!stays_in_units).mixing_values(!stays_in_groups) }
    }
}

fn run(steps: &[Step], work: &mut Work, out: &mut dyn Emitter) -> Result {
    steps.iter().try_for_each(|step| step(work, out))
}

fn send_rejects(Work { mut batch, rejects }: Work, width: usize, out: &mut dyn Emitter) -> Result {
    batch.columns.truncate(width);
    out.reject_from(&batch, rejects)
}

struct RowSteps {
    name: String,
    /// The number of the input's columns.
    width: usize,
    has_state: bool,
    steps: Vec<Step>,
}

impl RowOperator for RowSteps {
    fn has_state(&self) -> bool {
        self.has_state
    }

    fn apply(&self, batch: Batch, out: &mut dyn Emitter) -> Result {
        let mut work = Work { batch, rejects: Rejects::new(&self.name) };
        run(&self.steps, &mut work, out)?;
        send_rejects(work, self.width, out)
    }
}
