//! How some activations were made, and the one comparison of that with how a probe's own were.

use std::collections::{BTreeMap, BTreeSet};

use data::{Extraction, Pool, Reading, is_extracted, listed};

/// The pooling of rows that are single tokens.
const UNPOOLED: &str = "none";

/// All that is known of how some rows came from a model.
#[derive(Clone, Copy)]
pub(crate) struct Making<'a> {
    pub extraction: Option<&'a Extraction>,
    pub reading: &'a Reading,
}

impl<'a> Making<'a> {
    /// A key of the record, if `extract` wrote that.
    pub fn recorded(self, key: &str) -> Option<&'a str> {
        self.extraction.filter(|extraction| is_extracted(extraction))?.get(key).map(String::as_str)
    }

    pub fn is_extracted(self) -> bool {
        self.extraction.is_some_and(is_extracted)
    }

    /// The name in `rows.jsonl` of a column that `extract` adds. The input's own columns come first to a name.
    pub fn added_column(self, name: &str) -> Option<String> {
        match self.recorded("columns") {
            Some(columns) => serde_json::from_str::<BTreeMap<String, String>>(columns).ok()?.remove(name),
            None => self.is_extracted().then(|| name.into()),
        }
    }

    /// The names in a key that holds a list.
    pub fn recorded_list(self, key: &str) -> Option<BTreeSet<String>> {
        serde_json::from_str(self.recorded(key)?).ok()
    }

    /// The pooling that `extract` gave a layer, and the model's own name for it, as in `mean/layer_3`.
    pub fn split<'b>(self, layer: &'b str) -> (Option<&'b str>, &'b str)
    where
        'a: 'b,
    {
        match (self.recorded("pool"), layer.split_once('/')) {
            (Some(pools), Some((pool, name))) if pools.contains(',') => (Some(pool), name),
            (pool, _) => (pool.filter(|pool| !pool.contains(',')), layer),
        }
    }

    /// The layers that `layer` is joined from, or else itself.
    pub fn parts(self, layer: &str) -> Vec<String> {
        self.reading.join.get(layer).cloned().unwrap_or_else(|| vec![layer.into()])
    }

    /// Whether each row is known to be one token, and an example of its own.
    pub fn has_single_tokens(self) -> bool {
        self.pooling("").as_deref() == Some(UNPOOLED)
    }

    /// How the stored rows of `layer` were pooled, before a study made any sequences of them.
    fn stored_pooling(self, layer: &str) -> Option<String> {
        let is_unpooled = self.recorded("unit") == Some("token") || self.reading.pool == Some(Pool::None);
        if is_unpooled { Some(UNPOOLED.into()) } else { self.split(layer).0.map(String::from) }
    }

    /// The last pooling that made the rows of `layer`, if it is known.
    fn pooling(self, layer: &str) -> Option<String> {
        match self.reading.has_sequences() {
            true => Some(self.reading.pool.unwrap_or(Pool::Mean).name().into()),
            false => self.stored_pooling(layer),
        }
    }

    /// The pool that makes such a row of `layer` from a sequence so far. Nothing may be known, or no pool may do.
    ///
    /// A row of a single token or word stands for itself, so there it is the last.
    pub fn running_pool(self, layer: &str) -> RunningPooling {
        if !self.reading.has_sequences() && self.recorded("unit") == Some("word") {
            return RunningPooling::By(Pool::Last);
        }
        let poolings: BTreeSet<String> = self.parts(layer).iter().filter_map(|part| self.pooling(part)).collect();
        let pool = |name: &str| Pool::ALL.into_iter().find(|pool| pool.name() == name);
        match Vec::from_iter(poolings.iter().map(|name| pool(name)))[..] {
            [] => RunningPooling::Unknown,
            [Some(Pool::None)] => RunningPooling::By(Pool::Last),
            [Some(pool)] => RunningPooling::By(pool),
            _ => RunningPooling::Impossible(listed(&Vec::from_iter(poolings))),
        }
    }

    /// Holds the `given` rows of a layer against these, which a probe was fitted on.
    ///
    /// A difference that makes its scores meaningless is the error. Other weights may be meant, so they get a warning.
    pub fn compare(self, given: Making, layer: &str, reads_tokens: bool) -> Result<Vec<String>, String> {
        for part in self.parts(layer) {
            let difference = self.other_content(given, &part).or_else(|| self.other_encoder(given, &part));
            let difference = difference.or_else(|| self.other_pooling(given, &part, reads_tokens));
            if let Some([fitted, given]) = difference.or_else(|| self.other_ending(given, &part)) {
                return Err(format!("the probe was fitted on {fitted}, and is given {given}"));
            }
        }
        let weights = [self, given].map(Making::weights);
        let caution = |[fitted, given]: [String; 2]| {
            format!("the probe was fitted on {fitted}, and is given the activations of {given}")
        };
        let other = weights[0].zip(weights[1]).and_then(|(fitted, given)| fitted.difference(given));
        Ok(Vec::from_iter(other.map(caution)))
    }

    /// Describes both, if they differ in their site or roles, or only one has an encoder.
    fn other_content(self, given: Making, layer: &str) -> Option<[String; 2]> {
        let content = |making: Making| {
            let is_encoded = making.recorded_list("encoded").is_some_and(|all| all.contains(making.split(layer).1));
            [
                format!("the site {:?}", making.recorded("site").unwrap_or("residual")),
                format!("{} in {layer:?}", if is_encoded { "an encoder's features" } else { "the model's own states" }),
                making.recorded_list("roles").map_or("the tokens of all roles".into(), |roles| {
                    format!("the tokens of the roles {}", listed(&Vec::from_iter(roles)))
                }),
            ]
        };
        let pairs = content(self).into_iter().zip(content(given)).map(<[String; 2]>::from);
        pairs.filter(|_| self.is_extracted() && given.is_extracted()).find(|[fitted, given]| fitted != given)
    }

    /// Describes both, if each has the digest of an encoder and those differ.
    fn other_encoder(self, given: Making, layer: &str) -> Option<[String; 2]> {
        let describe = |making: Making| {
            let digests: BTreeMap<String, String> = serde_json::from_str(making.recorded("encoders")?).ok()?;
            Some(format!("the features of encoder {} in {layer:?}", digests.get(making.split(layer).1)?))
        };
        Some([describe(self)?, describe(given)?]).filter(|[fitted, given]| fitted != given)
    }

    /// Describes both, if they differ in a pooling that the probe depends on.
    fn other_pooling(self, given: Making, layer: &str, reads_tokens: bool) -> Option<[String; 2]> {
        let are_sequences = self.reading.has_sequences() && given.reading.has_sequences();
        let stored = self.stored_pooling(layer).zip(given.stored_pooling(layer)).filter(|_| are_sequences);
        let last = self.pooling(layer).zip(given.pooling(layer)).filter(|_| !reads_tokens);
        // A probe of any single token suits a row that is one token of its text.
        let suits = |fitted: &str, given: &str| {
            fitted == given
                || (fitted == UNPOOLED && (["first", "last"].contains(&given) || given.starts_with("token_")))
        };
        let (fitted, given) = stored.into_iter().chain(last).find(|(fitted, given)| !suits(fitted, given))?;
        Some([described(&fitted), described(&given)])
    }

    /// Describes both, if each row is a text's last token, and only one's end in the prompt for a further reply.
    fn other_ending(self, given: Making, layer: &str) -> Option<[String; 2]> {
        let describe = |making: Making| {
            let is_narrowed = making.recorded("roles").is_some() || making.recorded("span").is_some();
            let is_last = making.recorded("unit") == Some("text") && making.split(layer).0 == Some("last");
            let with = if making.recorded("add_generation_prompt").is_some() { "with" } else { "without" };
            (is_last && !is_narrowed).then(|| format!("the last tokens of texts {with} `add_generation_prompt`"))
        };
        Some([describe(self)?, describe(given)?]).filter(|[fitted, given]| fitted != given)
    }

    fn weights(self) -> Option<Weights<'a>> {
        let model = self.extraction?.get("model")?;
        Some(Weights {
            model,
            digest: self.recorded("weights"),
            revision: self.recorded("revision"),
            untrained_seed: self.recorded("seed"),
        })
    }
}

