//! Takes rows through steps between which they wait for window functions.

use std::sync::Arc;

use super::{Steps, run, send_rejects};
use crate::batch::{Batch, Rejects};
use crate::diagnostic::Result;
use crate::operator::{Emitter, Operator, StageContext};
use crate::window::{Groups, Windows, Work};

pub struct WindowedPlan {
    pub steps: Steps,
    /// The number of the input's columns.
    pub width: usize,
    pub groups: Groups,
    pub context: StageContext,
}

pub struct WindowedSteps {
    plan: Arc<WindowedPlan>,
    /// One for each time that rows wait.
    windows: Vec<Windows>,
}

impl WindowedSteps {
    pub fn new(plan: Arc<WindowedPlan>) -> WindowedSteps {
        let WindowedPlan { steps, groups, context, .. } = &*plan;
        let windows =
            steps.later.iter().map(|(calls, _)| Windows::new(calls, groups, &context.store, context.codec(Vec::new())));
        WindowedSteps { windows: windows.collect(), plan }
    }

    /// Has rows wait for the windows at `level`, and takes those that are free as far as they can go.
    fn enter(&mut self, level: usize, work: Work, out: &mut dyn Emitter) -> Result {
        let Some(windows) = self.windows.get_mut(level) else { return send_rejects(work, self.plan.width, out) };
        windows.push(work)?;
        self.release(level, out)
    }

    fn release(&mut self, level: usize, out: &mut dyn Emitter) -> Result {
        while let Some(mut work) = self.windows[level].pop()? {
            run(&self.plan.steps.later[level].1, &mut work, out)?;
            self.enter(level + 1, work, out)?;
        }
        Ok(())
    }
}

impl Operator for WindowedSteps {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        let mut work = Work { batch, rejects: Rejects::new(&self.plan.context.name) };
        run(&self.plan.steps.first, &mut work, out)?;
        self.enter(0, work, out)
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        for level in 0..self.windows.len() {
            self.windows[level].finish()?;
            self.release(level, out)?;
        }
        Ok(())
    }
}
