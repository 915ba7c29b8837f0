//! Running a study from its inputs to its results folder.

use kernels::Device;

use crate::output::warnings;
use crate::output::{self, Provenance, Run};
use crate::plan::{self, Plan, Sources};
use crate::running::devices;
use crate::running::finish::finish;
use crate::running::reporting::with_reports;
use crate::running::schedule::{self, Load};
use crate::running::stopwatch::{Phase, Stopwatch};
use crate::running::workers::Workers;
use crate::unit::WorkerContext;
use crate::{Error, Event, Finished, RunOptions, Study};

/// Fits every probe that the results folder lacks, and writes its tables. `observe` is told how it goes.
pub fn run(study: &Study, options: &RunOptions, observe: &(dyn Fn(Event) + Sync)) -> Result<Finished, Error> {
    let options = &options.for_study(study);
    options.install(|| {
        let stopwatch = Stopwatch::default();
        let read = || stopwatch.time(Phase::Inputs, || plan::build_for(study, options));
        let ((plan, sources), devices) = devices::open_while(study, options, read)?;
        run_planned((&plan, &sources), &devices, options, (observe, &stopwatch))
    })
}

fn run_planned(
    (plan, sources): (&Plan, &Sources),
    devices: &[Device],
    options: &RunOptions,
    (observe, stopwatch): (&(dyn Fn(Event) + Sync), &Stopwatch),
) -> Result<Finished, Error> {
    let budget = schedule::budget(plan, options.memory, devices, options.keys(plan).len())?;
    let identity = plan::identify(plan, devices[0].backend.name(), devices[0].kernels.name());
    let folder = plan::claim_folder(plan, identity, &options.out, options.overwrite)?;
    let (store, all_keys) = (&folder.store, options.keys(plan));
    if options.refit {
        store.discard(&all_keys)?;
    }
    let keys = store.missing(all_keys.clone());

    let Load { fits, fitting, .. } = Load::of_all(plan, &keys);
    observe(Event::Started {
        devices,
        probes: fits,
        work: fitting,
        resumed: [all_keys.len() - keys.len(), all_keys.len()],
    });
    for warning in devices.iter().flat_map(|device| &device.warnings) {
        observe(Event::Warning(warning));
    }
    if plan.edition < crate::settings::EDITION {
        observe(Event::Warning(
            "an earlier release began this folder, so it keeps that release's defaults; for today's, add --refit and \
             --overwrite",
        ));
    }
    let has_new_layers =
        folder.grown_from.as_ref().is_some_and(|grown| grown.study.data.layers.len() < plan.layers().count());
    if has_new_layers && plan.settings.directions.as_ref().is_some_and(|directions| directions.across_layers) {
        observe(Event::Warning("for `across_layers`, the layers that are as wide as a new one are fitted again"));
    }
    for &(input, _) in keys.iter().filter(|&&key| store.is_saved(key)) {
        observe(Event::Warning(&format!(
            "a saved unit of {:?} is damaged, and is fitted again",
            plan.inputs[input].name
        )));
    }
    let warnings = warnings::about_inputs(plan);
    for warning in &warnings {
        observe(Event::Warning(&warning.message));
    }

    let assignments = schedule::assignments(plan, &budget, &keys, devices[0].is_gpu());
    let workers = Workers { context: WorkerContext { plan, sources, store, stopwatch }, observe };
    let fit = || workers.run(devices, &budget, assignments);
    stopwatch.time(Phase::Layers, || with_reports(devices, fitting, observe, fit))?;

    let provenance = Provenance::new(devices, budget.total, options.shard, !keys.is_empty());
    if options.shard.is_some() && plan.keys().any(|key| store.load(key).is_none()) {
        let units: Vec<_> = plan.keys().filter_map(|key| store.load(key)).collect();
        let run = Run { plan, units: &units, warnings: &warnings, provenance: &provenance, stopwatch };
        output::save_shard(&folder, &run)?.iter().for_each(|notice| observe(Event::Warning(notice)));
        return Ok(Finished { summary: Vec::new(), warnings, report_due: None });
    }
    let told = warnings.len();
    let finished = finish(plan, &folder, &budget, (&provenance, stopwatch), warnings)?;
    for warning in &finished.warnings[..finished.warnings.len() - told] {
        observe(Event::Warning(&warning.message));
    }
    Ok(finished)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::{self, Write};
    use std::path::{Path, PathBuf};
    use std::sync::{Barrier, Mutex};

    use kernels::Backend;
    use results::store::Store;

    use super::*;

    /// The bundled study on a copy of its activations.
    fn study_of_copy(folder: &Path) -> (Study, PathBuf) {
        let mut study = Study::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../configs/agreement.toml")).unwrap();
        let copy = folder.join("x.safetensors");
        fs::write(&copy, fs::read(&study.settings.data.activations).unwrap()).unwrap();
        study.settings.data.activations.clone_from(&copy);
        study.settings.data.layers = Some(vec!["layer_2".into(), "layer_4".into()]);
        (study, copy)
    }

    #[cfg(unix)]
    #[test]
    fn no_unit_is_saved_from_activations_that_changed_while_it_was_fitted() {
        data::guard_process();
        type Change<'a> = &'a (dyn Fn(&Path) -> io::Result<()> + Sync);
        let reverse_values = |file: &Path| {
            let mut bytes = fs::read(file).unwrap();
            let header_end = 8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
            bytes[header_end..].as_chunks_mut::<4>().0.reverse();
            bytes
        };
        let changes: [Change; 3] = [
            &|file| {
                fs::write(file.with_extension("new"), reverse_values(file))
                    .and(fs::rename(file.with_extension("new"), file))
            },
            &|file| File::options().write(true).open(file)?.write_all(&reverse_values(file)),
            &|file| fs::write(file, ""),
        ];
        for change in changes {
            let scratch = tempfile::tempdir().unwrap();
            let (study, file) = study_of_copy(scratch.path());
            let options = RunOptions { backend: Backend::Cpu, ..RunOptions::new(scratch.path().join("out")) };
            // By then the layer is mapped and decomposed, and its held-out rows are still to be read.
            let observe = |event: Event| {
                if let Event::Layer("layer_2") = event {
                    change(&file).unwrap();
                }
            };
            let message = run(&study, &options, &observe).unwrap_err().to_string();
            assert!(message.contains("x.safetensors: was changed"), "{message}");
            assert!(!Store::all(&options.out).unwrap()[0].has_units());
        }
    }

    #[test]
    fn several_devices_each_take_units_and_give_the_bytes_of_one() {
        let study = Study::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../configs/agreement.toml")).unwrap();
        let ((plan, sources), scratch) = (plan::build(&study).unwrap(), tempfile::tempdir().unwrap());
        let [alone, spread] = [1, 3].map(|count| {
            let devices: Vec<Device> = (0..count).map(|_| Device::open(Backend::Cpu, None).unwrap()).collect();
            let options = RunOptions::new(scratch.path().join(count.to_string()));
            // The first units wait for each other, so the workers must really run side by side.
            let (together, begun) = (Barrier::new(count), Mutex::new(Vec::new()));
            let observe = |event: Event| {
                let Event::Layer(name) = event else { return };
                let mut begun = begun.lock().unwrap();
                begun.push(name.to_owned());
                let is_early = begun.len() <= count;
                drop(begun);
                is_early.then(|| together.wait());
            };
            run_planned((&plan, &sources), &devices, &options, (&observe, &Stopwatch::default())).unwrap();
            assert!(devices.iter().all(|device| device.meter.read().iterations > 0));
            assert_eq!(begun.into_inner().unwrap().len(), plan.inputs.len());
            ["probes.csv", "summary.csv", "weights.safetensors"]
                .map(|name| std::fs::read(options.out.join(name)).unwrap())
        });
        assert!(alone == spread);
    }
}
