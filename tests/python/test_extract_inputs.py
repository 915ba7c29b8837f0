"""Tables, treebanks and HDF5 files, and the command that reads them."""

import json
import shlex
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import tiny_models

from burnprobe import TransformersAdapter, extract, read_hdf5
from burnprobe._errors import InputError, StudyWarning
from burnprobe._extraction.command import main
from burnprobe._extraction.corpus import read_corpus

pytestmark = pytest.mark.filterwarnings("error::burnprobe._errors.StudyWarning")

TABLE = {"text": ["NA", 'a "café", near', "null"], "label": ["007", "", "1.0"]}
CSV = 'text,label\nNA,007\n"a ""café"", near",\nnull,1.0\n'
TREEBANK = """# newdoc id = d1
# sent_id = s1
# text = cats don't
1|cats|cat|NOUN|NNS|Number=Plur|2|nsubj|_|_
2-3|don't|_|_|_|_|_|_|_|_
2|do|do|AUX|VBP|_|0|root|_|_
3|n't|not|PART|RB|_|2|advmod|_|_
3.1|sit|sit|VERB|VB|_|_|_|2:xcomp|_

# newdoc
1|10 000|10 000|NUM|CD|_|0|root|_|_
2|_|_|SYM|NFP|_|1|punct|_|_
3|#|#|SYM|NFP|_|1|punct|_|_""".replace("|", "\t")
WORDS = [["cats", "do", "n't"], ["10 000", "_", "#"]]


