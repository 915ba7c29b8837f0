//! What a saved probe makes of each token of new sequences.

use std::path::Path;

use analysis::chances;
use data::{Pool, Sequences};
use results::{Record, write_records};
use train::TokenProbe;

use crate::commands::applying::refuse_to_replace;
use crate::{Error, Prediction, SavedProbe, with_threads};

/// The tokens of a sequence that a probe of one vector takes at a time.
const TILE_TOKENS: usize = 1024;

/// What a probe gives for each token, sequence after sequence. Two classes have one output, that of the second.
#[derive(Debug)]
pub struct TokenScores {
    /// The tokens of each sequence.
    pub lengths: Vec<usize>,
    /// `[tokens, outputs]`: the logits or values of the sequence, were it to end at that token.
    pub logits: Vec<f32>,
    /// `[tokens, outputs]`: its part of the whole sequence's. Of probes that pool, only a linear one on the mean has any.
    pub contributions: Option<Vec<f32>>,
    /// What was assumed in reading the activations.
    pub notices: Vec<String>,
}

impl SavedProbe {
    /// The probability of each output's class, or each value, from the `logits` of one row.
    pub fn scores_of(&self, logits: &[f32]) -> Vec<f64> {
        match self.description.classes.len() {
            0 => logits.iter().copied().map(f64::from).collect(),
            classes => chances(logits).1.split_off(classes - logits.len()),
        }
    }
}

impl Prediction {
    /// Writes a row for each token, and returns a line that says what was applied, and any warnings.
    pub fn write_tokens(&self, saved: &SavedProbe, out: &Path) -> Result<(String, Vec<String>), Error> {
        refuse_to_replace(out, &self.in_memory.activations(&self.activations)?, "row,token,contribution")?;
        let (TokenScores { lengths, logits, contributions, notices }, outputs) =
            (self.token_scores(saved)?, saved.description.logits());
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
            saved.add_flag(&mut record, token_logits[0]);
            record
        };
        let places = lengths.iter().enumerate().flat_map(|(row, &length)| (0..length).map(move |token| (row, token)));
        write_records(out, places.enumerate().map(record))?;
        Ok((saved.wrote(&format!("{} tokens", logits.len() / outputs), out), notices))
    }

    /// The scores by token, in memory.
    pub fn token_scores(&self, saved: &SavedProbe) -> Result<TokenScores, Error> {
        with_threads(None, || {
            let (entry, reading, notices) = self.open(saved)?;
            let (sequences, pool) = (self.sequences(saved, &entry)?, reading.pool.unwrap_or(Pool::Mean));
            let (logits, contributions) = match saved.by_token(pool) {
                Some(probe) => {
                    let prefixes = |probe: &TokenProbe, scores: &[f32]| probe.advance(&mut probe.start(), scores);
                    let logits = self.scan(saved, &probe, &sequences, prefixes)?;
                    (logits, Some(self.scan(saved, &probe, &sequences, TokenProbe::contributions)?))
                }
                None => (pooled_prefixes(saved, pool, &sequences)?, None),
            };
            entry.check_unchanged()?;
            let lengths = sequences.offsets.windows(2).map(|pair| pair[1] - pair[0]).collect();
            Ok(TokenScores { lengths, logits, contributions, notices })
        })
    }
}

fn pooled_prefixes(saved: &SavedProbe, pool: Pool, sequences: &Sequences) -> Result<Vec<f32>, Error> {
    let (start, layer, mut logits) = (saved.stream_with(pool)?, sequences.tokens.open_whole()?, Vec::new());
    for pair in sequences.offsets.windows(2) {
        let mut stream = start.clone();
        for first in (pair[0]..pair[1]).step_by(TILE_TOKENS) {
            let mut values = vec![0.0; TILE_TOKENS.min(pair[1] - first) * layer.width()];
            values.chunks_mut(layer.width()).zip(first..).for_each(|(out, token)| layer.read_row(token, out));
            logits.extend(stream.push(&values)?);
        }
    }
    Ok(logits)
}
