//! Tasks that run on the workers, and whose results are taken in the order in which the tasks were given.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crossbeam_channel::Receiver;

use super::Workers;

/// So many tasks are run by the caller before any goes to a worker, so that a small job starts no threads.
const FIRST_TASKS: usize = 2;

/// A stage's own thread gives it tasks, and calls [`pop_ready`](Self::pop_ready) after each until that has no result.
/// A worker must not wait for a pipeline, since all others may be doing the same.
pub struct Pipeline<T> {
    workers: Workers,
    tasks: VecDeque<Task<T>>,
    /// How many tasks may be under way before the caller has to wait.
    depth: usize,
    submitted: usize,
}

enum Task<T> {
    Done(T),
    Running(Receiver<std::thread::Result<T>>),
}

impl<T: Send + 'static> Pipeline<T> {
    /// Makes a pipeline that is deep enough to keep all workers busy.
    pub fn new(workers: &Workers) -> Pipeline<T> {
        Pipeline::with_depth(workers, workers.count + workers.count / 4)
    }

    pub fn with_depth(workers: &Workers, depth: usize) -> Pipeline<T> {
        Pipeline { workers: workers.clone(), tasks: VecDeque::new(), depth, submitted: 0 }
    }

    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn submit(&mut self, task: impl FnOnce() -> T + Send + 'static) {
        self.submitted += 1;
        let Some(pool) = (self.submitted > FIRST_TASKS).then(|| self.workers.pool()).flatten() else {
            return self.push_done(task());
        };
        let (sender, receiver) = crossbeam_channel::bounded(1);
        // Nothing receives the result if the pipeline has been dropped.
        pool.spawn(move || _ = sender.send(catch_unwind(AssertUnwindSafe(task))));
        self.tasks.push_back(Task::Running(receiver));
    }

    /// Adds a result that needs no work, and only has to keep its place.
    pub fn push_done(&mut self, result: T) {
        self.tasks.push_back(Task::Done(result));
    }

    /// Takes the first result if it is there. It waits for that only if the pipeline is full.
    pub fn pop_ready(&mut self) -> Option<T> {
        match self.tasks.front()? {
            Task::Running(result) if result.is_empty() && self.tasks.len() <= self.depth => None,
            _ => self.pop(),
        }
    }

    /// Waits for the first result. If its task has panicked, so does this.
    pub fn pop(&mut self) -> Option<T> {
        Some(match self.tasks.pop_front()? {
            Task::Done(result) => result,
            Task::Running(result) => {
                result.recv().unwrap_or_else(|lost| Err(Box::new(lost))).unwrap_or_else(|panic| resume_unwind(panic))
            }
        })
    }

    /// Forgets all tasks, whether they have run or not.
    pub fn clear(&mut self) {
        self.tasks.clear();
    }
}
