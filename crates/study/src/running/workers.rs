//! Spreading units over devices. Each worker takes the next assignment when it is free.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use kernels::Device;
use rayon::prelude::*;
use train::Target;

use crate::running::budget::Budget;
use crate::running::schedule::Assignment;
use crate::unit::{self, Batch, WorkerContext};
use crate::{Error, Event};

pub(crate) struct Workers<'a> {
    pub context: WorkerContext<'a>,
    pub observe: &'a (dyn Fn(Event) + Sync),
}

impl Workers<'_> {
    /// Fits and saves the units of every assignment. After a failure the others finish what they have begun.
    ///
    /// Each of several devices has one worker. A single device has as many as the budget allows.
    pub fn run(&self, devices: &[Device], budget: &Budget, assignments: Vec<Assignment>) -> Result<(), Error> {
        let devices: &[Device] = &devices.iter().map(|device| budget.confine(device)).collect::<Vec<_>>();
        let queue = Mutex::new(VecDeque::from(assignments));
        let waiting = || queue.lock().unwrap_or_else(PoisonError::into_inner);
        let work = |device| self.work(device, &|| waiting().pop_front()).inspect_err(|_| waiting().clear());
        if let [device] = devices {
            // The workers share the pool, so a thread that has no layer of its own helps with the others'.
            let on_thread =
                |thread: rayon::BroadcastContext| if thread.index() < budget.workers { work(device) } else { Ok(()) };
            return rayon::broadcast(on_thread).into_iter().collect();
        }
        // A worker that waits for its GPU holds a thread, so each has threads of its own.
        let threads = rayon::current_num_threads().div_ceil(devices.len());
        std::thread::scope(|scope| {
            let start = |device| {
                scope.spawn(move || {
                    rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| work(device))
                })
            };
            let workers: Vec<_> = devices.iter().map(start).collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    /// A batch and its inputs. A changed file can cause any other error, so that is reported first, here and after solving.
    fn prepare<'a>(&'a self, device: &'a Device, assignment: Assignment) -> Result<(Batch<'a>, Vec<usize>), Error> {
        let inputs = assignment.inputs.clone();
        match Batch::prepare(&self.context, device, assignment) {
            Ok(batch) => Ok((batch, inputs)),
            Err(error) => Err(self.context.sources.check_unchanged(&inputs).map_or_else(Error::from, |()| error)),
        }
    }

    fn work(&self, device: &Device, take: &(dyn Fn() -> Option<Assignment> + Sync)) -> Result<(), Error> {
        let prepare = || take().map(|assignment| self.prepare(device, assignment)).transpose();
        let mut next = prepare()?;
        while let Some((batch, inputs)) = next {
            let (input, looks_ahead) = (batch.first_input(), batch.looks_ahead);
            (self.observe)(Event::Layer(&input.name));
            let on_fit = |target: Target, setting, rows| {
                device.meter.progress.end(train::cost(target, setting, rows, input.cost_width()))
            };
            let solve = || {
                let units = unit::solve(batch, &on_fit);
                self.context.sources.check_unchanged(&inputs)?;
                Ok::<_, Error>(units?.par_iter().try_for_each(|unit| self.context.store.save(unit))?)
            };
            next = if looks_ahead {
                let (solved, following) = rayon::join(solve, prepare);
                solved.and(following)?
            } else {
                solve().and_then(|()| prepare())?
            };
        }
        Ok(())
    }
}