fn described(pool: &str) -> String {
    if pool == UNPOOLED { "single tokens".into() } else { format!("rows of pool {pool:?}") }
}

/// What [`Making::running_pool`] finds.
pub(crate) enum RunningPooling {
    By(Pool),
    Unknown,
    /// The rows have these poolings, which no stream has.
    Impossible(String),
}

/// Whose activations they are.
#[derive(Clone, Copy)]
struct Weights<'a> {
    model: &'a str,
    digest: Option<&'a str>,
    revision: Option<&'a str>,
    untrained_seed: Option<&'a str>,
}

impl Weights<'_> {
    /// Describes both, if they differ. A digest settles it, since one model has many names and one folder many models.
    fn difference(self, other: Self) -> Option<[String; 2]> {
        let differ =
            |first: Option<&str>, second: Option<&str>| first.zip(second).map(|(first, second)| first != second);
        let is_renamed = self.model.rsplit('/').next() != other.model.rsplit('/').next();
        let is_revised = differ(self.revision, other.revision) == Some(true);
        let is_other_model = differ(self.digest, other.digest).unwrap_or(is_renamed || is_revised);
        let describe = |weights: Self| {
            let version = if is_revised { weights.revision } else { weights.digest.filter(|_| !is_renamed) };
            let version = version.filter(|_| is_other_model).map(|version| format!(" ({version})"));
            let seed = weights.untrained_seed.map(|seed| format!(" with untrained weights of seed {seed}"));
            format!("the model {:?}{}{}", weights.model, version.unwrap_or_default(), seed.unwrap_or_default())
        };
        (is_other_model || self.untrained_seed != other.untrained_seed).then(|| [self, other].map(describe))
    }
}
