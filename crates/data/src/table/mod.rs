//! A table of labels. Its rows meet the activations by order or by id, and none is ever dropped unannounced.

mod binary;
mod cells;
mod column;
mod content;
mod delimited;
mod extracted;
mod json;
mod lent;
mod lines;
mod lone_column;
mod open;
mod python_json;
mod rows;
mod sentences;
mod sequences;
mod storage;
mod texts;
mod usage;

pub use column::Column;
pub(crate) use content::Content;
pub use lent::{LentTable, TableCopy, renamed};
pub use sentences::Heads;
pub use storage::{InMemoryColumn, Table};
pub use texts::TextTable;
pub use usage::Use;

#[cfg(test)]
pub(crate) mod tests {
    use std::path::Path;

    use super::*;
    use crate::Fault;

    pub(crate) fn table(text: &str) -> Table {
        delimited::parse(Path::new("t.csv"), text, None).unwrap()
    }

    fn cells(table: &Table, name: &str) -> Vec<String> {
        table.column(name).unwrap().cells().map(String::from).collect()
    }

    #[test]
    fn resaved_tables_read_alike() {
        for text in [
            "y,w,n\na,\"x, y\",1\nNA,null,2\n",
            "y;w;n\r\na;x, y;1\r\nNA;null;2",
            "sep=;\ny;w;n\na;x, y;1\nNA;null;2\n",
            "y\tw\tn\ra\tx, y\t1\rNA\tnull\t2\r",
            ", Y ,W,n\n0,a,\"x, y\",1\n1,NA,null,2\n",
            "Tags,,\n,,\ny,w,n\na,\"x, y\",1\n\n,,\nNA,null,2\n,,\n",
        ] {
            let mut table = table(text);
            table.align(2, Path::new("x")).unwrap();
            assert_eq!([cells(&table, "y"), cells(&table, "w")], [["a", "NA"], ["x, y", "null"]], "{text:?}");
        }
    }

    #[test]
    fn a_row_without_labels_keeps_its_place() {
        let mut table = table("a,b\n1,2\n,\n3,4\n,\n");
        table.align(3, Path::new("x")).unwrap();
        assert_eq!(cells(&table, "b"), ["2", "", "4"]);
    }

    #[test]
    fn conditions_keep_rows_with_their_places() {
        let mut table = table("lang,n,ok\nen,1.0,True\nde,1,True\nfr,1,TRUE\n en,2,true\nen,1,False\n");
        let conditions =
            [("lang", vec!["en".to_owned(), "fr".into()]), ("n", vec!["1".into()]), ("ok", vec!["true".into()])];
        table.keep_where(conditions.iter().map(|(name, values)| (*name, &values[..]))).unwrap();
        assert_eq!((table.input_rows(), cells(&table, "lang")), (&[0, 2][..], vec!["en".to_owned(), "fr".into()]));
    }

    #[test]
    fn a_ragged_row_is_refused_with_its_line() {
        for newline in ["\n", "\r\n", "\r"] {
            let text = ["a,b", "1,2", "", "\"3", "3\",4", "5,6,7", "8,9"].join(newline);
            let message = delimited::parse(Path::new("t.csv"), &text, None).unwrap_err().to_string();
            assert!(message.starts_with("line 6 has 3 fields, but the header has 2"), "{message}");
        }
    }

    #[test]
    fn an_exact_column_name_wins_and_a_repeated_one_is_refused() {
        let table = table("y,Y,z,z\n1,2,3,4\n");
        assert_eq!(cells(&table, "Y"), ["2"]);
        assert!(matches!(*table.column("z").err().unwrap().fault, Fault::RepeatedColumn { count: 2, .. }));
    }
}
