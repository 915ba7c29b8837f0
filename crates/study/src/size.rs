//! Numbers of bytes, as people write them.

use std::fmt;
use std::str::FromStr;

const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

/// Shown rounded up, so that a size that is said to be enough is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let tenths = (10 * self.0 as u128).div_ceil(1 << (10 * power));
        write!(out, "{}{}", tenths as f64 / 10.0, UNITS[power as usize])
    }
}

impl FromStr for Size {
    type Err = &'static str;

    /// `G` is `GiB`, as it is to Slurm, and `GB` is a thousand `MB`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = unit.trim().to_lowercase();
        let scale = match unit.split_at_checked(1).map(|(prefix, rest)| ("bkmgt".find(prefix), rest)) {
            Some((Some(power @ 1..), "b")) => Some(1000f64.powi(power as i32)),
            Some((Some(power), "" | "ib")) => Some(1024f64.powi(power as i32)),
            _ => None,
        };
        let bytes = number.trim().parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
        bytes
            .filter(|bytes| (1.0..1e18).contains(bytes))
            .map(|bytes| Self(bytes.ceil() as usize))
            .ok_or("give a size with its unit, such as 512MiB or 8GiB")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_need_a_unit_and_read_back_no_smaller() {
        assert_eq!(["64MiB", "1.5 g", "2kB"].map(|text| text.parse::<Size>().unwrap().0), [64 << 20, 3 << 29, 2000]);
        assert!(["8", "GiB", "-1GiB", "0MiB", "8 gigs", "nanB", "1é"].iter().all(|text| text.parse::<Size>().is_err()));
        assert_eq!([5, 1 << 30, (1 << 20) + 1].map(|bytes| Size(bytes).to_string()), ["5B", "1GiB", "1.1MiB"]);
    }
}
