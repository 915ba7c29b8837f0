//! Recognising the columns that `burnprobe extract` adds to the rows of its input.
//!
//! Their names and cells alone tell them, so that a table of any release is known, also once it was saved again.

use std::collections::HashMap;

use super::{Column, Table, Use};

/// An added column gets this before its name for as long as the input has a column of that name.
const PREFIX: &str = "extracted_";
const OF_EVERY_ROW: [&str; 6] = ["length", "position", "token", "truncated", "all_unknown", "has_token"];
/// The further columns of words and of tokens. The first of each numbers the texts.
const OF_WORDS: &[&str] = &["sentence", "word", "subwords"];
const OF_TOKENS: &[&str] = &["sequence", "role", "marked", "marked_span", "start", "end", "message"];

impl Table {
    /// Whether it has the columns that every extraction's rows have.
    pub fn is_extracted(&self) -> bool {
        ["has_token", "truncated"]
            .iter()
            .all(|name| self.added(name).map(|flags| flags.noting(Use::Compared)).is_some())
    }

    /// The column that numbers the texts, if these rows of an extraction are words or tokens.
    pub fn text_numbers(&self) -> Option<Column<'_>> {
        self.unit_columns().and_then(|names| self.added(names[0]))
    }

    /// The names of the columns that an extraction added.
    pub fn added_columns(&self) -> Vec<&str> {
        if !self.is_extracted() {
            return Vec::new();
        }
        let names = OF_EVERY_ROW.iter().chain(self.unit_columns().unwrap_or_default());
        names.filter_map(|name| self.added(name)).map(Column::name).collect()
    }

    /// The column that would be the extraction's `name`.
    fn added(&self, name: &str) -> Option<Column<'_>> {
        let named = self.columns().filter(|column| column.name().trim_start_matches(PREFIX) == name);
        named.max_by_key(|column| column.name().len())
    }

    /// The further columns that go with what a row is, unless that is a whole text.
    fn unit_columns(&self) -> Option<&'static [&'static str]> {
        let find = |in_runs: bool| {
            let counted =
                [OF_WORDS, OF_TOKENS].map(|names| Some((self.count_texts(self.added(names[0])?, in_runs)?, names)));
            counted.into_iter().flatten().max_by_key(|&(count, _)| count).map(|(_, names)| names)
        };
        find(false).or_else(|| find(true))
    }

    /// How many texts `column` numbers, if it does. The rows of a text have one length, and differ in their position.
    ///
    /// The rows of several extractions, laid end to end, repeat their numbers. Their texts lie `in_runs` of one number.
    fn count_texts(&self, column: Column, in_runs: bool) -> Option<usize> {
        let lengths = self.added("length")?.noting(Use::Compared);
        let positions = self.added("position")?.noting(Use::Compared);
        let mut first_rows = HashMap::new();
        let mut has_positions = false;
        let mut run = 0_usize;
        let mut previous = "";
        for row in self.tokens.as_ref().map_or(&self.rows, |tokens| &tokens.rows) {
            let number = column.cell(row);
            run += usize::from(in_runs && number != previous);
            previous = number;
            let first = *first_rows.entry((run, number)).or_insert(row);
            if lengths.cell(row) != lengths.cell(first) {
                return None;
            }
            has_positions |= positions.cell(row) != positions.cell(first);
        }
        has_positions.then_some(first_rows.len())
    }
}

#[cfg(test)]
mod tests {
    use crate::table::tests::table;

    #[test]
    fn the_inputs_own_columns_are_not_taken_for_added_ones() {
        let of_words = table(
            "sentence,role,extracted_sentence,length,position,truncated,has_token\n\
             a,x,0,2,0,0,1\na,y,0,2,1,0,1\na,x,1,1,0,0,1\n",
        );
        assert_eq!(of_words.text_numbers().unwrap().name(), "extracted_sentence");
        assert_eq!(of_words.added_columns(), ["length", "position", "truncated", "has_token", "extracted_sentence"]);

        let of_texts = table("sequence,length,position,truncated,has_token\n1,4,3,0,1\n1,6,5,0,1\n2,4,3,0,1\n");
        assert!(of_texts.text_numbers().is_none() && !of_texts.added_columns().contains(&"sequence"));
        assert!(table("length,y\n1,a\n").added_columns().is_empty());
    }
}
