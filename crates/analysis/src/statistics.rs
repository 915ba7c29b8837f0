//! Summaries over control seeds, and Student's t.

/// With fewer permutations, no result could reach p = 0.05.
pub const MIN_PERMUTATIONS: usize = 19;

/// `None` for no values.
pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The sample standard deviation; `None` for fewer than two values.
pub fn standard_deviation(values: &[f64]) -> Option<f64> {
    let mean = mean(values).filter(|_| values.len() > 1)?;
    Some((values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt())
}

/// (1 + permutations with a loss as low) / (1 + permutations), from [`MIN_PERMUTATIONS`] up.
pub fn p_value(loss: f64, permuted_losses: &[f64]) -> Option<f64> {
    // Losses that differ only by the rounding of 32-bit logits are ties, and ties count against the real labels.
    let as_low = permuted_losses.iter().filter(|&&permuted| permuted <= loss * (1.0 + 1e-6)).count();
    (permuted_losses.len() >= MIN_PERMUTATIONS).then(|| (1 + as_low) as f64 / (1 + permuted_losses.len()) as f64)
}

/// The 97.5th percentile of Student's t, to 0.5%, for degrees of freedom that need not be whole. Fewer than 1 count as 1.
pub(crate) fn t_quantile(freedom: f64) -> f64 {
    // The series in 1 / freedom of Abramowitz and Stegun, 26.7.5. The last term makes it exact at 1.
    const TERMS: [f64; 7] = [1.959_964, 2.372_271, 2.822_499, 2.555_850, 1.589_534, 0.732_898, 0.673_189];
    TERMS.iter().rev().fold(0.0, |sum, term| sum / freedom.max(1.0) + term)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn t_matches_its_tables() {
        for (freedom, expected) in [(1.0, 12.706), (1.5, 6.017), (2.0, 4.303), (5.0, 2.571), (30.0, 2.042)] {
            assert!((t_quantile(freedom) / expected - 1.0).abs() < 0.005, "{freedom}");
        }
    }

    #[test]
    fn spread_needs_two_values() {
        assert_eq!(standard_deviation(&[1.0, 3.0, 5.0]), Some(2.0));
        assert_eq!(standard_deviation(&[1.0]), None);
    }

    #[test]
    fn p_counts_ties_and_needs_enough_permutations() {
        let losses: Vec<f64> = (1..=19).map(f64::from).collect();
        assert_eq!(p_value(0.5, &losses), Some(0.05));
        assert_eq!(p_value(3.0 - 1e-9, &losses), Some(0.2));
        assert_eq!(p_value(0.5, &losses[1..]), None);
    }
}
