//! What a probe makes of pairs of rows that differ only in the property.

use analysis::{LabelSpace, Predictions, Scale, chances};
use train::Probe;

use crate::latent::primary_score;
use crate::{Dataset, Figure, Frame, Latent, MethodError};

/// A transfer set of such pairs.
pub struct Twins<'a> {
    /// The set.
    pub data: Dataset<'a>,
    /// The two rows of each pair.
    pub pairs: &'a [[usize; 2]],
    /// The group of each of the set's rows.
    pub groups: &'a [usize],
}

impl Twins<'_> {
    /// How often the probe's class flips within a pair, and how often its equals among `refits` give a twin another.
    pub(crate) fn figures(&self, latent: &Latent, refits: &[Probe]) -> Result<Vec<Figure>, MethodError> {
        let property = self.data.property;
        let keys = ["twins", "probe", "", property.name];
        if let LabelSpace::Values(_) = property.space {
            return Ok(vec![Figure::new(&keys, "flip_rate", Err("only a class can flip"))]);
        }
        let is_labelled = |pair: &&[usize; 2]| pair.iter().all(|&row| property.labels[row].is_some());
        let rows: Vec<usize> = self.pairs.iter().filter(is_labelled).flatten().copied().collect();
        if rows.is_empty() {
            return Ok(vec![Figure::new(&keys, "flip_rate", Err("no pair has both of its labels"))]);
        }
        let probes = equals(latent, refits)?;
        let predictions = latent.frame.predict(Dataset { rows: &rows, ..self.data }, &probes)?;
        let classes: Vec<Vec<usize>> = predictions.iter().map(classes).collect();
        let (chosen, others) = (&classes[0], &classes[1..]);

        // A pair is in the group of its first row.
        let frame = Frame { groups: self.groups, ..latent.frame };
        let firsts: Vec<usize> = rows.iter().copied().step_by(2).collect();
        let share = |measure: &str, of_pair: &dyn Fn(usize) -> f64| {
            let column: Vec<f64> = (0..rows.len()).step_by(2).map(of_pair).collect();
            Figure::estimated(&keys, measure, &frame.means(&firsts, &[&column], Scale::Share)[0])
        };
        let flips = share("flip_rate", &|first| f64::from(chosen[first] != chosen[first + 1]));
        if others.is_empty() {
            return Ok(vec![
                flips,
                Figure::new(&keys, "disagreement", Err("no refit does as well on validation rows")),
            ]);
        }
        let differing = |row: usize| others.iter().filter(|other| other[row] != chosen[row]).count() as f64;
        let disagreement = |first: usize| (differing(first) + differing(first + 1)) / (2 * others.len()) as f64;
        Ok(vec![flips, share("disagreement", &disagreement)])
    }
}

/// The probe, and then those of `refits` whose validation accuracy is at most a standard error or a row below its own.
fn equals<'a>(latent: &'a Latent, refits: &'a [Probe]) -> Result<Vec<&'a Probe>, MethodError> {
    let Latent { frame, property, .. } = latent;
    let probes: Vec<&Probe> = [&latent.probe()?.1].into_iter().chain(refits).collect();
    let predictions = frame.predict(frame.dataset(frame.val, *property), &probes)?;
    let scores: Vec<f64> = predictions.iter().map(|predicted| primary_score(predicted, *property)).collect();
    let rows = predictions[0].labels.len() as f64;
    let margin = (scores[0] * (1.0 - scores[0]) / rows).sqrt().max(rows.recip());
    let is_equal = |&place: &usize| place == 0 || scores[place] >= scores[0] - margin;
    Ok((0..probes.len()).filter(is_equal).map(|place| probes[place]).collect())
}

fn classes(predictions: &Predictions) -> Vec<usize> {
    predictions.rows().map(|(_, logits)| chances(logits).0).collect()
}
