import gzip
import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncokit.errors import DataError
from oncokit.io import cells, delimited, files
from oncokit.io.cohort import load_cohort
from oncokit.io.mapping import read_mapping

METADATA = pd.Series({"A": "x", "B": "y"}, name="label")
CLEAN = "id,f1,f2\nA,1.5,0\nB,20,3\n"
SAME = {
    "clean": CLEAN,
    "samples in columns": "id\tB\tA\nf1\t20\t1.5\nf2\t3\t0\n",
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decimal commas": "id;f1;f2\nA;1,5;0\nB;20;3\n",
    "quoted decimal commas": 'id,f1,f2\nA,"1,5",0\nB,20,3\n',
    "title": "Counts of March\n\n" + CLEAN,
    "padded title": "Counts,,\n,,\n" + CLEAN,
    "comment": "# counts, by hand, 2024\n" + CLEAN,
    "empty rows": "id,f1,f2\n\nA,1.5,0\n,,\n  \nB,20,3\n,,\n",
    "r header": "A\tB\nf1\t1.5\t20\nf2\t0\t3\n",
    "r write.table": '"f1" "f2"\n"A" 1.5 0\n"B" 20 3\n',
    "r row numbers": '"","name","f1","f2"\n"1","A",1.5,0\n"2","B",20,3\n',
    "biom": "# Constructed from biom file\n#OTU ID\tA\tB\ttaxonomy\nf1\t1.5\t20\ta\nf2\t0\t3\tb\n",
    "q2 types": "#SampleID\tf1\tf2\n#q2:types\tnumeric\tnumeric\nA\t1.5\t0\nB\t20\t3\n",
    "trailing separators": "id,f1,f2\nA,1.5,0,\nB,20,3,\n",
    "margins": ",id,f1,f2,\n,A,1.5,0,\n,B,20,3,\n",
    "spaces": "id , f1 , f2\nA\xa0, 1.5 , 0\n B , 2e1 , 3",
    "ids last": "f1,f2,id\n1.5,0,A\n20,3,B\n",
    "feature names last": "B,A,name\n20,1.5,f1\n3,0,f2\n",
    "orange": "id,f1,f2\ns,c,c\nmeta\nA,1.5,0\nB,20,3\n",
    "quoted lines": 'id,f1,f2\n"A",1.5,"0"\n"B\n",20,3\n',
    "totals": "id,f1,f2,Total\nA,1.5,0,1.5\nB,20,3,23\nTotal,21.5,3,24.5\n",
}


@pytest.mark.parametrize("name", ["t.txt", "t.csv.gz"])
@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_spellings_of_one_table(write, monkeypatch, text, name):
    # One name goes through the compiled parser, and the other through the general one.
    monkeypatch.setattr(delimited, "sys", mock.Mock(modules=["numba"] * (name == "t.txt")))
    (table,) = load_cohort(write(text, name), metadata=METADATA).tables
    assert (table.name, table.samples, table.features) == ("t", ("A", "B"), ("f1", "f2"))
    assert table.values.tolist() == [[1.5, 0], [20, 3]]


@pytest.mark.parametrize(
    "text",
    [
        "#SampleID\tlabel\tbmi\n#q2:types\tcategorical\tnumeric\nB\ty\t\nA\tx\t21.5\n",
        "\ufeffCohort;;\r\nlabel;bmi;code\r\nx;21,5;A\r\n;;\r\ny;NA;B\r\n",
        'label,bmi\nA,"x",21.5\nB,"y",[Not Available]\n',
    ],
)
def test_spellings_of_metadata(write, text):
    annotations = load_cohort(write(CLEAN), metadata=write(text, "m.txt")).annotations
    assert annotations.fillna("gap").to_numpy().tolist() == [["x", "21.5"], ["y", "gap"]]


def test_names_stay_text(write):
    path = write('sample,=cmd(),<script>,"a, ""b"""\n2.10,1,1,1\n2.1,2,2,2\n007,3,3,3\nNA,4,4,4\n')
    (table,) = load_cohort(path).tables
    assert table.samples == ("007", "2.1", "2.10", "NA")
    assert table.features == ("=cmd()", "<script>", 'a, "b"')
    assert table.values[:, 0].tolist() == [3, 2, 1, 4]


