use super::*;

const OFFSETS: [usize; 5] = [0, 1, 4, 44, 49];
const TOKENS: usize = 49;

fn scans() -> Vec<Scan> {
    let spans = [Span::Whole, Span::Window(1), Span::Window(5), Span::Window(60)];
    let attention = spans.map(|span| Scan { heads: 2, outputs: 3, has_queries: true, span });
    [&attention[..], &[Scan { heads: 2, outputs: 3, has_queries: false, span: Span::Window(1) }]].concat()
}

/// `[units, tokens]`
fn scores(scan: Scan) -> Vec<f32> {
    (0..scan.units() * TOKENS).map(|at| 3.0 * ((at * at) as f32).sin()).collect()
}

/// `[values, sequences]` in `f64`, from the definition.
fn by_definition(scan: Scan, scores: &[f64], offsets: &[usize]) -> Vec<f64> {
    let pool = |value: usize, pair: &[usize]| {
        let value_scores = &scores[(scan.queries() + value) * TOKENS..];
        let weight =
            |token: usize| if scan.has_queries { scores[value / scan.outputs * TOKENS + token].exp() } else { 1.0 };
        let tokens = Vec::from_iter(pair[0]..pair[1]);
        let mean = |stretch: &[usize]| {
            stretch.iter().map(|&at| weight(at) * value_scores[at]).sum::<f64>()
                / stretch.iter().map(|&at| weight(at)).sum::<f64>()
        };
        let halved =
            |last: usize| value_scores[pair[0]..=last].iter().copied().reduce(|before, next| (before + next) / 2.0);
        match scan.span {
            Span::Halving => tokens.iter().filter_map(|&last| halved(last)).fold(f64::MIN, f64::max),
            _ => tokens.windows(scan.window().min(tokens.len())).map(mean).fold(f64::MIN, f64::max),
        }
    };
    (0..scan.values()).flat_map(|value| offsets.windows(2).map(move |pair| pool(value, pair))).collect()
}

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f64], scan: Scan) {
    assert_eq!(found.len(), expected.len());
    let is_close = |(&found, expected): (&f32, &f64)| (f64::from(found) - expected).abs() < 1e-5;
    assert!(found.iter().zip(expected).all(is_close), "{scan:?}: {found:?} is not {expected:?}");
}

#[test]
fn the_passes_give_the_definition_and_its_finite_differences() {
    for scan in scans() {
        let scores = scores(scan);
        let pooled = passes::forward(scan, &scores, &OFFSETS);
        assert_close(&pooled.values, &by_definition(scan, &widened(&scores), &OFFSETS), scan);

        let residuals: Vec<f32> = (0..scan.outputs * 4).map(|at| (at as f32).cos()).collect();
        let mut gradient = vec![0.0; scores.len()];
        pooled.backward(scan, &scores, &OFFSETS, &residuals, &mut gradient);
        let moved = |at: usize, step: f64| {
            let mut scores = widened(&scores);
            scores[at] += step;
            let pooled = by_definition(scan, &scores, &OFFSETS);
            pooled
                .iter()
                .zip(residuals.iter().cycle())
                .map(|(value, &residual)| value * f64::from(residual))
                .sum::<f64>()
        };
        let differences: Vec<f64> = (0..scores.len()).map(|at| (moved(at, 1e-7) - moved(at, -1e-7)) / 2e-7).collect();
        assert_close(&gradient, &differences, scan);
    }
}

#[test]
fn every_prefix_scores_as_a_whole_sequence_and_its_parts_add_up() {
    let plain = [Span::Whole, Span::Window(4), Span::Halving];
    let plain = plain.map(|span| Scan { heads: 1, outputs: 2, has_queries: false, span });
    for scan in scans().into_iter().chain(plain) {
        let (scores, mut prefix, mut taken) = (scores(scan), Prefix::new(scan), Vec::new());
        for token in 0..TOKENS {
            taken.extend(scores[token..].iter().step_by(TOKENS));
            prefix.extend(&taken[token * scan.units()..]);
            let expected = by_definition(scan, &widened(&scores), &[0, token + 1]);
            assert_close(prefix.pooled(), &expected, scan);
            let parts = prefix.parts(&taken);
            let totals =
                Vec::from_iter((0..scan.values()).map(|value| parts[value..].iter().step_by(scan.values()).sum()));
            assert_close(&totals, &expected, scan);
        }
    }
}

#[test]
fn huge_queries_do_not_overflow() {
    let scan = Scan { heads: 1, outputs: 1, has_queries: true, span: Span::Whole };
    assert_eq!(passes::forward(scan, &[-1e4, 1e4, 0.0, 5.0, 7.0, 9.0], &[0, 3]).values, [7.0]);
    let mut prefix = Prefix::new(scan);
    prefix.extend(&[-1e4, 5.0, 1e4, 7.0, 0.0, 9.0]);
    assert_eq!(prefix.pooled(), [7.0]);
}
