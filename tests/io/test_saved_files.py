"""Files as people, R and spreadsheets save them: the clean file's result, or the cause."""

import bz2
import datetime
import lzma
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from oncokit.errors import DataError, UsageError
from oncokit.io import delimited
from oncokit.io.cohort import load_cohort
from oncokit.io.outcome import define_outcome, find_groups, strata_levels

TABLE = "gene,A,B,C\nf1,1,2,3\nf2,4,5,6\n"
LABELS = "sample,dx\nA,CRC\nB,ctl\nC,CRC\n"
BODY = TABLE.partition("\n")[2]


def assert_clean(cohort):
    (table,) = cohort.tables
    assert (table.samples, table.features) == (("A", "B", "C"), ("f1", "f2"))
    assert table.values.tolist() == [[1, 4], [2, 5], [3, 6]]
    assert cohort.annotations["dx"].tolist() == ["CRC", "ctl", "CRC"]


@pytest.fixture
def book(tmp_path):
    def book(rows, *merged):
        import openpyxl

        made = openpyxl.Workbook()
        for row in rows:
            made.active.append(row)
        for cells in merged:
            made.active.merge_cells(cells)
        made.save(path := tmp_path / "book.xlsx")
        return path

    return book


@pytest.mark.parametrize(
    "text",
    [
        ",Cases,,Controls\n" + TABLE,
        "gene,Cases,,Controls\n,A,B,C\n" + BODY,
        ",Cases,Cases,Controls\nBacterium,A,B,C\n" + BODY,
        "Study,X,,\nDate,2024,,\n,,,\n" + TABLE,
        TABLE + "\nCounts of run 3\nChecked by the lab, twice\n",
        TABLE + ",,,\nCounts of run 3,,,\n",
        TABLE + "* repeated run,,,\n",
        TABLE + "Total:,5,7,9\nMean,2.5,3.5,4.5\n",
        "Unnamed: 0.1,Unnamed: 0,sample,f1,f2\n0,7,A,1,4\n1,2,B,2,5\n2,4,C,3,6\n",
        '"","X","sample","f1","f2"\n"1",1,"A",1,4\n"2",2,"B",2,5\n"3",5,"C",3,6\n',
        "No.,sample,f1,f2\n1,A,1,4\n2,B,2,5\n3,C,3,6\n",
        "sample,is_cancer,OS_months,f1,f2\nA,1,9,1,4\nB,0,60,2,5\nC,1,7,3,6\n",
        "gene,Phylum,Genus,A,B,C\nf1,F,X,1,2,3\nf2,F,,4,5,6\n",
        bz2.compress(TABLE.encode()),
        lzma.compress(TABLE.encode()),
    ],
)
def test_tables(write, text):
    assert_clean(load_cohort(write(text), metadata=write(LABELS, "m.csv")))


@pytest.mark.parametrize(
    "text",
    [
        "Study,X\nDate,2024\n\n" + LABELS,
        "#Sample Identifier\tDiagnosis\n#STRING\tSTRING\n#1\t1\n" + LABELS.replace(",", "\t"),
        LABELS + "\nTyped from the charts\n",
        "sample,dx,x,x\nsample,diagnosis,y,z\nCDE_ID:,1,2,c\nA,CRC,,\nB,ctl,,\nC,CRC,,\n",
        "sample,C,B,A\ndx,CRC,ctl,CRC\n",
        "sample,dx\n1,A,CRC\n2,B,ctl\n3,C,CRC\n",
    ],
)
def test_metadata(write, text):
    assert_clean(load_cohort(write(TABLE), metadata=write(text, "m.csv")))


def test_labels_above_the_ids(write, book):
    assert_clean(load_cohort(write("dx,CRC,ctl,CRC\nsample,A,B,C\n" + BODY), named=["dx"]))
    rows = [["dx", "CRC", None, "ctl"], ["sample", *"ACB"], ["f1", 1, 3, 2], ["f2", 4, 6, 5]]
    assert_clean(load_cohort(book([["Counts"], *rows], "A1:D1", "B2:C2"), named=["dx"]))


def test_notes_below_the_table_are_quoted(write):
    (note,) = load_cohort(write("sample,f1\nA,1\nB,2\n,\nC was lost,\n")).notes
    assert "'C was lost'" in note


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample\tsex\tdx\nA\tF\tCRC\tredo\nB\tM\tctl\tok\nC\tF\tCRC\tok\n", "Name every column"),
        ("code,sex,dx\nA,F,CRC,redo\nB,M,ctl,\nC,F,CRC,\n", "Name every column"),
        ('sample\tdx\tnote\nA\tCRC\t"redo\nB\tctl\tas A"\nC\tCRC\tx\n', "line 2: a quote"),
    ],
)
def test_metadata_whose_cells_would_move(write, text, message):
    with pytest.raises(DataError, match=message):
        load_cohort(write(TABLE), metadata=write(text, "m.txt"))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("marks", [".", ",", ",.", ".,", " ,", "\u202f,", "'."])
