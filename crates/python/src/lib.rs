//! `burnprobe._engine`. Each function converts, releases the interpreter, calls the library once, and converts back.
//!
//! Settings arrive as JSON. Arrays arrive as buffers, and leave as bytes. `python/burnprobe/_engine.pyi` has the types.

mod analyses;
mod convert;
mod edits;
mod fitting;
mod in_memory;
mod layers;
mod remote;
mod running;
mod saved_probe;
mod tables;
mod watch;

#[pyo3::pymodule]
mod _engine {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::analyses::{
        chosen_row, compare, erase, group_digests, merge, record_intervention, render, seen_groups, write_report,
    };
    #[pymodule_export]
    use crate::edits::{Manifold, check_view, recovery};
    #[pymodule_export]
    use crate::fitting::{fit, outputs, permutations, probe_defaults};
    #[pymodule_export]
    use crate::in_memory::InMemory;
    #[pymodule_export]
    use crate::layers::{layer_shapes, read_extraction, read_layer, read_sparse_layer};
    #[pymodule_export]
    use crate::remote::{Collector, UnitFitter, count_gpus, devices, resolve_backend};
    #[pymodule_export]
    use crate::running::{Study, check_results, main, results_table, schema, verify, warn_of_edits};
    #[pymodule_export]
    use crate::saved_probe::{SavedProbe, Stream};
    #[pymodule_export]
    use crate::tables::{read_table, read_text};

    /// Makes an input file that is cut short during a call an `InputError`, by a handler of SIGBUS for the whole process.
    #[pyfunction]
    fn guard_process() {
        data::guard_process();
    }

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        let python_path = module.py().import("sys")?.getattr("path")?.try_iter()?;
        kernels::search_for_cuda_in(python_path.filter_map(|folder| folder.ok()?.extract().ok()).collect());
        kernels::keep_driver_warnings();
        module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
        module.add("TOKEN_KINDS", crate::fitting::token_kinds())?;
        module.add("TEXT_COLUMNS", Vec::from_iter(results::tables::text_columns()))
    }
}
