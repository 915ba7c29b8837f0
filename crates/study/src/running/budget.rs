//! Sharing out a memory budget. The figures are estimates from shapes; `docs/scaling.md` says what they leave out.

use std::path::Path;

use analysis::{Evaluation, LabelSpace};
use kernels::newton::Solver;
use kernels::{Columns, Device, problem_bytes, stacked_bytes};
use results::shown::MOST_DRAWN;
use train::{Architecture, Design, Footprint, Setting, TOKEN_LABEL_BYTES, Workspace, batch_tokens, most_outputs_held};

use crate::Error;
use crate::plan::{Input, Plan, TaskProbe};
use crate::running::episode_budget;
use crate::running::machine::{DEFAULT_SHARE, default_total};
use crate::running::neighbours;
use crate::running::output_budget::{self, PerOutput};
use crate::settings::{Kind, Weights};

/// So many tasks are reduced at once: enough to fill the threads, and few enough that their lines take little memory.
pub(crate) const TASKS_AT_ONCE: usize = 16;
/// What a fit leaves in memory until the tables are written, and what a row of the summary takes.
const OUTCOME_BYTES: usize = 256;
const LINE_BYTES: usize = 8 << 10;
/// What the report takes for a row of the summary, on each set of rows that it is scored on.
const REPORT_BYTES: usize = 14 << 10;
/// What the report takes for a cell of a heat map, and what a unit keeps of a probe's scores on another layer.
const CELL_BYTES: usize = 1536;
const LAYER_PAIR_BYTES: usize = 192;
/// Every metric of a line on one set of rows, with intervals; and their differences from another line's.
const FIGURES_BYTES: usize = 1600;
const COMPARISON_BYTES: usize = 560;
/// Rows that are scored, or validate a network, at a time.
const TILE_ROWS: usize = 1024;
/// The first-layer units of a stack of networks on the CPU.
const STACK_UNITS: usize = 128;
/// A solver keeps no more than this of combined pairs in memory, so that memory follows the rows and not their pairs.
const MOST_OF_PAIRS: usize = 64 << 20;
/// Stacks gain nothing from more.
const AMPLE_STACK: usize = 8 << 30;
/// A GPU that shares the host's memory gets this much even of a budget that leaves less.
const LEAST_ON_GPU: usize = 256 << 20;

pub(crate) struct Budget {
    pub total: usize,
    /// The smallest budget that would do.
    pub least: usize,
    /// What the plan, and the outcomes of all units, take throughout.
    held: usize,
    /// Each worker has a device of its own, unless they share the CPU.
    pub workers: usize,
    shares_cpu: bool,
    /// Whether the reference solvers fit, which hold the logits of all rows.
    is_reference: bool,
    /// The part of `held` that is left to a GPU whose buffers lie in the host's memory.
    on_gpu: Option<usize>,
}

/// What the work on one input needs.
struct Needs {
    /// The bytes that it keeps from its first fit until it is saved.
    kept: usize,
    /// The bytes of its training rows, if they are in memory.
    rows: usize,
    /// The bytes that decomposing it takes.
    basis: usize,
    /// The bytes that fitting or scoring one probe takes.
    stack: usize,
}

impl Needs {
    fn least(&self) -> usize {
        self.kept + self.basis.max(self.stack)
    }
}

/// How a worker goes about inputs of one kind.
#[derive(Clone, Copy)]
pub(crate) struct MemoryLimits {
    /// How many are fitted together.
    pub inputs: usize,
    /// Whether the next ones are decomposed meanwhile.
    pub looks_ahead: bool,
    /// How many a GPU's host scores side by side. They share the room for stacks.
    pub scored_at_once: usize,
    /// The scratch space that one takes, if its rows do not fit in memory.
    pub spilled: Option<usize>,
    /// The most that the whole run takes while every worker is on such inputs.
    pub peak: usize,
    layer_bytes: usize,
    stack_bytes: usize,
}

