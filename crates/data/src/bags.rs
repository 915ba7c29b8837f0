//! Rows as counts of words or of categories. Each row holds only the terms that it has.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::{Categories, Column};

/// Each row's terms, with repeats.
#[derive(Debug)]
pub struct Bags(Vec<Vec<usize>>);

/// Scaled counts of the terms that the training rows have.
pub struct Counts {
    /// Each row's `(term, count / scale)`.
    pub entries: Vec<Vec<(u32, f32)>>,
    /// Each term's mean of that over the training rows. There is at least one.
    pub centre: Vec<f32>,
    /// The sum of their variances.
    pub total_variance: f64,
}

impl Bags {
    /// A word is a run of letters and digits, in lower case, or any other visible character by itself.
    pub fn of_words(column: Column) -> Self {
        let mut codes = HashMap::<String, usize>::new();
        let bag = |cell: &str| {
            let text: Vec<char> = cell.to_lowercase().nfc().collect();
            let words = text.chunk_by(|a, b| is_in_word(*a) && is_in_word(*b)).filter(|word| !word[0].is_whitespace());
            let code = |word: &[char]| {
                let next = codes.len();
                *codes.entry(word.iter().collect()).or_insert(next)
            };
            words.map(code).collect()
        };
        Self(column.cells().map(bag).collect())
    }

    /// A term for each value of each of at least one column.
    pub fn of_categories(columns: &[Column]) -> Self {
        let (mut bags, mut first) = (vec![Vec::new(); columns[0].table.row_count()], 0);
        for categories in columns.iter().copied().map(Categories::types) {
            bags.iter_mut().zip(&categories.codes).for_each(|(bag, code)| bag.push(first + code));
            first += categories.count;
        }
        Self(bags)
    }

    /// Counts the terms of the `train` rows in every row. Others play no part, and a constant term is left at 0.
    pub fn count(&self, train: &[usize], standardize: bool) -> Counts {
        let mut places = HashMap::<usize, u32>::new();
        for &term in train.iter().flat_map(|&row| &self.0[row]) {
            let next = places.len() as u32;
            places.entry(term).or_insert(next);
        }
        let counted = |bag: &Vec<usize>| {
            let mut known: Vec<u32> = bag.iter().filter_map(|term| places.get(term).copied()).collect();
            known.sort_unstable();
            known.chunk_by(u32::eq).map(|run| (run[0], run.len() as f32)).collect::<Vec<_>>()
        };
        let mut entries: Vec<_> = self.0.iter().map(counted).collect();

        let mut sums = vec![[0.0f64; 2]; places.len().max(1)];
        for &(term, count) in train.iter().flat_map(|&row| &entries[row]) {
            let [sum, square] = &mut sums[term as usize];
            (*sum, *square) = (*sum + f64::from(count), *square + f64::from(count * count));
        }
        let moments = sums
            .iter()
            .map(|sums| sums.map(|sum| sum / train.len() as f64))
            .map(|[mean, square]| (mean, square - mean * mean));
        let factor = |variance: f64| {
            if variance <= 0.0 {
                0.0
            } else if standardize {
                variance.sqrt().recip()
            } else {
                1.0
            }
        };
        let factors: Vec<f64> = moments.clone().map(|(_, variance)| factor(variance)).collect();
        entries.iter_mut().flatten().for_each(|(term, count)| *count *= factors[*term as usize] as f32);
        Counts {
            entries,
            centre: moments.clone().zip(&factors).map(|((mean, _), factor)| (mean * factor) as f32).collect(),
            total_variance: moments.zip(&factors).map(|((_, variance), factor)| variance * factor * factor).sum(),
        }
    }

    /// About what it and its [`Counts`] take, with the copies that a fit makes of those.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|bag| 160 + 48 * bag.len()).sum()
    }

    /// One more than the highest term: no fewer than any training rows have.
    pub fn terms(&self) -> usize {
        self.0.iter().flatten().max().map_or(1, |last| last + 1)
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || unicode_normalization::char::is_combining_mark(letter)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::tests::table;

    #[test]
    fn the_vocabulary_and_the_scale_come_from_the_training_rows() {
        let table = table("text,n\nThe dog's  DOG,1\nthe cat,2\na new dog!,3\n");
        let counts = Bags::of_words(table.column("text").unwrap()).count(&[0, 1], true);
        // the, dog, ', s, cat: "the" is constant, and "dog" has deviation 1.
        assert_eq!(
            counts.entries,
            [vec![(0, 0.0), (1, 2.0), (2, 2.0), (3, 2.0)], vec![(0, 0.0), (4, 2.0)], vec![(1, 1.0)]]
        );
        assert_eq!((counts.centre, counts.total_variance), (vec![0.0, 1.0, 1.0, 1.0, 1.0], 4.0));
    }

    #[test]
    fn one_value_in_two_columns_is_two_terms() {
        let table = table("a,b\nx,x\ny,x\n");
        assert_eq!(Bags::of_categories(&table.columns().collect::<Vec<_>>()).0, [[0, 2], [1, 2]]);
    }
}
