//! Similarity between all the layers of one set of activations, or of two.

mod memory;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use data::{Classes, Fault, InMemory, LayerEntry, Reading};
use geometry::{Comparison, Likeness, Measure};
use kernels::{Device, Matrix};
use results::files::MANIFEST;
use results::tables::{SimilarityMetric, SimilarityRow};
use results::{Argument, Digests, FolderProblem, Manifest, Spelling, Table, refuse_foreign_report, write_table};
use train::Scaling;

use crate::plan::RawLayer;
use crate::running::machine;
use crate::{Error, RunOptions, check_reading};
use memory::Workload;

const FILE: &str = SimilarityRow::FILE;
const ALL_ROWS: &str = "all";

/// The places of two layers.
type Pair = (usize, usize);

/// A request to compare layers with each other.
#[derive(Debug)]
pub struct Similarity {
    /// One or two, each with how to read it.
    pub activations: Vec<(PathBuf, Reading)>,
    /// The inputs that are in memory, in place of files.
    pub in_memory: InMemory,
    /// These layers are compared. By default, all are.
    pub layers: Option<Vec<String>>,
    /// A table and its column, each of whose values is a set of stimuli.
    pub stimuli: Option<(PathBuf, String)>,
    /// These measures are computed. If the list is empty, all are.
    pub measures: Vec<Measure>,
    /// The principal components that CCA keeps, if not all.
    pub components: Option<NonZeroUsize>,
}

impl Similarity {
    /// Writes `similarity.csv` in `options.out`, and returns what was left out, with options as `spell` has them.
    pub fn run(&self, options: &RunOptions, spell: Spelling) -> Result<Vec<String>, Error> {
        options.install(|| self.compare(options, spell))
    }

    fn compare(&self, options: &RunOptions, spell: Spelling) -> Result<Vec<String>, Error> {
        let (mut models, mut notices) = (Vec::new(), Vec::new());
        for (path, reading) in &self.activations {
            check_reading(reading)?;
            let selection = self.in_memory.activations(path)?.layers(reading, self.layers.as_deref())?;
            models.push(selection.layers);
            notices.extend(selection.notices);
        }
        let (entries, first, rows) = (models.concat(), models[0].len(), models[0][0].shape[0]);
        if let Some(found) = entries.iter().map(|entry| entry.shape[0]).find(|&found| found != rows) {
            let other = self.activations[0].0.display().to_string();
            return Err(Fault::OtherRows { rows: found, other, expected: rows }.at(&self.activations[1].0).into());
        }
        let sets = self.sets(rows, &mut notices)?;
        let pairs: Vec<_> = (0..first)
            .flat_map(|a| (if models.len() == 1 { a } else { first }..entries.len()).map(move |b| (a, b)))
            .collect();

        let is_wanted = |measure: &Measure| self.measures.is_empty() || self.measures.contains(measure);
        let measures: Vec<Measure> = Measure::ALL.into_iter().filter(is_wanted).collect();
        let workload = Workload {
            rows,
            width: entries.iter().map(|entry| entry.shape[1]).max().unwrap_or(0),
            layers: entries.len(),
            values: sets.len() * pairs.len() * measures.len(),
            measures: &measures,
        };
        let block_len = workload.block_len(options.memory.unwrap_or_else(machine::default_total))?;

        entries.iter().try_for_each(|entry| entry.open(&sets[0].1)?.verify().map(drop))?;
        let device = options.open_devices()?.remove(0).host_unless_chosen();
        claim(options)?;
        let mut found = BTreeMap::new();
        for (set, (_, rows)) in sets.iter().enumerate() {
            for pairs in in_blocks(&pairs, block_len) {
                let likenesses = self.measure(&device, (&entries, &pairs), &measures, rows);
                entries.iter().try_for_each(LayerEntry::check_unchanged)?;
                found.extend(pairs.into_iter().map(|pair| (set, pair)).zip(likenesses?));
            }
        }
        device.stop.check()?;
        if found.values().flatten().any(|likeness| likeness.is_too_wide) {
            let option = spell(Argument::Name("components"));
            notices
                .push(format!("CCA needs more rows than two layers have features together; {option} cuts the widths"));
        }

        let (entries, sets) = (&entries, &sets);
        let rows = found.into_iter().flat_map(|((set, (a, b)), likenesses)| {
            measures.iter().zip(likenesses).map(move |(&measure, Likeness { value, note, .. })| SimilarityRow {
                layer_a: entries[a].name.clone(),
                layer_b: entries[b].name.clone(),
                stimuli: sets[set].0.clone(),
                metric: metric(measure),
                value,
                note,
            })
        });
        write_table(&options.out, rows)?;
        Digests::record(&options.out, &[FILE])?;
        Ok(notices)
    }