impl MemoryLimits {
    pub fn workspace<'a>(&self, device: &'a Device, scratch: &'a Path) -> Workspace<'a> {
        // Half of a GPU's share is for features and half for stacks. One that tells no size is taken to match the host.
        let half = device.memory.map_or(self.peak.max(1 << 30), |bytes| (DEFAULT_SHARE * bytes as f64) as usize) / 2;
        let stack_bytes = if device.is_gpu() { self.stack_bytes.min(half) } else { self.stack_bytes };
        Workspace { device, layer_bytes: self.layer_bytes, stack_bytes, device_bytes: half, scratch }
    }
}

impl Budget {
    /// Refuses a `total` in which the study cannot run at all.
    pub fn new(plan: &Plan, total: Option<usize>, devices: &[Device]) -> Result<Self, Error> {
        let workers = devices.len();
        let is_reference = train::uses_reference(&devices[0]);
        let held = held(plan);
        let work = plan.inputs.iter().map(|input| needs(plan, input, is_reference).least()).max().unwrap_or(0);
        let statistics = task_bytes(plan) + line_bytes(plan) + resampling_bytes(plan);
        let least = held + (workers * work).max(statistics).max(report_bytes(plan));
        let total = total.unwrap_or_else(default_total);
        let budget = Self { total, least, held, workers, shares_cpu: false, is_reference, on_gpu: None };
        if budget.total < least { Err(Error::Memory { allowed: budget.total, least }) } else { Ok(budget) }
    }

    /// The budget of a merge, which fits nothing.
    pub fn for_statistics(plan: &Plan) -> Self {
        let held = held(plan);
        Self {
            total: default_total().max(held),
            least: held,
            held,
            workers: 1,
            shares_cpu: false,
            is_reference: false,
            on_gpu: None,
        }
    }

    /// The budget for up to `wanted` workers on the one CPU: as many as can each keep a layer in memory.
    pub fn shared(self, plan: &Plan, wanted: usize) -> Self {
        let ample = |needs: Needs| needs.least() + 2 * (needs.rows + needs.kept);
        let each = plan.inputs.iter().map(|input| ample(needs(plan, input, self.is_reference))).max().unwrap_or(0);
        let workers = wanted.min((self.total - self.held) / each.max(1)).max(1);
        Self { workers, shares_cpu: workers > 1, ..self }
    }

    /// The one budget of a host and a GPU in the same memory, as on Apple Silicon. Each gets half of what is spare.
    pub fn shared_with_gpu(self) -> Self {
        let on_gpu = (self.total - self.least) / 2;
        Self { held: self.held + on_gpu, on_gpu: Some(on_gpu), ..self }
    }

    /// The device, kept within its part of this budget.
    pub fn confine(&self, device: &Device) -> Device {
        match self.on_gpu {
            Some(bytes) => device.clone().within((bytes / self.workers).max(LEAST_ON_GPU)),
            None => device.clone(),
        }
    }

    /// The limits for fitting up to `wanted` inputs like `input`.
    pub fn allow(&self, plan: &Plan, input: &Input, wanted: usize) -> MemoryLimits {
        let needs = needs(plan, input, self.is_reference);
        let spare = (self.total - self.held) / self.workers - needs.least();
        // A narrow stack costs more time than reading rows through the page cache does, so stacks keep a third.
        let most = if plan.settings.data.pairs.is_some() { MOST_OF_PAIRS } else { usize::MAX };
        let places = if needs.rows > most { 0 } else { spare / 3 * 2 / (needs.rows + needs.kept).max(1) };
        let inputs = wanted.min(places / 2).max(1);
        let looks_ahead =
            places > 0 && !self.shares_cpu && 2 * inputs * (needs.rows + needs.kept) + needs.basis <= spare / 3 * 2;
        let (layer_bytes, taken) = match (places, looks_ahead) {
            // Small subsets of the rows still stay in memory.
            (0, _) => (most.min(spare / 16), most.min(spare / 16)),
            (_, true) => (needs.rows, inputs * (2 * needs.rows + needs.kept) + needs.basis),
            (_, false) => (needs.rows, inputs * (needs.rows + needs.kept)),
        };
        let stack_bytes = needs.stack + (spare - taken).min(AMPLE_STACK);
        let all_probes: usize =
            plan.task_probes().map(|task_probe| task_probe.task.label_sets.len() * task_probe.listed.fits()).sum();
        let used = needs.kept + taken + needs.basis.max(stack_bytes.min(needs.stack * all_probes.min(64)));
        let spilled = (needs.rows > layer_bytes).then_some(needs.rows);
        // These refit a layer while it is scored, which takes room for its rows again.
        let refits = plan.settings.has_geometry() || plan.given().is_some();
        MemoryLimits {
            inputs,
            scored_at_once: if refits { 1 } else { (stack_bytes / needs.stack.max(1)).clamp(1, inputs) },
            looks_ahead,
            spilled,
            peak: self.least.max(self.held + self.workers * used),
            layer_bytes,
            stack_bytes,
        }
    }