def test_numbers_in_any_notation_are_right_or_refused(monkeypatch, marks, separator, compiled):
    monkeypatch.setattr(delimited, "sys", mock.Mock(modules=["numba"] * compiled))
    random, read = np.random.default_rng(0), 0
    spelling = str.maketrans({",": marks[:-1], ".": marks[-1]})
    for places in [0, 2, 3] * 6:
        values = (random.lognormal(6, 5, (4, 4)) * random.choice([1, 1, -1], (4, 4))).round(places)
        values[1, 1] = np.nan
        frame = pd.DataFrame(values).map(lambda v: f"{v:,.{places}f}".translate(spelling))  # noqa: B023
        text = frame.add_prefix("f").to_csv(sep=separator, index_label="id")
        try:
            numbers = delimited.read_delimited(text, "t").numbers(range(1, 5))
        except DataError as error:
            assert "decimal mark or a thousands separator" in str(error)
            continue
        np.testing.assert_array_equal(numbers.values, values)
        read += 1
    assert read >= 12


def test_percent_signs(write):
    (table,) = load_cohort(write("gene;A;B\nf1;20,5%;0\nf2;79,5 %;100%\n")).tables
    assert table.values.tolist() == [[0.205, 0.795], [0, 1]]


def test_in_a_workbook_only_text_can_hold_a_thousands_point(book):
    rows = [["gene", "A", "B"], ["f1", 2.001, 7]]
    assert load_cohort(book(rows)).tables[0].values.tolist() == [[2.001], [7]]
    with pytest.raises(DataError, match="thousands separator"):
        load_cohort(book([rows[0], ["f1", "2.001", 7]]))


def test_genes_turned_into_dates(write, book):
    cohort = load_cohort(book([["gene", "A", "B"], [datetime.date(2024, 9, 2), 1, 2]]))
    assert "'2024-09-02' may be dates" in cohort.notes[0]
    with pytest.raises(DataError, match=r"'1-Mar' may be dates.*MARCH1"):
        load_cohort(write("gene,A,B\n1-Mar,1,2\n1-Mar,3,4\n"))


@pytest.fixture
def otus():
    counts = np.random.default_rng(0).integers(1, 99, (9, 20))
    return pd.DataFrame(counts, list("ABCDEFGHI")).add_prefix("Otu")


@pytest.mark.parametrize("samples_in", ["rows", "columns"])
def test_what_stands_beside_a_run_of_otus_is_no_feature(otus, samples_in):
    frame = otus.assign(Others=5, CEA=3.5)
    frame.insert(0, "relapse", [1, 0, 0] * 3)
    cohort = load_cohort(frame if samples_in == "rows" else frame.T, samples_in=samples_in)
    assert cohort.tables[0].features == (*otus, "Others")
    assert list(cohort.annotations) == ["relapse", "CEA"]
    with pytest.raises(UsageError, match="--features"):
        load_cohort(frame.assign(town="Ulm"))


def test_totals_and_counters_are_known_by_their_numbers(write, otus):
    species = otus.rename(columns=lambda name: f"Species {name}")
    frame = species.assign(Summe=species.sum(axis=1)).reset_index(names="sample")
    path = write(frame.set_axis(range(1, 10)).to_csv(index_label="Lfd. Nr."))
    assert load_cohort(path).tables[0].features == tuple(species)


def test_a_column_for_each_rank(write):
    text = "OTU,Kingdom,Phylum,Genus,A,B\no1,Bac,F,X,1,2\no2,Bac,F,NA,4,5\no3,Bac,G,Y,7,7\n"
    by_phylum = load_cohort(write(text), rank="phylum").tables[0].to_frame()
    assert by_phylum.to_dict("list") == {"k__Bac;p__F": [5, 7], "k__Bac;p__G": [7, 7]}


def test_ids_that_lost_their_zeros_do_not_lose_their_samples():
    table = pd.DataFrame({"f": 1}, ["001", "002", "010", "100", "101"])
    labels = pd.Series("x", ["1", "2", "10", "100", "101"])
    with pytest.raises(DataError, match="'001' and '1', '002' and '2', '010' and '10'"):
        load_cohort(table, metadata=labels)
    assert "'010' and '10'" in " ".join(load_cohort(table[2:], metadata=labels).notes)


def annotated(name, values):
    ids = [f"s{i}" for i in range(len(values))]
    return load_cohort(pd.DataFrame({"f": 1}, ids), metadata=pd.Series(values, ids, name=name))


@pytest.mark.parametrize("name", ["patient", "PID", "USUBJID", "case_id", "Patient ID (coded)"])
def test_a_patient_typed_in_two_ways_is_one_group(name):
    ids, column, _ = find_groups(annotated(name, ["P1", "p 1", "2.1", "2.10"]), None)
    assert (column, ids.tolist()) == (name, ["P1", "P1", "2.1", "2.10"])


@pytest.mark.parametrize(("name", "values"), [("patient", [0, 1, 1, 0]), ("case", [1, 2, 2, 3])])
def test_a_flag_is_no_group(name, values):
    assert find_groups(annotated(name, values), None)[1] is None


def test_tcga_barcodes_name_their_patients():
    ids = ["TCGA-AA-0001-01A", "TCGA-AA-0001-11A", "TCGA-AA-0002-01A"]
    cohort = load_cohort(pd.DataFrame({"f": 1}, ids), metadata=pd.Series(list("tnt"), ids))
    groups = find_groups(define_outcome(cohort, "label", "t")[0], None)[0]
    assert groups.tolist() == [name[:12] for name in ids]


def test_batches_that_are_equal_as_numbers_stay_apart():
    levels = strata_levels(annotated("batch", ["2.1", "2.10", "3", "3.0"]), "batch")
    assert levels.tolist() == ["2.1", "2.10", "3", "3"]