    /// All rows, and then those of each value.
    fn sets(&self, rows: usize, notices: &mut Vec<String>) -> Result<Vec<(String, Vec<usize>)>, Error> {
        let mut sets = vec![(ALL_ROWS.to_owned(), Vec::from_iter(0..rows))];
        if let Some((path, column)) = &self.stimuli {
            let mut table = self.in_memory.table(path, Some(column))?;
            table.align(rows, &self.activations[0].0)?;
            let Classes { names, labels, notices: spellings } = Classes::read(table.column(column)?, &[String::new()])?;
            notices.extend(table.notices.into_iter().chain(spellings));
            sets.extend((0..).zip(names).map(|(class, name)| {
                (format!("{column}={name}"), (0..rows).filter(|&row| labels[row] == Some(class)).collect())
            }));
        }
        Ok(sets)
    }

    /// For each of `pairs`, each of `measures` on `rows`. Only the layers of those pairs are read.
    fn measure(
        &self,
        device: &Device,
        (entries, pairs): (&[LayerEntry], &[Pair]),
        measures: &[Measure],
        rows: &[usize],
    ) -> Result<Vec<Vec<Likeness>>, Error> {
        let needed = Vec::from_iter(pairs.iter().flat_map(|&(a, b)| [a, b]).collect::<BTreeSet<_>>());
        let layers: Vec<Matrix> =
            needed.iter().map(|&layer| centred(&entries[layer], rows)).collect::<Result<_, _>>()?;
        let place = |layer: usize| needed.partition_point(|&other| other < layer);
        let pairs: Vec<Pair> = pairs.iter().map(|&(a, b)| (place(a), place(b))).collect();
        let components = self.components.map(NonZeroUsize::get);
        let comparison = Comparison { device, layers: &layers, pairs: &pairs, components };
        comparison.measure(measures).map_err(Error::in_method(&entries[needed[0]].name))
    }
}

fn metric(measure: Measure) -> SimilarityMetric {
    match measure {
        Measure::Cka => SimilarityMetric::Cka,
        Measure::CkaUnbiased => SimilarityMetric::CkaUnbiased,
        Measure::Cca => SimilarityMetric::Cca,
        Measure::Procrustes => SimilarityMetric::Procrustes,
        Measure::Rsa => SimilarityMetric::Rsa,
    }
}

/// The pairs between each two blocks of `len` layers.
fn in_blocks(pairs: &[Pair], len: usize) -> impl Iterator<Item = Vec<Pair>> {
    let mut blocks = BTreeMap::<Pair, Vec<Pair>>::new();
    pairs.iter().for_each(|&(a, b)| blocks.entry((a / len, b / len)).or_default().push((a, b)));
    blocks.into_values()
}

/// A centred layer with rows of about unit length, which no measure notices and every product can hold.
fn centred(entry: &LayerEntry, rows: &[usize]) -> Result<Matrix, Error> {
    let layer = RawLayer(entry.open(rows)?.settled()?);
    let all = Vec::from_iter(0..rows.len());
    let scaling = Scaling::fit(&layer, &all, false)?.with_unit_variance();
    Ok(Matrix::new(rows.len(), layer.0.width(), scaling.apply(&layer, &all)?))
}

/// The table may join a study's results, whose report then shows it.
fn claim(options: &RunOptions) -> Result<(), Error> {
    let out = &options.out;
    std::fs::create_dir_all(out).map_err(|cause| FolderProblem::Unusable(cause).at(out))?;
    let is_study = Manifest::read_if_any(out)?.is_some();
    match [FILE, MANIFEST].map(|name| out.join(name).exists()) {
        [true, ..] if !options.overwrite => Err(FolderProblem::HasTable(FILE).at(out).into()),
        [.., true] if !is_study => Err(FolderProblem::ForeignFile(MANIFEST).at(out).into()),
        _ => Ok(refuse_foreign_report(out)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopped_comparison_writes_no_table() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../configs/agreement/activations.safetensors");
        for measure in Measure::ALL {
            let similarity = Similarity {
                activations: vec![(file.into(), Reading::default())],
                in_memory: InMemory::default(),
                layers: Some(vec!["layer_2".into(), "layer_4".into()]),
                stimuli: None,
                measures: vec![measure],
                components: None,
            };
            let scratch = tempfile::tempdir().unwrap();
            let options = RunOptions { backend: kernels::Backend::Cpu, ..RunOptions::new(scratch.path()) };
            options.stop.request();
            let message = similarity.run(&options, Argument::in_rust).unwrap_err().to_string();
            assert!(message.contains(&kernels::DeviceError::Stopped.to_string()), "{message}");
            assert!(!scratch.path().join(FILE).exists());
        }
    }
}