    /// How many lines of the summary are measured together. More would only make memory follow the layers.
    pub fn lines_at_once(&self, plan: &Plan) -> usize {
        let spare = (self.total - self.held).saturating_sub(resampling_bytes(plan)).min(16 << 20);
        // Each of the first lines may be of another task.
        let (task, line) = (task_bytes(plan), line_bytes(plan).max(1));
        let tasks = plan.tasks.len().min(TASKS_AT_ONCE);
        let lines = if spare >= tasks * (task + line) { (spare - tasks * task) / line } else { spare / (task + line) };
        lines.max(1)
    }
}

fn held(plan: &Plan) -> usize {
    let (rows, units) = (plan.rows.len(), plan.inputs.len() * plan.folds.len());
    let of_folds: usize = plan
        .folds
        .iter()
        .map(|fold| 9 * rows + fold.subsets.iter().map(|subset| 16 * subset.rows.len()).sum::<usize>())
        .sum();
    let of_tasks: usize = plan.tasks.iter().map(|task| 8 * rows * task.label_sets.len() + 12 * task.table.len()).sum();
    let of_unit =
        |TaskProbe { task, listed, .. }| LINE_BYTES + OUTCOME_BYTES * task.label_sets.len() * (listed.fits() + 2);
    let of_inputs: usize = plan.inputs.iter().map(|input| input.bytes).sum();
    let of_pairs = LAYER_PAIR_BYTES * plan.layers().count().pow(2) * layer_transfers(plan);
    let of_episodes = units * episode_budget::score_bytes(plan);
    16 * rows
        + of_folds
        + of_tasks
        + of_inputs
        + of_pairs
        + of_episodes
        + output_budget::held_bytes(plan)
        + units * plan.task_probes().map(of_unit).sum::<usize>()
}

/// The most rows that one probe is scored on, all folds together.
fn held_out_rows(plan: &Plan) -> usize {
    let transferred = plan.transfers.iter().map(|set| set.rows.len() * plan.folds.len());
    transferred.chain([plan.folds.iter().map(|fold| fold.test.len()).sum()]).max().unwrap_or(0)
}

/// One line's predictions, sorted for every metric, and its replicates.
fn line_bytes(plan: &Plan) -> usize {
    let of_probe = |TaskProbe { task, grid, .. }| grid.seeds * Evaluation::bytes(&task.space, held_out_rows(plan));
    plan.task_probes().map(of_probe).max().unwrap_or(0) + 4 * replicate_bytes(plan)
}

/// What a line keeps until its last comparison: an `f32` for each metric and replicate.
fn replicate_bytes(plan: &Plan) -> usize {
    40 * held_out_rows(plan).min(plan.settings.evaluate.bootstrap as usize)
}

/// The figures and comparisons of one task's lines, and the replicates that wait for a comparison.
fn task_bytes(plan: &Plan) -> usize {
    let layers = plan.layers().count();
    let of_all_layers = plan.inputs.iter().filter(|input| !input.is_layer && input.counterpart.is_none()).count();
    let of_one_layer = plan.inputs.len() - layers - of_all_layers;
    let figures = plan.inputs.len() * FIGURES_BYTES * (2 + plan.transfers.len());
    let comparisons = COMPARISON_BYTES * (layers * (3 + of_all_layers) + of_one_layer);
    let waiting = replicate_bytes(plan) * (of_all_layers + 3 + of_one_layer.div_ceil(layers.max(1)));
    plan.grids.len() * (figures + comparisons + waiting) + output_budget::score_bytes(plan)
}

