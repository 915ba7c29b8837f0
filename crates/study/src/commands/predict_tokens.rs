//! What a saved probe makes of each token of new sequences.

use std::path::Path;

use analysis::{chances, tag_chance};
use data::{Pool, Sequences};
use kernels::{Backend, Device};
use results::Record;
use train::{TokenProbe, Workspace};

use crate::commands::score_table;
use crate::plan::{VectorProbes, by_token};
use crate::saved_probe::flagging;
use crate::{Error, Prediction, SavedProbe, with_threads};

/// What a probe gives for each token, sequence after sequence. Two classes have one output, that of the second.
#[derive(Debug)]
pub struct TokenScores {
    /// The tokens of each sequence.
    pub lengths: Vec<usize>,
    /// `[tokens, outputs]`: the logits or values of the sequence, were it to end at that token.
    pub logits: Vec<f32>,
    /// `[tokens, outputs]`: its part of the whole sequence's. Of probes that pool, only a linear one on the mean has any.
    pub contributions: Option<Vec<f32>>,
    /// For a monitor: whether the flag is up at each token. It stays up to the end of the sequence.
    pub flagged: Option<Vec<bool>>,
    /// What was assumed in reading the activations.
    pub notices: Vec<String>,
}

impl SavedProbe {
    /// The probability of each output's class or tag, or each value, from the `logits` of one row.
    pub fn scores_of(&self, logits: &[f32]) -> Vec<f64> {
        match self.description.classes.len() {
            0 if self.predictor.is_multilabel => logits.iter().copied().map(tag_chance).collect(),
            0 => logits.iter().copied().map(f64::from).collect(),
            classes => chances(logits).1.split_off(classes - logits.len()),
        }
    }
}

impl Prediction {
    /// Writes a row for each token, and returns a line that says what was applied, and any warnings.
    pub fn write_tokens(&self, saved: &SavedProbe, out: &Path) -> Result<(String, Vec<String>), Error> {
        score_table::refuse_to_replace(out, &self.in_memory.activations(&self.activations)?)?;
        let TokenScores { lengths, logits, contributions, flagged, notices } = self.token_scores(saved)?;
        let outputs = saved.description.logits();
        let names = saved.description.outputs();
        let column =
            |stem: &str, output: usize| if outputs == 1 { stem.into() } else { format!("{stem}/{}", names[output]) };
        let record = |(at, (row, token)): (usize, (usize, usize))| {
            let (mut record, token_logits) = (Record::default(), &logits[at * outputs..][..outputs]);
            record.text("row", Some(row));
            record.text("token", Some(token));
            for output in 0..outputs {
                record.number(
                    column("contribution", output),
                    contributions.as_ref().map(|all| all[at * outputs + output].into()),
                );
            }
            for (output, score) in saved.scores_of(token_logits).into_iter().enumerate() {
                record.number(column("score", output), Some(score));
            }
            if let Some(flagged) = &flagged {
                record.text("flagged", Some(flagged[at]));
            }
            record
        };
        let places = lengths.iter().enumerate().flat_map(|(row, &length)| (0..length).map(move |token| (row, token)));
        score_table::write(out, places.enumerate().map(record))?;
        let wrote = saved.wrote(&format!("{} tokens", logits.len() / outputs), out);
        Ok((wrote + &flagging(saved.stream_threshold().0, saved.description.stream_false_positive_rate), notices))
    }

    /// The scores by token, in memory.
    pub fn token_scores(&self, saved: &SavedProbe) -> Result<TokenScores, Error> {
        with_threads(None, || {
            let stream_pool = saved.stream_pool()?;
            let (entry, reading, mut notices) = self.open(saved, Some(stream_pool))?;
            let sequences = self.sequences(saved, &entry)?;
            let pool = reading.pool.unwrap_or(stream_pool);
            let (logits, contributions) = match by_token(&saved.predictor.centred, &saved.predictor.centring(), pool) {
                Some(probe) => {
                    let prefixes = |probe: &TokenProbe, scores: &[f32]| probe.advance(&mut probe.start(), scores);
                    let logits = self.scan(saved, &probe, &sequences, prefixes)?;
                    (logits, Some(self.scan(saved, &probe, &sequences, TokenProbe::contributions)?))
                }
                None => (pooled_prefixes(saved, pool, &sequences)?, None),
            };
            entry.check_unchanged()?;
            let lengths = sequences.offsets.windows(2).map(|pair| pair[1] - pair[0]).collect();
            let (threshold, caution) = saved.stream_threshold();
            notices.extend(caution);
            let flagged = threshold.map(|threshold| raised_flags(&logits, &sequences.offsets, threshold));
            Ok(TokenScores { lengths, logits, contributions, flagged, notices })
        })
    }
}

fn pooled_prefixes(saved: &SavedProbe, pool: Pool, sequences: &Sequences) -> Result<Vec<f32>, Error> {
    let device = Device::open(Backend::Cpu, None)?;
    let probe = VectorProbes {
        workspace: Workspace::ample(&device),
        probes: &[&saved.predictor.centred],
        centring: &saved.predictor.centring(),
        origin: sequences.tokens.path(),
        layer: &sequences.tokens.name,
    };
    let tokens = sequences.tokens.open_whole()?;
    let mut logits = Vec::new();
    for pair in sequences.offsets.windows(2) {
        logits.extend(probe.prefixes(&tokens, pair[0]..pair[1], pool)?.concat());
    }
    Ok(logits)
}

/// For each token, whether it or an earlier one of its sequence has a logit above the `threshold`.
fn raised_flags(logits: &[f32], offsets: &[usize], threshold: f64) -> Vec<bool> {
    let raise = |is_up: &mut bool, &logit: &f32| {
        *is_up |= f64::from(logit) > threshold;
        Some(*is_up)
    };
    offsets.windows(2).flat_map(|pair| logits[pair[0]..pair[1]].iter().scan(false, raise)).collect()
}
