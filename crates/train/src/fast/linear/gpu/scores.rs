//! Scoring linear classifiers on a GPU. They are the bulk of a sweep, and only a few sums of each are read back.

use analysis::{LabelSpace, Score};
use kernels::DeviceError;
use kernels::gpu::{ClassLabels, ClassSums, Gpu};

use crate::fitted::labelled::Labelled;
use crate::fitted::predict::{GPU_TILE_ROWS, STACK_UNITS};
use crate::fitted::predictions::from_outputs;
use crate::{Dense, Source, TrainError, Workspace};

/// Far above rounding, and far below what a wrong product or sum does.
const RELATIVE_ERROR: f64 = 1e-2;
const NEGLIGIBLE: f64 = 1e-4;
/// Where losses are this large, as a diverged probe's are, the devices need not agree.
const WILD_LOSS: f64 = 1e12;

/// Other kinds of probe are applied on the GPU, and scored by the host.
pub(crate) fn of_all(
    workspace: Workspace,
    gpu: &Gpu,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
) -> Result<Vec<Option<Score>>, TrainError> {
    let (mut linear, others): (Vec<usize>, Vec<usize>) =
        (0..probes.len()).partition(|&index| is_linear_classifier(probes[index]));
    let chosen = |indices: &[usize]| Vec::from_iter(indices.iter().map(|&index| probes[index]));
    let mut scores = vec![None; probes.len()];
    let mut file = |indices: &[usize], found: Vec<Option<Score>>| {
        indices.iter().zip(found).for_each(|(&index, score)| scores[index] = score);
    };
    file(&others, from_outputs(workspace, source, rows, &chosen(&others))?);

    let outputs = |index: usize| probes[index].probe.outputs();
    linear.sort_by_key(|&index| outputs(index));
    let units = STACK_UNITS.min(workspace.buffer_len(6) / source.width().max(1));
    for alike in linear.chunk_by(|&a, &b| outputs(a) == outputs(b)) {
        for indices in alike.chunks((units / outputs(alike[0])).max(1)) {
            file(indices, of_stack(workspace, gpu, source, rows, &chosen(indices))?);
        }
    }
    Ok(scores)
}

fn is_linear_classifier(Labelled { probe, space, .. }: Labelled) -> bool {
    let reads_one_vector = probe.features.is_none() && !probe.architecture.reads_tokens();
    matches!(space, LabelSpace::Classes { .. }) && probe.layers.len() == 1 && reads_one_vector
}

/// `probes` have one shape.
fn of_stack(
    workspace: Workspace,
    gpu: &Gpu,
    source: &dyn Source,
    rows: &[usize],
    probes: &[Labelled],
) -> Result<Vec<Option<Score>>, TrainError> {
    let Dense { weight, bias } =
        Dense::joined(&Vec::from_iter(probes.iter().map(|labelled| &*labelled.probe.layers[0])));
    let weight = gpu.upload_matrix(&weight)?;
    // The probes of a penalty path are neighbours, and share their labels.
    let sets: Vec<&[Labelled]> = probes.chunk_by(|a, b| std::ptr::eq(a.labels, b.labels)).collect();
    let set_of: Vec<u32> = (0..).zip(&sets).flat_map(|(set, members)| vec![set; members.len()]).collect();

    let tile_rows = (workspace.buffer_len(8) / (source.width() + bias.len())).clamp(1, GPU_TILE_ROWS);
    let (mut sums, mut blocks) = (vec![Vec::new(); probes.len()], Vec::new());
    for rows in rows.chunks(tile_rows) {
        workspace.device.stop.check()?;
        let features = gpu.matrix([1, rows.len(), source.width()])?;
        source.write(gpu, rows, &features)?;
        let logits = gpu.product(&weight, &features.t())?;
        let labels: Vec<_> = sets.iter().flat_map(|set| rows.iter().map(|&row| set[0].labels[row])).collect();
        let found = gpu.class_sums(&logits, &bias, ClassLabels { sets: &labels, set_of: &set_of })?;
        sums.iter_mut().zip(found).for_each(|(sums, more)| sums.extend(more));
        blocks.extend(rows.chunks(ClassSums::ROWS));
    }
    if let Some(last_block) = blocks.len().checked_sub(1) {
        let host = Workspace { device: &workspace.device.host(), ..workspace };
        for (probe, block) in [(0, 0), (probes.len() - 1, last_block)] {
            let here = from_outputs(host, source, blocks[block], &probes[probe..=probe])?[0];
            recheck(here, score_of(&sums[probe][block..=block]))?;
        }
    }
    Ok(sums.iter().map(|sums| score_of(sums)).collect())
}

fn score_of(blocks: &[ClassSums]) -> Option<Score> {
    let total = |term: fn(&ClassSums) -> f32| blocks.iter().map(|block| f64::from(term(block))).sum::<f64>();
    let rows = total(|block| block.rows);
    (rows > 0.0 && blocks.iter().all(|block| block.is_finite))
        .then(|| Score { loss: total(|block| block.loss) / rows, primary: Some(total(|block| block.hits) / rows) })
}

