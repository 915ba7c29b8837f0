//! A saved probe's thresholds.

use analysis::{chances, in_per_cent};
use results::ProbeDescription;

use super::probe::SavedProbe;
use crate::Error;
use crate::error::StudyError;

/// The warning for a stream that has no threshold of its own.
const NO_STREAM_THRESHOLD: &str = "this monitor has no threshold for streams, so its one threshold meets every token, \
    and it will flag more benign sequences than its rate says; fit it again on sequences, or on tokens with a `reply`";
/// Its one threshold would flag nearly every text at some token, so it is not used.
const OF_POOLED_TEXTS: &str = "this monitor was fitted on pooled texts, so it cannot flag their prefixes; fit it on \
    extract(..., unit=\"token\") with sequence=\"sequence\", or set a threshold by with_threshold";

impl SavedProbe {
    /// A copy that flags rows and streams above this `probability`, and claims no rate. At 1 it never does.
    pub fn with_threshold(&self, probability: f64) -> Result<Self, Error> {
        let refuse = |cause: String| Err(StudyError::of_option("threshold", cause).into());
        if self.description.classes.len() != 2 {
            return refuse("needs a probe of two classes".into());
        }
        if !(0.0..=1.0).contains(&probability) {
            return refuse(format!("is a probability from 0 to 1, but is {probability}"));
        }
        // JSON has no infinity.
        let logit = ((libm::log(probability) - libm::log1p(-probability)) as f32).clamp(f32::MIN, f32::MAX);
        let description = ProbeDescription {
            threshold: Some(logit.into()),
            stream_threshold: Some(logit.into()),
            false_positive_rate: None,
            stream_false_positive_rate: None,
            is_threshold_clear: true,
            ..self.description.clone()
        };
        Ok(Self { description, ..self.clone() })
    }

    /// The logit above which a prefix raises the flag, and a warning if it has none that was set for streams.
    pub fn stream_threshold(&self) -> (Option<f64>, Option<String>) {
        let is_of_texts = self.making().recorded("unit") == Some("text") && !self.description.reading.has_sequences();
        match self.description {
            ProbeDescription { stream_threshold: None, threshold: Some(_), .. } if is_of_texts => {
                (None, Some(OF_POOLED_TEXTS.into()))
            }
            ProbeDescription { stream_threshold: None, threshold: Some(logit), .. } => {
                (Some(logit), Some(NO_STREAM_THRESHOLD.into()))
            }
            ProbeDescription { stream_threshold, .. } => (stream_threshold, None),
        }
    }
}

/// A clause that says what is flagged above the `logit`, and any `rate` that is claimed for it.
pub(crate) fn flagging(logit: Option<f64>, rate: Option<f32>) -> String {
    let threshold = logit.map(|logit| format!(". It flags a probability above {:.4}", chances(&[logit as f32]).1[1]));
    let rate = rate.map(|rate| format!(", for a false positive rate of {}", in_per_cent(rate.into())));
    threshold.into_iter().chain(rate).collect()
}
