//! What a probe of trees found: by rank, by distance, by sentence length, and in a few sentences.

use analysis::Breakdown;
use results::Results;
use results::tables::{CapacityRow, LabelKind, SummaryRow, TreeExampleRow, TreeScoreRow};
use serde::Serialize;

use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::rows::{grouped, mean};
use crate::sweep::LayerSweep;

/// About the width of a letter, and the space between two words.
const LETTER: f64 = 7.0;
const GAP: f64 = 16.0;
/// A longer word is cut short.
const MOST_LETTERS: usize = 20;
/// How much higher an edge's curve is for each level of edges under it.
const LEVEL: f64 = 14.0;
/// How far the edges end above and below the words' baseline.
const ABOVE: f64 = 14.0;
const BELOW: f64 = 7.0;

#[derive(Serialize)]
pub(crate) struct Trees<'a> {
    charts: Vec<Chart>,
    /// The layer that the sentences' predicted edges are from.
    layer: Option<&'a str>,
    sentences: Vec<Sentence>,
}

/// Words in a line, with the gold edges above them and the predicted ones below.
#[derive(Serialize)]
struct Sentence {
    title: String,
    width: f64,
    height: f64,
    baseline: f64,
    words: Vec<Word>,
    edges: Vec<Edge>,
}

#[derive(Serialize)]
struct Word {
    text: String,
    x: f64,
    is_ignored: bool,
}

#[derive(Serialize)]
struct Edge {
    /// The curve, as the `d` of an SVG path.
    path: String,
    /// Whether both trees have it.
    is_shared: bool,
}

impl<'a> Trees<'a> {
    /// There are none for other kinds of probe.
    pub fn new(results: &'a Results, sweep: LayerSweep<'a>) -> Option<Self> {
        sweep.rows[0].kind.tree_measure()?;
        let bands =
            sweep.selected().into_iter().flat_map(|row| Breakdown::ALL.map(|by| by_band(results, sweep, row, by)));
        let words: Vec<&TreeExampleRow> = results.tree_examples.of_probe(&sweep.rows[0]).collect();
        Some(Self {
            charts: bands.chain([by_rank(results, sweep)]).flatten().collect(),
            layer: words.first().map(|word| word.layer.as_str()),
            sentences: words.chunk_by(|_, next| next.place > 1).map(Sentence::new).collect(),
        })
    }
}

fn by_band(results: &Results, sweep: LayerSweep, row: &SummaryRow, by: Breakdown) -> Option<Chart> {
    let (title, x_title) = match by {
        Breakdown::Distance => ("distance", "Places between a word and its head"),
        Breakdown::Length => ("sentence length", "Words of the sentence"),
    };
    let point = |band: &TreeScoreRow| {
        let values = if band.from == band.to { band.from.to_string() } else { format!("{}–{}", band.from, band.to) };
        let x = ((band.from * band.to) as f64).sqrt();
        Some(Point { x, y: band.value?, band: band.interval, label: format!("{title} {values} (n = {})", band.n) })
    };
    let points = results.tree_scores.at(row).filter(|band| band.by == by).filter_map(point);
    let name = sweep.metric.name;
    let series = vec![Series::new(&row.layer, Style::REAL, points)];
    let plot = Plot::new(format!("Test {name} by {title}"), format!("Test {name}"), sweep.metric.notation, series);
    let axis = Axis::counts(x_title, plot.points().map(|point| point.x));
    plot.draw(axis, None)
}