fn report_bytes(plan: &Plan) -> usize {
    let rows = plan.inputs.len() * plan.task_probes().count() * (1 + plan.transfers.len());
    let maps = plan.settings.directions.as_ref().map_or(0, |_| plan.tasks.len()) + layer_transfers(plan);
    let cells = maps * plan.layers().count().min(MOST_DRAWN).pow(2);
    if plan.settings.output.report { rows * REPORT_BYTES + cells * CELL_BYTES } else { 0 }
}

/// The number of tasks and probes that are scored on every pair of layers.
fn layer_transfers(plan: &Plan) -> usize {
    let is_asked = plan.settings.directions.as_ref().is_some_and(|directions| directions.across_layers);
    if is_asked { plan.task_probes().count() } else { 0 }
}

/// The row weights of the replicates that the threads are on.
fn resampling_bytes(plan: &Plan) -> usize {
    if plan.settings.evaluate.bootstrap == 0 { 0 } else { 192 * held_out_rows(plan) * rayon::current_num_threads() }
}

/// The most tokens of any fold.
#[derive(Default)]
struct TokenCounts {
    all: usize,
    train: usize,
    val: usize,
    /// One minibatch has at most this many tokens.
    batch: usize,
}

impl TokenCounts {
    fn of(plan: &Plan) -> Self {
        plan.folds.iter().filter(|_| plan.settings.reads_tokens()).fold(Self::default(), |most, fold| {
            let [train, val] =
                [&fold.fitted_rows(plan.settings.evaluate.final_fit), &fold.val].map(|rows| plan.lengths_of(rows));
            let batch = most.batch.max(batch_tokens(&train, &val));
            let all = plan.lengths.iter().sum();
            Self { all, train: most.train.max(train.iter().sum()), val: most.val.max(val.iter().sum()), batch }
        })
    }
}

/// With `[conditional]`, a layer is fitted again beside the given input, as that input itself is.
fn needs(plan: &Plan, input: &Input, is_reference: bool) -> Needs {
    let Some(given) =
        plan.given().map(|given| &plan.inputs[given]).filter(|given| input.is_layer || given.name == input.name)
    else {
        return needs_alone(plan, input, is_reference);
    };
    let is_sparse = input.is_sparse || given.is_sparse;
    let entries = |part: &Input| if is_sparse && !part.is_sparse { plan.rows.len() * part.width } else { part.entries };
    let both = Input {
        width: input.width + given.width,
        is_sparse,
        entries: entries(input) + entries(given),
        is_layer: false,
        ..input.clone()
    };
    let [alone, both] = [input, &both].map(|input| needs_alone(plan, input, is_reference));
    Needs {
        kept: alone.kept + both.kept,
        rows: alone.rows.max(both.rows),
        basis: alone.basis.max(both.basis),
        stack: alone.stack.max(both.stack),
    }
}

/// What scoring one probe on so many rows takes. Many classes go by tiles, unless all outputs are needed `at_once`.
fn scoring_bytes(space: &LabelSpace, rows: usize, at_once: bool) -> usize {
    let outputs = if at_once { rows * space.outputs() } else { most_outputs_held(space, rows) };
    let stacked = 24 * (outputs + 2 * rows);
    let is_ranked_apart = outputs < rows * space.outputs() || matches!(space, LabelSpace::Tags(_));
    if is_ranked_apart { stacked.max(Evaluation::bytes(space, rows)) } else { stacked }
}

