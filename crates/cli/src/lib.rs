//! The `burnprobe` command: it parses arguments, calls the library once, and prints.

mod arguments;
mod bench;
mod breakdown_tables;
mod devices;
mod export;
mod few_shot_table;
mod flags;
mod forecast;
mod inspect;
mod progress;
mod results_table;
mod scores;
mod summary_columns;
mod task_overview;
mod terminal;
mod verify;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arguments::{Arguments, Command, Compare, Merge, Run};
use clap::{CommandFactory, Parser};
use progress::Progress;
use results::Argument;
pub use results_table::results_table;
use study::{Error, Forecast};

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const INTERRUPTED: i32 = 130;

/// Runs the command that `arguments` ask for, and returns its exit code. The first is the program's name.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    // Units and results are written by rename, so stopping at once loses only the units in progress.
    // Without the handler the signal's default action stops the process too, so a failure here is harmless.
    let may_stop = Arc::clone(&results::MAY_STOP);
    let _ = signal_hook::flag::register_conditional_shutdown(signal_hook::consts::SIGINT, INTERRUPTED, may_stop);
    // Once this is handled, a write past the limit on file size fails with a message, where it would kill the process.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
    data::guard_process();

    kernels::keep_driver_warnings();

    let mut code = 0;
    let output = match Arguments::parse_from(arguments).command {
        Command::Run(arguments) => run(*arguments),
        Command::Erase(arguments) => study::Erasing::from(arguments).run().map(applied),
        Command::Export(arguments) => study::Export::from(arguments).run().map(applied),
        Command::Compare(arguments) => compare(arguments),
        Command::Merge(arguments) => merge(arguments),
        Command::Bench(arguments) => bench::run(arguments),
        Command::Inspect { file, table, activations, labels, reading } => {
            // The parser has required one of the two.
            let file = file.or(activations).unwrap_or_default();
            inspect::describe(&file, table.or(labels).as_deref(), &reading.to_reading())
        }
        Command::Devices { json } => Ok(devices::describe(json)),
        Command::Predict(arguments) => {
            let write = if arguments.tokens { study::Prediction::write_tokens } else { study::Prediction::write };
            arguments.into_parts().and_then(|(saved, prediction, out)| write(&prediction, &saved, &out)).map(applied)
        }
        Command::Report { folder } => write_report(&folder),
        Command::Verify(arguments) => arguments.run(flag).map(|(findings, is_sound)| {
            code = if is_sound { 0 } else { FAILED };
            findings
        }),
        Command::Completions { shell } => Ok(completions(shell)),
        Command::Schema => Ok(study::schema()),
        // The Python package's command never gets here.
        Command::Extract { .. } => {
            terminal::say(
                "error: extract runs a model, so it is in the Python package: in a clone, pip install '.[transformers]'",
            );
            return BAD_INPUT;
        }
    };
    match output.map(|text| writeln!(io::stdout(), "{text}")) {
        Ok(Err(cause)) if cause.kind() != io::ErrorKind::BrokenPipe => {
            terminal::say(&format!("error: cannot write to standard output: {cause}"));
            FAILED
        }
        Ok(_) => code,
        Err(error) => {
            terminal::say(&format!("error: {}", error.message(flag)));
            if error.is_bad_input() { BAD_INPUT } else { FAILED }
        }
    }
}

/// An option, as the command spells it.
fn flag(argument: Argument) -> String {
    match argument {
        Argument::Name(name) | Argument::Subject(name) | Argument::Switch(name) => format!("--{name}"),
        Argument::Off(name) => format!("--no-{name}"),
        Argument::Value(name, value) => format!("--{name} {value}"),
    }
}

fn run(arguments: Run) -> Result<String, Error> {
    let (study, options) = (arguments.study()?, arguments.options());
    if arguments.dry_run {
        return Ok(forecast::describe(&Forecast::new(&study, &options)?));
    }
    let progress = Progress::new(arguments.quiet);
    let finished = study::run(&study, &options, &|event| progress.show(event))?;
    report::write_if_due(finished.report_due)?;
    progress.finish(&options.out);
    Ok(match options.shard.filter(|_| finished.summary.is_empty()) {
        Some(shard) => format!("Shard {shard} is finished; `burnprobe merge` joins it to the others"),
        None => results_table(&options.out)?,
    })
}

fn merge(Merge { folders, out, overwrite }: Merge) -> Result<String, Error> {
    let finished = study::merge(&folders, &out, overwrite)?;
    report::write_if_due(finished.report_due)?;
    finished.warnings.iter().for_each(|warning| terminal::warn(&warning.message));
    Ok(results_table(&out)?)
}

fn write_report(folder: &Path) -> Result<String, Error> {
    // An edit may be why the report fails.
    results::warn_of_edits(folder).iter().for_each(|warning| terminal::warn(&warning.message));
    Ok(report::write(folder)?.display().to_string())
}

fn compare(arguments: Compare) -> Result<String, Error> {
    let (similarity, options) = arguments.split();
    similarity.run(&options, flag)?.iter().for_each(|notice| terminal::warn(notice));
    report::write(&options.out)?;
    Ok(terminal::printable(&format!("Wrote similarity.csv and report.html in {}", options.out.display())))
}

fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "burnprobe", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

fn applied((line, warnings): (String, Vec<String>)) -> String {
    warnings.iter().for_each(|warning| terminal::warn(warning));
    terminal::printable(&line)
}
