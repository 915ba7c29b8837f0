//! The one check of a probe's keys, whether they come from a study, from Rust or from Python.

use super::rules::{self, InvalidKey, MAX_DEPTH, each_in, require};
use super::{List, ProbeSpec, Search, listed};

impl ProbeSpec {
    /// Fills in the kind's defaults and checks every key.
    pub fn complete(&mut self) -> Result<(), InvalidKey> {
        if self.name.is_empty() {
            self.name = self.kind.name().into();
        }
        if let Some(List::Many(l2)) = &mut self.l2 {
            l2.sort_by(|a, b| b.total_cmp(a));
        }
        let cause = "and l2 are two ways to give one penalty, l2 = 1 / (C * the rows of a fit); keep one of them";
        require(self.c.is_none() || self.l2.is_none(), "C", cause)?;
        let lists_penalties = self.l2.is_some() || self.c.is_some();
        self.fill_defaults()?;
        self.settle_search(lists_penalties)?;
        self.settle_c()?;
        self.check_per_output()?;
        self.check()
    }

    fn check_per_output(&self) -> Result<(), InvalidKey> {
        let rules = [
            (self.kind == crate::Kind::Linear && self.l1.is_none(), "applies to a linear probe without l1"),
            (self.c.is_none(), "chooses among the penalties of l2; list those in place of C"),
            (self.seeds == Some(1), "draws nothing at random, so it takes no further seeds"),
        ];
        rules.into_iter().try_for_each(|(holds, cause)| require(holds || !self.l2_per_output, "l2_per_output", cause))
    }

    /// A user's list of penalties is fitted whole unless they say otherwise, and the default one is open.
    fn settle_search(&mut self, lists_penalties: bool) -> Result<(), InvalidKey> {
        let has_default_path = !lists_penalties && listed(&self.l2).count() > 1;
        let search = match self.search {
            None | Some(Search::Early) if has_default_path => Search::Open,
            search => search.unwrap_or(Search::All),
        };
        self.search = Some(search);
        require(search == Search::All || self.l2.is_some(), "search", self.misplaced("search"))?;
        require(search == Search::All || self.l1.is_none(), "search", "must be \"all\" with l1")
    }

    /// Puts any `C` in the place of the kind's default penalties, the strongest first.
    fn settle_c(&mut self) -> Result<(), InvalidKey> {
        match &mut self.c {
            None => return Ok(()),
            Some(List::Many(inverses)) => inverses.sort_by(f64::total_cmp),
            Some(List::One(_)) => {}
        }
        require(self.l2.take().is_some(), "C", self.misplaced("C"))?;
        require(self.search != Some(Search::Open), "search", "must be \"all\" or \"early\" with C")
    }

    /// Gives each key its default, and refuses one that has none because the kind has no use for it.
    fn fill_defaults(&mut self) -> Result<(), InvalidKey> {
        let defaults = (self.kind.definition().defaults)(self);
        macro_rules! fill {
            ($($key:ident)+) => {$(
                require(self.$key.is_none() || defaults.$key.is_some(), stringify!($key), self.misplaced(stringify!($key)))?;
                self.$key = self.$key.take().or(defaults.$key);
            )+};
        }
        fill!(l1 k temperature ranking resamples l2 rank hidden heads aggregate window features);
        fill!(dropout learning_rate weight_decay tolerance max_iterations);
        self.seeds.get_or_insert(1);
        Ok(())
    }

    /// What to say of a key that its kind does not take.
    fn misplaced(&self, key: &str) -> String {
        match key {
            "l1" => "applies to a linear probe".into(),
            "resamples" => "applies to a sparse probe, or one with l1".into(),
            "window" => "applies to attention, and to token-linear with aggregate = \"rolling\"".into(),
            _ => format!("does not apply to a {} probe", self.kind.name()),
        }
    }

    fn check(&self) -> Result<(), InvalidKey> {
        for (key, list) in [("rank", &self.rank), ("features", &self.features), ("k", &self.k)] {
            list.iter().try_for_each(|list| each_in(key, list, rules::UNITS))?;
        }
        for (key, list, range) in [
            ("l2", &self.l2, rules::PENALTY),
            ("C", &self.c, rules::INVERSE_PENALTY),
            ("l1", &self.l1, rules::L1_PENALTY),
            ("dropout", &self.dropout, rules::DROPOUT),
            ("learning_rate", &self.learning_rate, rules::LEARNING_RATE),
            ("weight_decay", &self.weight_decay, rules::PENALTY),
        ] {
            list.iter().try_for_each(|list| each_in(key, list, range.clone()))?;
        }
        if let Some(all) = &self.temperature {
            each_in("temperature", &Vec::from_iter(all.iter().map(|each| each.0)), rules::TEMPERATURE)?;
            require(self.seeds == Some(1), "seeds", "must be 1, since a knn probe has nothing random")?;
        }
        self.heads.iter().try_for_each(|heads| each_in("heads", heads, rules::HEADS))?;
        self.window.iter().try_for_each(|windows| each_in("window", windows, rules::WINDOW))?;
        if let Some(all) = &self.aggregate {
            let is_clear = !all.is_empty() && (1..all.len()).all(|place| !all[..place].contains(&all[place]));
            require(is_clear, "aggregate", "must list at least one aggregate, and none twice")?;
        }
        self.hidden.iter().try_for_each(|networks| self.check_networks(networks))?;
        each_in("resamples", &[self.resamples.unwrap_or(0)], rules::RESAMPLES)?;
        each_in("seeds", &[self.seeds.unwrap_or(1)], rules::FITS)?;
        each_in("max_iterations", &[self.max_iterations.unwrap_or(1)], rules::ITERATIONS)?;
        let tolerance = self.tolerance.unwrap_or(0.5);
        require(
            tolerance > 0.0 && tolerance < 1.0,
            "tolerance",
            format!("must be above 0 and below 1, but is {tolerance}"),
        )?;

        let numbers = [&self.l2, &self.c, &self.l1, &self.dropout, &self.learning_rate, &self.weight_decay];
        let counts = numbers
            .into_iter()
            .map(|key| listed(key).count())
            .chain([self.ranking.map_or(1, |_| listed(&self.k).count())]);
        let counts = counts.chain([self.architectures().len()]).chain(self.seeds);
        let fits = counts.fold(1, |fits: usize, count| fits.saturating_mul(count.max(1)));
        let most = *rules::FITS.end();
        require(fits <= most, "the grid", format!("may have {most} settings and seeds, but has {fits}"))
    }

    fn check_networks(&self, networks: &[List<usize>]) -> Result<(), InvalidKey> {
        // A probe of tokens may score them with no hidden layer.
        let least = usize::from(!self.kind.reads_tokens());
        let cause =
            "must list the widths of each network: [[64], [128]] is two networks, and [[64, 128]] one of two layers";
        let is_clear = networks.len() == 1 || networks.iter().all(|widths| matches!(widths, List::Many(_)));
        require(is_clear && !networks.is_empty(), "hidden", cause)?;
        for (place, widths) in networks.iter().enumerate() {
            let depth = widths.len();
            let cause = format!("a network must have from {least} to {MAX_DEPTH} hidden layers, but one has {depth}");
            require((least..=MAX_DEPTH).contains(&depth), "hidden", cause)?;
            widths.chunks(1).try_for_each(|width| each_in("hidden", width, rules::UNITS))?;
            require(!networks[..place].contains(widths), "hidden", format!("lists {:?} twice", &**widths))?;
        }
        Ok(())
    }
}
