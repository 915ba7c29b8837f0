//! Numbers as readers see them.

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub(crate) fn points(share: f64) -> String {
    format!("{:+.1}", 100.0 * share).replace('-', "−")
}

/// Three decimals, rounded up so that a result never looks stronger than it is.
pub fn p_value(p: f64) -> String {
    format!("{:.3}", (p * 1e3 - 1e-9).ceil() / 1e3)
}

#[cfg(test)]
mod tests {
    #[test]
    fn p_values_round_up() {
        assert_eq!([0.05, 0.0501, 0.0001, 1.0].map(super::p_value), ["0.050", "0.051", "0.001", "1.000"]);
    }
}