fn by_rank(results: &Results, sweep: LayerSweep) -> Option<Chart> {
    let focus = sweep.focus();
    let mut ranks = grouped(results.capacity.at(focus), |row| row.setting.rank);
    ranks.sort_by_key(|&(rank, _)| rank);
    ranks.get(1)?;
    let series = |name: &str, style, score: fn(&CapacityRow) -> Option<f64>| {
        let point = |(rank, rows): &(Option<usize>, Vec<&CapacityRow>)| {
            let rank = (*rank)?;
            Some(Point { x: rank as f64, y: mean(rows, score)?, band: None, label: format!("rank {rank}") })
        };
        Series::new(name, style, ranks.iter().filter_map(point))
    };
    let mut lines = vec![series("real labels", Style::REAL, |row| row.val.get())];
    if sweep.control_kind() == Some(LabelKind::Permuted) {
        lines.push(series(sweep.controls_name(), Style::CONTROL, |row| row.val_control.get()));
    }
    let y_title = format!("Validation {}", sweep.metric.name);
    let plot = Plot::new(format!("{y_title} by rank in {}", focus.layer), y_title, sweep.metric.notation, lines);
    let axis = Axis::counts("Rank", plot.points().map(|point| point.x));
    plot.draw(axis, None)
}

impl Sentence {
    fn new(rows: &[&TreeExampleRow]) -> Self {
        let mut width = 0.0;
        let mut words = Vec::new();
        for row in rows {
            let mut text: String = row.word.chars().take(MOST_LETTERS).collect();
            text.extend((text.len() < row.word.len()).then_some('…'));
            // A letter outside the alphabets that take two bytes is usually twice as wide.
            let letters: usize = text.chars().map(|letter| if letter.len_utf8() > 2 { 2 } else { 1 }).sum();
            let room = LETTER * letters as f64 + GAP;
            words.push(Word { text, x: width + room / 2.0, is_ignored: row.predicted_head.is_none() });
            width += room;
        }
        let is_scored = |word: usize| words.get(word).is_some_and(|word| !word.is_ignored);
        let edges_of = |head: fn(&TreeExampleRow) -> Option<usize>| {
            let edge = |(word, row): (usize, &&TreeExampleRow)| {
                let head = head(row)?.checked_sub(1)?;
                (is_scored(word) && is_scored(head)).then_some([word.min(head), word.max(head)])
            };
            Vec::from_iter(rows.iter().enumerate().filter_map(edge))
        };
        let gold = edges_of(|row| Some(row.head));
        let predicted = edges_of(|row| row.predicted_head);
        let [gold_rises, predicted_rises] = [&gold, &predicted].map(|edges| rises(edges));
        let highest = |rises: &[f64]| rises.iter().copied().fold(0.0, f64::max);
        let baseline = highest(&gold_rises) + ABOVE;

        let curve = |[left, right]: [usize; 2], from: f64, to: f64| {
            let [left, right] = [words[left].x + 2.0, words[right].x - 2.0];
            format!("M{left} {from}C{left} {to} {right} {to} {right} {from}")
        };
        let above = gold.iter().zip(&gold_rises).map(|(&edge, rise)| Edge {
            path: curve(edge, baseline - ABOVE, baseline - ABOVE - rise),
            is_shared: predicted.contains(&edge),
        });
        let below = predicted.iter().zip(&predicted_rises).map(|(&edge, rise)| Edge {
            path: curve(edge, baseline + BELOW, baseline + BELOW + rise),
            is_shared: gold.contains(&edge),
        });
        let edges = above.chain(below).collect();
        let found = gold.iter().filter(|edge| predicted.contains(edge)).count();
        let title = format!("From row {}: {found} of {} edges", rows[0].row, gold.len());
        Self { title, width, height: baseline + BELOW + highest(&predicted_rises), baseline, words, edges }
    }
}

/// How far each edge's curve reaches, so that it clears those within it.
fn rises(edges: &[[usize; 2]]) -> Vec<f64> {
    let mut order = Vec::from_iter(0..edges.len());
    order.sort_by_key(|&edge| edges[edge][1] - edges[edge][0]);
    let mut rises = vec![0.0; edges.len()];
    for edge in order {
        let within =
            edges.iter().zip(&rises).filter(|([left, right], _)| *left >= edges[edge][0] && *right <= edges[edge][1]);
        rises[edge] = LEVEL + within.map(|(_, &rise)| rise).fold(0.0, f64::max);
    }
    rises
}