@pytest.fixture(scope="module")
def gpt2():
    return TransformersAdapter(*tiny_models.gpt2())


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", CSV),
        ("excel.CSV", "\ufeff" + CSV.replace("\n", "\r\n") + ",\r\n"),
        ("wide.csv", CSV.encode("utf-16")),
        ("gaps.csv", "\n" + CSV.replace("\n", "\n\n")),
        ("semicolons.csv", 'text; label\nNA;007\na "café", near;\nnull;1.0'),
        ("spaced.csv", 'text, label, \nNA, 007,\n"a ""café"", near", ,\nnull, 1.0,'),
        ("plain.tsv", 'text\tlabel\nNA\t007\na "café", near\t\nnull\t1.0\n'),
        ("rows.jsonl", pd.DataFrame(TABLE).to_json(orient="records", lines=True) + "\n"),
    ],
)
def test_cells_stay_as_they_were_written(name, content, tmp_path):
    assert read_corpus(saved(tmp_path / name, content), None, None).columns == TABLE


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("lines.txt", "a\u2028b\r\n\r\nc\r\n\r\n", ["a\u2028b", "", "c"]),
        ("long.csv", f'Text\n"a\nb"\n{"c" * 200_000}\n', ["a\nb", "c" * 200_000]),
        ("excel.csv", 'text,\n"a,\n""b"" c",\nd,\n', ['a,\n"b" c', "d"]),
        ("quotes.tsv", 'text\tn\n"Go\t1\nnow"\t2\n', ['"Go', 'now"']),
        ("speech.tsv", 'text\tn\n"Go," I said\t1\n', ['"Go," I said']),
    ],
    ids=lambda value: str(value)[:12],
)
def test_texts_are_neither_split_nor_joined(name, content, texts, tmp_path):
    assert read_corpus(saved(tmp_path / name, content), None, None).items == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\na,1\nb,c,2\n", "line 3 has 3 fields, but the header has 2"),
        ("a.csv", 'text,label\n"a, b",0\n"a,1\nb,2\n', "line 3 opens a quotation mark"),
        ("a.csv", "text,text\na,b\n", 'has 2 columns named "text"'),
        ("a.csv", "texts,label\na,b\n", "did you mean 'texts'"),
        ("a.csv", "text,label\n", "has no texts"),
        ("a.txt", "a\nb\n".encode("utf-16-le"), "is not text"),
        ("a.jsonl", '{"text": "a"}\n{"text"\n', "line 2 is not a JSON object"),
        ("a.jsonl", '{"text": 7}\n', "row 0 of 'text' is 7"),
        ("a.xlsx", "", "ends in one of"),
        ("a.conllu", TREEBANK.replace("\n\n", "\n"), "line 10: .*a blank line"),
        ("a.conllu", TREEBANK.replace("\t", " "), "line 4: 1 fields"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(name, content, message, tmp_path):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_corpus(saved(tmp_path / name, content), None, None)


def test_parquet_keeps_its_cells(tmp_path):
    pytest.importorskip("pyarrow")
    pd.DataFrame(TABLE).to_parquet(tmp_path / "a.parquet")
    assert read_corpus(tmp_path / "a.parquet", None, None).columns == TABLE


def test_the_inputs_columns_are_never_overwritten(gpt2):
    table = pd.DataFrame({"said": ["a cat", "a"], "length": ["long", "short"], "has_token": ["no", "no"]}, index=[5, 2])
    with pytest.warns(StudyWarning, match="the input has a column"):
        rows = extract(gpt2, table, column="said").rows
    assert rows[["length", "extracted_length", "input_has_token", "has_token"]].to_numpy().tolist() == [
        ["long", 2, "no", True],
        ["short", 1, "no", True],
    ]


def test_lists_as_long_as_the_words_are_spread_over_them(gpt2):
    table = pd.DataFrame({"text": ["a cat", "dogs"], "tag": [["D", "N"], ["N"]], "odd": [[1], [2, 3]], "n": [7, 8]})
    with pytest.warns(StudyWarning, match="'odd' is left out: row 0 has 1 values for 2 words"):
        rows = extract(gpt2, table, unit="word").rows
    assert rows[["word", "tag", "n"]].to_numpy().tolist() == [["a", "D", 7], ["cat", "N", 7], ["dogs", "N", 8]]


def test_a_treebank_gives_a_row_for_each_syntactic_word(gpt2, tmp_path):
    path = saved(tmp_path / "a.conllu", TREEBANK)
    space = extract(gpt2, path)
    written = extract(gpt2, [["cats", "don't"], WORDS[1]], unit="word")
    np.testing.assert_array_equal(space["layer_2"][[0, 2, 3, 4, 5]], written["layer_2"])
    assert space.rows["word"].tolist() == WORDS[0] + WORDS[1]
    assert space.rows["lemma"].tolist() == ["cat", "do", "not", "10 000", "_", "#"]
    assert space.rows["head"].tolist() == [2, 0, 2, 0, 1, 1]
    assert space.rows["feats_Number"].tolist() == ["Plur", "", "", "", "", ""]
    assert space.rows["document"].tolist() == ["d1"] * 3 + ["document_1"] * 3
    assert extract(gpt2, path, unit="text").rows["text"].tolist() == ["cats don't", "10 000 _ #"]


def hdf5(path, arrays, sentences=None):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items() if isinstance(arrays, dict) else enumerate(arrays):
            file[str(name)] = array
        if sentences:
            index = json.dumps({sentence: str(number) for number, sentence in enumerate(sentences)})
            file.create_dataset("sentence_to_index", data=[index], dtype=h5py.string_dtype())
    return path


@pytest.mark.parametrize(("layers", "dtype"), [((3,), "<f4"), ((), ">f8"), ((1,), "<f2")])
def test_hdf5_sentences_are_read_in_numeric_order(layers, dtype, tmp_path):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=(*layers, 1 + number % 3, 4)).astype(dtype) for number in range(12)]
    sentences = [" ".join([f"w{number}"] * (1 + number % 3)) for number in range(12)]
    space = read_hdf5(hdf5(tmp_path / "a.hdf5", arrays, sentences))
    expected = np.concatenate(arrays, -2).reshape(-1, 24, 4)
    np.testing.assert_allclose([space[layer] for layer in space.layers], expected, rtol=1e-7)
    assert space.rows["word"].tolist() == " ".join(sentences).split()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([np.ones((2, 3, 4)), np.ones((2, 5, 4))], "sentence 1 has 5 rows but 3 words .'10 000 _ #'"),
        ([np.ones((2, 3, 4))], "has 1 sentences, but the texts have 2"),
        ([np.ones((2, 3, 4)), np.ones((1, 3, 4))], r"sentence 1 is \[1, 3, 4\]"),
        ([np.ones((3, 4), int)], "expected floats"),
        ({0: np.ones((3, 4)), 2: np.ones((3, 4))}, 'no dataset "1"'),
    ],
)
def test_hdf5_that_does_not_fit_is_refused(arrays, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_hdf5(hdf5(tmp_path / "a.hdf5", arrays), saved(tmp_path / "a.conllu", TREEBANK))


def test_hdf5_of_other_sentences_is_reported(tmp_path):
    path = hdf5(tmp_path / "a.hdf5", [np.ones((2, 4))] * 3, ["a b", "a b (Occurrence 2)", "c d"])
    with pytest.warns(StudyWarning, match="other words than the texts in sentences 2;"):
        read_hdf5(path, ["a b", "a b", "e f"])


def test_the_command_writes_a_folder_and_says_what_to_do_next(gpt2, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gpt2.model.save_pretrained("model")
    gpt2.tokenizer.save_pretrained("model")
    saved(tmp_path / "a.conllu", TREEBANK)
    command = ["model", "a.conllu", "--out", "my words", "--layers", "layer_0,layer_2", "--untrained"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "untrained.safetensors: 6 words, 2 layers" in printed
    assert shlex.split(printed.splitlines()[-1])[-6:] == ["--label", "upos", "--group", "document", "--type", "word"]
    assert main(command) == 2
    assert capsys.readouterr().err.startswith("error: my words already holds")
    assert main([*command, "--overwrite", "--max-length", "5"]) == 0
    printed = capsys.readouterr()
    assert "warning: 2 of 2 texts were cut" in printed.err
    assert "where = { has_token = true }" in printed.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model --out out", "needs INPUT"),
        ("model a.txt", "--out"),
        ("model a.txt --out out", "a.txt: cannot be read: No such file"),
        ("a.h5 --out out", "a.h5: cannot read it as HDF5: No such file"),
        ("a.h5 --out out --pool mean", "--pool is for a model"),
    ],
)
def test_the_command_refuses_in_one_line(arguments, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ") and message in line
    assert not list(tmp_path.iterdir())


def test_help_and_hdf5_need_no_torch(tmp_path):
    path = hdf5(tmp_path / "a.h5", [np.ones((2, 3, 4))])
    script = (
        "import sys; from burnprobe._extraction.command import main; "
        "assert main(['--help']) == 0 and main(sys.argv[1:]) == 0 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, path, "--out", tmp_path / "out"], check=True, capture_output=True)