/// Holds the GPU's loss on one block of rows to the CPU's.
fn recheck(here: Option<Score>, there: Option<Score>) -> Result<(), DeviceError> {
    let Some(here) = here.map(|score| score.loss).filter(|&loss| loss < WILD_LOSS) else { return Ok(()) };
    let there = there.map_or(f64::NAN, |score| score.loss);
    match (here - there).abs() <= RELATIVE_ERROR * here + NEGLIGIBLE {
        true => Ok(()),
        false => {
            Err(DeviceError::Mismatch(format!("a probe's loss on held-out rows is {there} there and {here} here")))
        }
    }
}

#[cfg(test)]
mod tests {
    use kernels::{Matrix, Rows};

    use super::*;
    use crate::{Probe, scores};

    const ROWS: usize = 700;

    /// Feature 0 is −1 on even rows and 1 on odd ones.
    struct Wavy;

    impl Source for Wavy {
        fn width(&self) -> usize {
            3
        }

        fn total_variance(&self) -> f64 {
            2.0
        }

        fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
            let value = |row: usize, column: usize| match column {
                0 => 2.0 * (row % 2) as f32 - 1.0,
                _ => ((row * column) as f32).sin(),
            };
            Ok(Rows::Dense(Matrix::from_fn(rows.len(), 3, |row, column| value(rows[row], column))))
        }
    }

    fn linear(outputs: usize, weight: impl Fn(usize, usize) -> f32 + Sync, bias: f32) -> Probe {
        let bias = (1..=outputs).map(|output| bias * output as f32).collect();
        Probe::linear(Dense { weight: Matrix::from_fn(outputs, 3, weight), bias })
    }

    #[test]
    fn a_gpu_gives_the_scores_that_the_host_finds_in_f64() {
        let Some(device) = crate::test_devices::gpu() else { return };
        let [two, five] = [2, 5].map(|count| LabelSpace::Classes { count, balance: false });
        let parity: Vec<_> = (0..ROWS as u32).map(|row| Some(row % 2)).collect();
        let gappy: Vec<_> = (0..ROWS as u32).map(|row| (row % 7 > 1).then_some(row % 5)).collect();
        let (mostly_first, none) = (Vec::from_iter((0..ROWS).map(|row| Some(u32::from(row < 9)))), vec![None; ROWS]);
        let wavy = |output: usize, feature: usize| ((3 * output + feature) as f32).cos();
        let along_first = |size: f32| move |_, feature: usize| if feature == 0 { size } else { 0.0 };
        let cases = [
            (linear(1, wavy, 0.3), &parity, &two),
            (linear(5, wavy, -0.2), &gappy, &five),
            // Sure and right, sure and wrong, and all ties.
            (linear(1, along_first(40.0), 0.0), &parity, &two),
            (linear(1, along_first(-1e4), 0.0), &parity, &two),
            (linear(1, |_, _| 0.0, 0.0), &mostly_first, &two),
            (linear(5, |_, _| 0.0, 0.0), &gappy, &five),
            // These three have no score.
            (linear(1, along_first(f32::NAN), 0.0), &parity, &two),
            (linear(5, wavy, f32::INFINITY), &gappy, &five),
            (linear(1, wavy, 0.0), &none, &two),
        ];
        let probes: Vec<_> = cases.iter().map(|(probe, labels, space)| Labelled { probe, labels, space }).collect();
        let rows = Vec::from_iter((1..ROWS).rev());
        let expected = scores(Workspace::ample(&device.host()), &Wavy, &rows, &probes).unwrap();
        assert_eq!(expected.iter().flatten().count(), 6);
        assert!((expected[2].unwrap().loss / (-40f64).exp() - 1.0).abs() < 1e-9);

        // The smaller room cuts the rows into tiles that end within a block.
        for stack_bytes in [1 << 30, 100_000] {
            let found = scores(Workspace { stack_bytes, ..Workspace::ample(&device) }, &Wavy, &rows, &probes).unwrap();
            for (found, expected) in found.iter().zip(&expected) {
                assert_eq!(found.map(|score| score.primary), expected.map(|score| score.primary));
                let ratio = found.zip(*expected).map_or(1.0, |(found, expected)| found.loss / expected.loss);
                assert!((ratio - 1.0).abs() < 1e-5, "{found:?} is not {expected:?}");
            }
        }
    }

    #[test]
    fn the_recheck_refuses_a_loss_that_the_cpu_does_not_give() {
        let score = |loss| Some(Score { loss, primary: None });
        let holds = |there| recheck(score(0.5), there).is_ok();
        assert_eq!([score(0.501), score(0.52), score(f64::NAN), None].map(holds), [true, false, false, false]);
    }
}
