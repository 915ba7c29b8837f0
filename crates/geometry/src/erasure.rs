//! The ways to find an eraser for a property.

use analysis::LabelSpace;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::algebra::{side_by_side, span};
use crate::erased::Erased;
use crate::latent::{auroc, primary_score};
use crate::{Eraser, Finder, Frame, Latent, MethodError, Subspace};

const MAX_INLP_ROUNDS: usize = 100;

/// A way to erase a property. As a method it gives the directions along which activations are changed, and the
/// measures of its audit as metrics.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Erasure {
    /// The least change that leaves no covariance with the labels (Belrose et al. 2023).
    Leace,
    /// Projection off one linear probe after another (Ravfogel et al. 2020).
    Inlp,
    /// Projection off the linear probe's own subspace.
    Probe,
}

impl Erasure {
    /// Its name in a study.
    pub fn name(self) -> &'static str {
        ["leace", "inlp", "probe"][self as usize]
    }

    pub(crate) fn eraser(self, latent: &Latent) -> Result<Eraser, MethodError> {
        match self {
            Self::Leace => Eraser::least(latent.moments()?, latent.rank()),
            Self::Inlp => nullspace_projection(latent),
            Self::Probe => Eraser::orthogonal(latent, &Finder::Probe.find(latent)?),
        }
    }
}

/// Each round projects the original data off the span of all directions so far.
fn nullspace_projection(latent: &Latent) -> Result<Eraser, MethodError> {
    let (Latent { frame, property, .. }, mut removed) = (latent, Finder::Probe.find(latent)?);
    let val = property.labelled(frame.val);
    let chance = match *property.space {
        LabelSpace::Classes { count, .. } => {
            let share = |class| {
                val.iter().filter(|&&row| property.labels[row] == Some(class)).count() as f64 / val.len() as f64
            };
            let majority = (0..count as u32).map(share).fold(0.0, f64::max);
            majority + (majority * (1.0 - majority) / val.len() as f64).sqrt()
        }
        _ => 1.0 / val.len() as f64,
    };
    for _ in 0..MAX_INLP_ROUNDS {
        let eraser = Eraser::orthogonal(latent, &removed)?;
        let erased = Erased::new(frame, &eraser, None);
        let next = latent.refitted(Frame { source: &erased, ..*frame })?;
        let probe = &next.probe()?.1;
        let predictions = frame.predict(next.frame.dataset(&val, *property), &[probe])?.remove(0);
        // With a rare class, a probe can rank rows well and still never beat the majority rate.
        let is_readable = primary_score(&predictions, *property) > chance
            || auroc(&predictions, *property).is_some_and(|(area, error)| area > 0.5 + 2.0 * error);
        // What the new probe reads of the original data is its weights less their part in the removed span.
        let weights = next.raw_weights(probe);
        let fresh = span(&(&weights - &removed.0 * &(removed.0.transposed() * &weights)), latent.rank())?;
        if !is_readable || removed.rank() >= latent.width() {
            return Ok(eraser);
        }
        removed = Subspace::spanning(&side_by_side(&removed.0, &fresh), usize::MAX)?;
    }
    Ok(Eraser {
        note: "a probe was still above chance on validation rows after 100 rounds",
        ..Eraser::orthogonal(latent, &removed)?
    })
}