def test_lineages_do_not_pass_for_semicolon_columns(write):
    (table,) = load_cohort(write("A,B\nd__x;p__y;c__z,1,2\nd__x;p__v;c__w,3,4\n")).tables
    assert table.values.tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("gap", ["", "NA", "nan", " n/a ", "[Not Available]"])
def test_a_gap_is_not_zero(write, gap):
    (table,) = load_cohort(write(f"sample,f1,f2\nA,{gap},0\nB,2,{gap}\n")).tables
    np.testing.assert_array_equal(table.values, [[np.nan, 0], [2, np.nan]])


@pytest.mark.parametrize("cell", ["low", "inf", "-Infinity", "1e999", "5%", "-", "1 20", "0x1F"])
@pytest.mark.parametrize("text", ["id,f1,f2\nA,1,2\nB,3,{}\n", "id,A,B\nf1,1,3\nf2,2,{}\n"])
def test_text_in_a_cell_names_the_sample_and_feature(write, text, cell):
    with pytest.raises(DataError, match=f"sample 'B' has '{cell}' for 'f2'"):
        load_cohort(write(text.format(cell)), metadata=METADATA)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,f1,f2\n", "no rows"),
        ("id\nA\nB\n", "one column"),
        ("id,f1,f2\nA,1,2\nB,3\nC,4,5\n", "line 3: 2 cells"),
        ('id,f1\n"A,1\nB,2\n', "line 2: a quote"),
        ("id,f1,f2\nA,1,2\nA,3,4\n", "sample id 'A' occurs more than once"),
        ("id,A,A\nf1,1,2\nf2,3,4\n", "sample id 'A' occurs more than once"),
        ("id,f1,f1\nA,1,2\nB,3,4\n", "feature name 'f1' occurs more than once"),
        ("id,f1,,f3\nA,1,2,3\nB,3,4,5\n", "column 3 has no name"),
        ("A,B\n1,2\n3,4\n", "Add a column of feature names"),
        ("id\tf1\tf2\nA\t1,200\t7\nB\t3\t4\n", "'1,200' in row 'A' may hold"),
        ("id\tf1\tf2\nA\t1.200\t7\nB\t3\t4\n", "'1.200' in row 'A' may hold"),
        ("id;f1;f2\nA;1.200;7,5\nB;3;4\n", "'1.200' in row 'A' may hold"),
        ("id,f1\nÄ,1\n".encode("latin-1"), "line 2: not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated"),
        (b"PK\x03\x04rest", "Excel"),
    ],
)
def test_broken_files(write, text, message):
    with pytest.raises(DataError, match=message) as error:
        load_cohort(write(text), metadata=METADATA)
    assert "table.tsv" in str(error.value)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_size_limit(write, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_BYTES", 200)
    with pytest.raises(DataError, match="limit for one file"):
        load_cohort(write(CLEAN + "\n" * 1000, name))


def scanned(texts):
    row = "\t".join(texts)
    names = ["id", *(f"f{j}" for j in range(len(texts)))]
    sheet = delimited.read_delimited(f"a\t{row}\nb\t{row}", "t", "\t", names=names, exact=True)
    with mock.patch.object(delimited, "COMPILED_FROM_CELLS", 0):
        return sheet.numbers(range(1, len(names))).values[1]


def test_long_decimals_round_as_python_rounds_them():
    random = np.random.default_rng(0)
    values = random.standard_normal(20_000) * 10.0 ** random.integers(-300, 300, 20_000)
    texts = [f"{v:.{n}e}" for v, n in zip(values, random.integers(0, 22, 20_000), strict=True)]
    texts += map(repr, (random.random(20_000) / 10.0 ** random.integers(0, 5, 20_000)).tolist())
    texts += [str(2**53 + n) for n in range(9)] + ["9999999999999999999", "18446744073709551616"]
    assert scanned(texts).tolist() == list(map(float, texts))


@given(st.lists(st.text("0019.eE+-NA ", max_size=6), min_size=50, max_size=50))
def test_both_parsers_refuse_the_same_cells(texts):
    np.testing.assert_array_equal(scanned(texts), cells.parse_texts(texts))


@given(
    st.lists(st.none() | st.integers(0, 10**8 - 1), min_size=1)
    | st.lists(st.none() | st.integers(-(10**15), 10**15), min_size=1)
    | st.lists(st.none() | st.floats(allow_infinity=False), min_size=1)
)
def test_every_parser_agrees_with_python(numbers):
    texts = ["" if number is None else repr(number) for number in numbers]
    expected = np.array(numbers, dtype=float)
    np.testing.assert_array_equal(scanned(texts), expected)
    np.testing.assert_array_equal(cells.parse_texts(texts), expected)


def test_counts_of_every_length_beside_other_cells(monkeypatch):
    monkeypatch.setattr(delimited, "COMPILED_FROM_CELLS", 0)
    random = np.random.default_rng(0)
    for _ in range(200):
        height, width = random.integers(1, 6), random.integers(1, 40)
        texts = random.integers(10**9, size=(height, width)) // 10 ** random.integers(1, 10, width)
        texts = texts.astype(str).astype(object)
        for odd in ("", "", "123456789", "-4", "1e3", "NA", "1:", "é")[: random.integers(9)]:
            texts[random.integers(height), random.integers(width)] = odd
        text = "\n".join("\t".join(["n" * random.integers(1, 70), *row]) for row in texts)
        sheet = delimited.read_delimited(text, "t", "\t", names=["id"] * (width + 1))
        wanted = random.integers(1, width + 1)
        expected = cells.parse_texts(texts[-len(sheet) :, :wanted].ravel().tolist())
        np.testing.assert_array_equal(sheet.numbers(range(1, wanted + 1)).values.ravel(), expected)


@pytest.mark.parametrize("samples_in", ["rows", "columns"])
@pytest.mark.parametrize("density", [0.05, 0.6])
def test_blocks_and_sparse_storage(write, monkeypatch, samples_in, density):
    monkeypatch.setattr(cells, "BLOCK_CELLS", 70)
    monkeypatch.setattr(cells, "SPARSE_FROM_CELLS", 100)
    random = np.random.default_rng(0)
    values = random.integers(1, 99, (9, 30)) * (random.random((9, 30)) < density) * 1.0
    values[4, 7] = np.nan
    frame = pd.DataFrame(values, index=list("ihgfedcba")).add_prefix("f")
    stored = frame if samples_in == "rows" else frame.T
    for source in (write(stored.to_csv()), stored):
        (table,) = load_cohort(source, samples_in=samples_in).tables
        np.testing.assert_array_equal(table.dense(), values[::-1])
        assert table.is_sparse == (density < 0.25)
        if table.is_sparse:
            assert table.values.indptr.dtype == table.values.indices.dtype == np.int64


def test_a_sparse_table_is_never_dense_as_a_whole(write):
    header = "sample\t" + "\t".join(f"f{j}" for j in range(20_000)) + "\n"
    path = write(header + "".join(f"s{i}\t7" + "\t0" * 19_999 + "\n" for i in range(400)))
    import scipy.sparse  # noqa: F401 (loaded first, so that its import is not counted)

    tracemalloc.start()
    (table,) = load_cohort(path).tables
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.values.nnz == 400
    assert peak < 400 * 20_000 * 8


@pytest.mark.parametrize("header", ["", "feature,category\n", "# made by hand\n"])
def test_mapping(write, header):
    path = write(header + 'K1,"sugars, simple"\nK2,lipids\nK3,\n')
    assert read_mapping(path) == {"K1": "sugars, simple", "K2": "lipids"}


def test_colours_are_no_comments(write):
    path = write("#ff0000,Carcinoma\n# the rest\n#00FF00,Stroma\n")
    assert read_mapping(path) == {"#ff0000": "Carcinoma", "#00FF00": "Stroma"}


def test_mapping_refuses_two_values_for_one_name(write):
    with pytest.raises(DataError, match="'K1' to both 'a' and 'b'"):
        read_mapping(write("K1\ta\nK1\tb\n"))
