//! Label tables in every format.

use std::path::Path;

use burnprobe_data::Table;
use proptest::prelude::*;

use crate::files::*;

fn read(name: &str, bytes: impl AsRef<[u8]>, rows: usize) -> Result<Table, burnprobe_data::InputError> {
    let scratch = Scratch::new();
    let mut table = Table::open(&scratch.write(name, bytes), Some("y"))?;
    table.align(rows, Path::new("x")).map(|()| table)
}

#[test]
fn typed_files_give_the_cells_of_their_csv() {
    let table = Table::open(&fixture("table.parquet"), None).unwrap();
    let found = ["y", "kind", "n", "v"].map(|column| cells(&table, column).join("|"));
    assert_eq!(found, ["NA||danh từ", "NA||danh từ", "1|2|3", "0.1||2"]);
    assert!(table.notices[0].ends_with("nested columns were left out: \"tokens\""));
    assert_eq!(cells(&Table::open(&fixture("words.npy"), Some("y")).unwrap(), "y"), ["NA", "danh từ", "\""]);
    assert_refused(Table::open(&fixture("objects.npy"), None), &["pickled objects"]);

    let lines =
        read("t.jsonl", "{\"y\": 1.0, \"w\": null}\r\n\n{\"y\": true, \"w\": \"null\"}\n{\"w\": [1]}", 3).unwrap();
    assert_eq!([cells(&lines, "y"), cells(&lines, "w")], [["1.0", "true", ""], ["", "null", "[1]"]]);
    assert_refused(read("t.jsonl", "{\"y\": 1}\n{\"y\": yes}", 2), &["line 2 is not a JSON object"]);
    let python = read("t.jsonl", r#"{"w": "a \" NaN", "y": NaN, "z": "NaN"}"#, 1).unwrap();
    assert_eq!(["w", "y", "z"].map(|column| cells(&python, column).concat()), ["a \" NaN", "", "NaN"]);
}

#[test]
fn json_is_read_as_python_writes_it() {
    let record = r#"{"y": -Infinity, "id": 123456789012345678901234567890, "w": "\ud83d\ude00 \\ud83d cut \ud83d"}"#;
    for text in [format!("{record}\n{record}\n"), format!("[\n {record},\n {record}\n]")] {
        let table = read("t.txt", text, 2).unwrap();
        let found = ["y", "id", "w"].map(|column| cells(&table, column).remove(1));
        assert_eq!(found, ["-inf", "123456789012345678901234567890", "😀 \\ud83d cut \u{fffd}"]);
    }
    assert_eq!(cells(&read("t.json", "[1, null, \"a\"]", 3).unwrap(), "y"), ["1", "", "a"]);
    assert_refused(read("t.json", "[\n{\"y\": 1},\n2]", 2), &["line 3 does not fit a JSON array of objects"]);
    for columns in ["{\"y\": [0, 1]}", "{\n\"y\": {\"0\": 0, \"1\": 1}\n}"] {
        assert_refused(read("t.json", columns, 2), &["is one JSON object", "records"]);
    }
}

#[test]
fn one_label_a_line_needs_no_header_and_keeps_its_marks() {
    let labels = ["NN", ",", "\"", "", "NN", "\"", "NA"];
    for above in ["", "y\n", "Tags\n\n Y \n"] {
        assert_eq!(cells(&read("t.txt", format!("{above}{}\n", labels.join("\n")), 7).unwrap(), "y"), labels);
    }
    assert_eq!(cells(&read("t.txt", "y\nn\ny\n", 3).unwrap(), "y"), ["y", "n", "y"]);
    assert_eq!(
        cells(&read("t.csv", "y\n\"a, b\"\n\"c, \"\"d\"\"\"\n\"e, f\"\n", 3).unwrap(), "y"),
        ["a, b", "c, \"d\"", "e, f"]
    );
    // A table that is a row short must not pass for a list whose first label is its header.
    assert_refused(read("t.txt", "y\na\nb\n", 3), &["has 2 rows"]);
}

#[test]
fn headers_as_r_and_numpy_write_them_and_lone_columns_with_separators_keep_their_cells() {
    for (text, expected) in [
        ("y\tw\n1\ta\tu\n2\tb\tv\n3\ta\tv\n", "a b a"),
        ("y,w\na,u,\nb,v,\nc,v,\n", "a b c"),
        ("# made by x, on y\n# y,w,n\na,u,1\nb,v,2\na,v,3\n", "a b a"),
        ("# y\na\nb\na\n", "a b a"),
        ("y\nA=1|B=2\nA=2|B=2\n_\n", "A=1|B=2 A=2|B=2 _"),
        ("y\n0,5\n1,5\n2,5\n", "0,5 1,5 2,5"),
        ("y\nw,y\nu,a\nv,b\nv,a\n", "a b a"),
    ] {
        assert_eq!(cells(&read("t.csv", text, 3).unwrap(), "y").join(" "), expected, "{text:?}");
    }
    assert_refused(read("t.csv", "y,w\na,u,1\nb,v,2\na,v,3\n", 3), &["line 2 has 3 fields"]);
}

#[test]
fn an_open_quotation_mark_that_is_no_word_is_refused_with_its_line() {
    assert_refused(read("t.csv", "w,y\n\"a, b\",1\n\"c,2\nd,3\n", 3), &["line 3 opens a quotation mark"]);
}

#[test]
fn a_join_follows_the_ids_and_accounts_for_every_row() {
    let join = |text: &str, ids: &[&str]| {
        let scratch = Scratch::new();
        let mut table = Table::open(&scratch.write("t.csv", text), None).unwrap();
        table.join("id", &ids.iter().map(|&id| id.into()).collect::<Vec<_>>()).map(|()| table)
    };
    let table = join("id,y\n1.0,a\n,\n2,b\n3,c\n", &["3", "1", "1"]).unwrap();
    assert_eq!(cells(&table, "y"), ["c", "a", "a"]);
    assert!(table.notices[0].ends_with("left out: 1"));
    assert_refused(join("id,y\n1,a\n", &["1", "7", "8"]), &["lacks the id \"7\" of row 1", "2 lack"]);
    assert_refused(join("id,y\n1,a\n1,b\n", &["1"]), &["lines 2 and 3"]);
}

fn rows(words: Vec<&'static str>) -> impl Strategy<Value = Vec<[&'static str; 3]>> {
    let word = || prop::sample::select(words.clone());
    prop::collection::vec((word(), word(), prop::sample::select(vec!["NOUN", "NA", "é"])).prop_map(Into::into), 1..40)
}

fn columns_of(table: &Table) -> Vec<[String; 3]> {
    let columns = ["word", "lemma", "y"].map(|column| cells(table, column));
    (0..table.row_count()).map(|row| columns.each_ref().map(|cells| cells[row].clone())).collect()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_table_reads_the_same_however_it_was_saved(
        rows in rows(vec!["the", "", "null", "\"", ",", ";", "a\tb", "|", "two\nlines", " padded ", "say \"hi\", then", "1,5"]),
        separator in prop::sample::select(vec![b',', b';', b'\t', b'|']),
        (has_title, has_index, quotes_all, is_crlf) in any::<(bool, bool, bool, bool)>(),
        encoding in 0..4,
    ) {
        let mut writer = csv::WriterBuilder::new();
        writer.delimiter(separator).quote_style(if quotes_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary });
        writer.terminator(if is_crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') });
        let mut writer = writer.from_writer(Vec::from(if has_title { "Second export\n\n" } else { "" }));
        for (index, row) in [[" WORD", "lemma ", "Y"]].iter().chain(&rows).enumerate() {
            let index = index.checked_sub(1).map_or(String::new(), |index| index.to_string());
            writer.write_record(has_index.then_some(&*index).into_iter().chain(*row)).unwrap();
        }
        let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        let bytes = match encoding {
            0 => text.into_bytes(),
            1 => format!("\u{feff}{text}").into_bytes(),
            2 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => text.chars().map(|letter| letter as u8).collect(),
        };
        prop_assert_eq!(columns_of(&read("t.csv", bytes, rows.len()).unwrap()), rows);
    }

    #[test]
    fn a_treebank_without_quoting_keeps_every_row(rows in rows(vec!["the", "\"", "\"", ",", "NA", "'s", "6\""])) {
        let text: String = [["word", "lemma", "y"]].iter().chain(&rows).map(|row| row.join("\t") + "\n").collect();
        prop_assert_eq!(columns_of(&read("t.tsv", text, rows.len()).unwrap()), rows);
    }
}
