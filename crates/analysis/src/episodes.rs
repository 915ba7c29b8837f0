//! The scores of few-shot episodes, and their mean.

use serde::{Deserialize, Serialize};

use crate::{Estimate, Figures, Measurement};

/// What some episodes scored on the same test rows.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct EpisodeScores {
    /// Each episode's figures, whose intervals allow only for the test groups.
    pub each: Vec<Figures<Measurement>>,
    /// The mean of each figure that all episodes have. Its interval also allows for the draw of the episodes.
    pub mean: Figures<Measurement>,
}

impl EpisodeScores {
    /// Takes each episode's estimates, which are all of one jackknife.
    pub fn new(episodes: &[Figures<Estimate>]) -> Self {
        let measure = |episode: &Figures<Estimate>| {
            episode.iter().map(|(&key, estimate)| (key, estimate.measurement())).collect()
        };
        let mean = |key| {
            let draws: Vec<&Estimate> = episodes.iter().map(|episode| episode.get(key)).collect::<Option<_>>()?;
            Some((*key, Estimate::over_draws(&draws)))
        };
        let keys = episodes.iter().take(1).flat_map(Figures::keys);
        Self { each: episodes.iter().map(measure).collect(), mean: keys.filter_map(mean).collect() }
    }
}