fn needs_alone(plan: &Plan, input: &Input, is_reference: bool) -> Needs {
    let most = |len: fn(&crate::plan::Fold) -> usize| plan.folds.iter().map(len).max().unwrap_or(0);
    let (train, val, test) = (most(|fold| fold.train.len()), most(|fold| fold.val.len()), most(|fold| fold.test.len()));
    // A final fit has the validation rows too. It keeps further weights, and reads the layer a second time.
    let final_fits = usize::from(plan.settings.evaluate.final_fit);
    let train = train + final_fits * val;
    let transferred: usize = plan.transfers.iter().map(|set| set.rows.len()).sum();
    let (exact, dense_width) = (plan.needs_exact_basis(), if input.is_sparse { 0 } else { input.width });
    let copies = if plan.settings.output.weights == Weights::All { 4 } else { 2 } + final_fits;

    let tokens = TokenCounts::of(plan);
    let (mut needs, mut axes) = (Needs { kept: 0, rows: 0, basis: 0, stack: 0 }, 0);
    for task_probe @ TaskProbe { task, listed: grid, .. } in plan.task_probes() {
        let (outputs, sets) = (task.space.outputs(), task.label_sets.len());
        let controls = task_probe.controls().count();
        let held_out = plan.transfers.iter().map(|set| set.rows.len()).chain([test]);
        let predicted: usize = held_out.map(|rows| rows + most_outputs_held(&task.space, rows)).sum();
        needs.kept += 4 * grid.seeds * (3 * predicted + test * controls);
        if plan.settings.monitor.is_some() {
            needs.kept += 8 * ((1 + grid.seeds) * (val + transferred) + 2 * test);
        }
        let scored = val.max(test).max(transferred);
        let scoring = scoring_bytes(&task.space, scored, plan.settings.has_geometry());
        if task_probe.probe.kind == Kind::Knn {
            needs.kept += sets * grid.fits() * OUTCOME_BYTES;
            needs.stack = needs.stack.max(scoring + neighbours::search_bytes(task_probe, input, scored));
            continue;
        }
        if task_probe.probe.l2_per_output {
            let PerOutput { kept, stack, design } = PerOutput::of(plan, task_probe, input, train + val, scored);
            needs.kept += kept;
            needs.stack = needs.stack.max(stack + 12 * TILE_ROWS.min(train + val) * dense_width);
            needs.rows = needs.rows.max(design.rows);
            needs.basis = needs.basis.max(design.working);
            axes = axes.max(design.axes);
            continue;
        }
        if grid.is_sparse() {
            // Without k, an L1 probe seldom has more weights than it has rows.
            let read = |setting: &Setting| setting.sparsity.k().unwrap_or(train).min(input.width);
            let weights: usize =
                grid.settings.iter().map(|setting| OUTCOME_BYTES + 4 * (outputs + 1) * read(setting)).sum();
            let saved = if plan.settings.output.weights == Weights::All { sets * grid.fits() } else { grid.seeds };
            needs.kept += sets * weights + 4 * (saved + 2) * outputs * input.width;
            needs.rows = needs.rows.max(Columns::bytes([train, dense_width]));
            let widest = grid.settings.iter().map(read).max().unwrap_or(0);
            let fitting =
                Solver::bytes([train, input.width], outputs) + Solver::working_bytes([train, widest], outputs);
            needs.stack = needs.stack.max(fitting.max(scoring) + 12 * TILE_ROWS.min(train + val) * dense_width);
            continue;
        }
        for setting in &grid.settings {
            let shapes = setting.architecture.shapes(input.width, outputs);
            let is_shared = matches!(setting.architecture, Architecture::RandomFeatures(_));
            let weights =
                |shapes: &[[usize; 2]]| shapes.iter().map(|[units, inputs]| 4 * units * (inputs + 1)).sum::<usize>();
            let (shared, unshared) = shapes.split_at(usize::from(is_shared));
            needs.kept += grid.seeds * (weights(shared) + sets * (OUTCOME_BYTES + copies * weights(unshared)));

            let width = if is_shared { shapes[0][0] } else { input.width };
            // These end by scoring the training rows, which a token-linear probe does all at once.
            let is_token_linear = matches!(setting.architecture, Architecture::TokenLinear(_));
            let is_network = setting.network_units(&task.space).is_some();
            let scores_training_rows = is_reference || is_network || is_token_linear || setting.l2.is_none();
            let scoring =
                scoring.max(if scores_training_rows { scoring_bytes(&task.space, train, is_token_linear) } else { 0 });
            let units: usize = shapes.iter().map(|[units, _]| units).sum();
            let reads_tokens = setting.architecture.reads_tokens();
            let (train, val) = if reads_tokens { (tokens.train, tokens.val) } else { (train, val) };
            let fitting = if let LabelSpace::Trees(trees) = &task.space {
                // No rows are kept. A minibatch is read and packed twice, and each thread has one sentence's pairs.
                let words = (train::batch_sentences(train) * trees.longest()).min(train);
                needs.kept += grid.seeds * sets * weights(unshared);
                let of_thread = 4 * (words * units + 4 * trees.longest().pow(2));
                8 * weights(unshared) + 12 * words * dense_width + of_thread * rayon::current_num_threads()
            } else if is_network {
                needs.rows = needs.rows.max(8 * (train + val) * (dense_width + 1));
                8 * weights(unshared)
            } else {
                let Footprint { working, axes: design_axes, rows, shape, .. } =
                    Design::footprint([train, width], exact);
                let is_dense = is_shared || !input.is_sparse;
                if is_dense && setting.l2.is_some() {
                    (needs.basis, axes) = (needs.basis.max(working), axes.max(design_axes));
                }
                // Features that are not rotated keep their whole width.
                let rows = if setting.l2.is_some() {
                    rows
                } else {
                    kernels::Operator::bytes([train, width], kernels::Precision::Full)
                };
                needs.rows = needs.rows.max(if is_dense { rows } else { 0 });
                let shape = if is_dense { shape } else { [train, width] };
                match task.space {
                    LabelSpace::Classes { .. } if setting.l2.is_none() && !is_reference => {
                        train::mean_difference_bytes(shape, outputs)
                    }
                    // The reference's difference of means has three arrays of rows by classes.
                    LabelSpace::Classes { .. } if setting.l2.is_none() => {
                        stacked_bytes(shape, outputs) + 4 * train * outputs
                    }
                    LabelSpace::Classes { .. } if is_reference => stacked_bytes(shape, outputs),
                    LabelSpace::Classes { .. } => problem_bytes(shape, outputs),
                    // Each tag is a problem of its own, and their labels take a quarter of the room.
                    LabelSpace::Tags(_) => 2 * stacked_bytes(shape, 1) + 32 * plan.rows.len() + 72 * train,
                    LabelSpace::Values(_) | LabelSpace::Trees(_) => 12 * train * outputs,
                }
            };
            // A minibatch of tokens is held as it is read, and packed for two products. Each thread has a stack's scores.
            let tiles = match reads_tokens {
                true => {
                    16 * tokens.batch * (dense_width + units.max(STACK_UNITS) * rayon::current_num_threads())
                        + 2 * TOKEN_LABEL_BYTES * tokens.all
                }
                false => 12 * TILE_ROWS.min(train + val) * (dense_width + units),
            };
            needs.stack = needs.stack.max(tiles + fitting.max(scoring));
        }
    }
    if plan.settings.has_geometry() && input.is_layer {
        // Covariances and their axes in `f64`, a sample of rows, and the layer again for each refit.
        let Footprint { working, axes, rows, .. } = Design::footprint([train, input.width], exact);
        needs.kept += working + axes + 96 * input.width.pow(2) + 32 * TILE_ROWS.min(train) * (input.width + 512);
        needs.rows = needs.rows.max(rows).max(8 * (train + val) * (input.width + 1));
    }
    needs.kept += neighbours::kept_bytes(plan, input, train);
    // A sparse layer is held as it is read, scaled, and laid out for two products. Its scaling has several copies.
    let sparse = if input.entries > 0 { 56 * input.entries + 96 * input.width } else { 0 };
    needs.stack = needs.stack.max(episode_budget::episode_bytes(plan, input));
    Needs { kept: needs.kept + axes + (1 + final_fits) * sparse + episode_budget::prediction_bytes(plan), ..needs }
}
