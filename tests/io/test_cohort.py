import hashlib

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from oncokit.errors import DataError, UsageError
from oncokit.io.cohort import load_cohort
from oncokit.io.convert import convert
from oncokit.io.table import Table, check_counts

BARE = ",A,B,C\nf1,1,2,3\nf2,4,5,6\n"
MIXED = "code,dx,crp,site,Otu1,Otu2\nA,CRC,5,Ulm,1,2\nB,ctl,7,Gap,3,4\n"


def said(cohort):
    return " ".join(cohort.notes)


def test_metadata_joins_by_id_and_losses_are_named(write):
    table, metadata = write(BARE), write("dx,code\nlate,C\nnone,Z\nearly,A\n", "m.csv")
    cohort = load_cohort(table, metadata=metadata)
    assert cohort.annotations["dx"].to_dict() == {"A": "early", "C": "late"}
    assert cohort.tables[0].values.tolist() == [[1, 4], [3, 6]]
    assert "1 sample in no table: 'Z'" in said(cohort)
    assert "1 sample with no metadata: 'B'" in said(cohort)
    assert cohort.inputs[str(table)] == hashlib.sha256(BARE.encode()).hexdigest()
    assert cohort.take([1]).tables[0].values.tolist() == [[3, 6]]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("X001", "001"), ("a.1", "a-1"), ("s1_profile", "s1"), ("7", "007")]
)
def test_near_misses(write, ours, theirs):
    with pytest.raises(DataError, match=f"Near misses: '{ours}' and '{theirs}'"):
        load_cohort(write(f"id,{ours}\nf1,1\nf2,2\n"), metadata=pd.Series({theirs: "x"}))


def test_row_numbers_never_join_by_position():
    table = pd.DataFrame({"code": ["A", "B"], "f1": [1, 2]})
    metadata = pd.DataFrame({"code": ["B", "A"], "dx": ["b", "a"]})
    assert load_cohort(table, metadata=metadata).annotations["dx"].to_dict() == {"A": "a", "B": "b"}
    with pytest.raises(DataError, match="No sample id"):
        load_cohort(table, metadata=metadata.assign(code=["Y", "Z"]))


def test_two_columns_that_could_be_the_id(write):
    table, metadata = write("id,f1\n1,5\n2,6\n"), write("tube,rack,dx\n1,2,a\n2,1,b\n", "m.csv")
    with pytest.raises(UsageError, match="--id"):
        load_cohort(table, metadata=metadata)
    assert load_cohort(table, metadata=metadata, id="rack").annotations["dx"].tolist() == ["b", "a"]
    with pytest.raises(UsageError, match="Did you mean 'rack'"):
        load_cohort(table, metadata=metadata, id="Rack")


def test_a_sample_twice_in_the_metadata(write):
    with pytest.raises(DataError, match=r"m\.csv: the sample id 'A'"):
        load_cohort(write(BARE), metadata=write("id,dx\nA,x\nA,y\nB,x\n", "m.csv"))


def test_orientation_without_metadata(write):
    path = write(BARE)
    with pytest.raises(UsageError, match="--samples-in"):
        load_cohort(path)
    assert load_cohort(path, samples_in="rows").samples == ("f1", "f2")
    assert load_cohort(path, known_features=["f2"]).samples == ("A", "B", "C")
    assert load_cohort(path, known_features=["g"], rename={"f1": "g"}).samples == ("A", "B", "C")
    assert load_cohort([path, write("sample,g\nB,1\n", "b.csv")]).samples == ("B",)


@pytest.mark.parametrize("text", ["A\nf1\t1\nf2\t2\n", "x,f1,f2,note\nA,1,2,fasting\n"])
def test_one_unlabelled_sample(write, text):
    frame = load_cohort(write(text), known_features=["f1", "f2"]).tables[0].to_frame()
    assert frame.to_dict("index") == {"A": {"f1": 1, "f2": 2}}


def test_annotations_beside_features(write):
    with pytest.raises(UsageError, match=r"--features '\^Otu'"):
        load_cohort(write(MIXED.replace("site", "town")), named=["dx"])
    cohort = load_cohort(write(MIXED), named=["dx"], features=["^Otu"])
    assert cohort.tables[0].features == ("Otu1", "Otu2")
    assert cohort.annotations.loc["B"].tolist() == ["ctl", "7", "Gap"]
    with pytest.raises(UsageError, match="Did you mean 'site'"):
        load_cohort(write(MIXED), named=["sites"], features=["^Otu"])
    with pytest.raises(UsageError, match="matches no name"):
        load_cohort(write("sample,f1\nA,1\n"), features=["^K"])


def test_numeric_labels_and_ages_are_not_features(write):
    path = write("code,y,BMI1,Age (years),f2,stage\nA,1,5,61,6,2\nB,0,7,55,8,0\n")
    cohort = load_cohort(path, named=["y"])
    assert cohort.tables[0].to_frame().to_dict("list") == {"BMI1": [5, 7], "f2": [6, 8]}
    assert "y" not in load_cohort(path, named=["y"], features=["."]).tables[0].features


def test_annotations_in_rows(write):
    cohort = load_cohort(write("id,A,B\ndx,CRC,ctl\nf1,1,2\n"), named=["dx"])
    assert cohort.annotations["dx"].tolist() == ["CRC", "ctl"]
    assert cohort.tables[0].values.tolist() == [[1], [2]]


def test_sources_that_disagree_on_a_label(write):
    other = pd.Series({"A": "crc ", "B": "CRC"}, name="dx")
    with pytest.raises(DataError, match="disagree on 'dx' for 1 sample: 'B'"):
        load_cohort(write(MIXED), metadata=other, features=["^Otu"], named=["dx"])


def test_where(write):
    metadata = pd.DataFrame({"site": ["Ulm", "ulm", "Gap"], "visit": [1, 2, 1.0]}, list("ABC"))
    where = {"site": ["ULM"], "visit": ["1.0"]}
    assert load_cohort(write(BARE), metadata=metadata, where=where).samples == ("A",)
    with pytest.raises(UsageError, match="Did you mean 'Gap'"):
        load_cohort(write(BARE), metadata=metadata, where={"site": ["Gapp"]})


def test_feature_map(write):
    table = load_cohort(write(BARE), samples_in="columns", rename={"f1": "g", "f2": "g"}).tables[0]
    assert table.to_frame().to_dict("list") == {"g": [5, 7, 9]}


def test_convert_keeps_features_of_one_name_apart():
    table = pd.DataFrame({"f": [2, 1]}, index=["B", "A"])
    frame = convert([table, table * 2], metadata=pd.Series({"A": "x", "B": "y"}, name="dx"))
    assert frame.to_csv().split() == ["sample,dx,table:f,table_2:f", "A,x,1.0,2.0", "B,y,2.0,4.0"]


@pytest.mark.parametrize("storage", [np.array, csr_array])
def test_check_counts(storage):
    def table(last):
        return Table("t", ("A", "B"), ("f1", "f2"), storage([[1, np.nan], last]))

    check_counts(table([0, 2]))
    with pytest.raises(DataError, match="sample 'B' has the negative value -2 for feature 'f2'"):
        check_counts(table([1, -2]))
    with pytest.raises(DataError, match="1 sample: 'B'"):
        check_counts(table([0, np.nan]))


RANKED = """#mpa
clade_name\tNCBI_tax_id\tA\tB
UNCLASSIFIED\t-1\t5\t5
k__B\t2\t100\t100
k__B|g__F\t2|3\t100\t100
k__B|g__F|s__F_one\t2|3|4\t60\t10
k__B|g__F|s__F_one|t__SGB1\t2|3|4|\t60\t10
k__B|g__F|s__F_unclassified\t2|3|\t40\t90
"""


@pytest.mark.parametrize("joint", ["|", ";"])
def test_one_rank(write, joint):
    path = write(RANKED.replace("|", joint))
    cohort = load_cohort(path)
    names = [name.replace(joint, "|") for name in cohort.tables[0].features]
    assert names == ["k__B|g__F|s__F_one", "k__B|g__F|s__F_unclassified"]
    assert cohort.tables[0].values.tolist() == [[60, 40], [10, 90]]
    assert "'UNCLASSIFIED'" in said(cohort)
    assert load_cohort(path, rank="genus").tables[0].values.tolist() == [[100], [100]]
    with pytest.raises(UsageError, match="no rank 'family'"):
        load_cohort(path, rank="family")


@pytest.mark.parametrize("tail", [";__", ";g__", ""])
def test_unassigned_tails_are_kept(write, tail):
    path = write(f"#OTU ID\tA\tB\nd__B;f__X;g__Y\t5\t6\nd__B;f__X{tail}\t1\t9\n")
    assert load_cohort(path).tables[0].values.tolist() == [[5, 1], [6, 9]]
    by_family = load_cohort(path, rank="family").tables[0]
    assert by_family.to_frame().to_dict("list") == {"d__B;f__X": [6, 15]}


def test_stratified_rows(write):
    rows = ["UNGROUPED\t9", "UNGROUPED|g__A.s__B\t9", "K1\t3", "K1|g__A.s__B\t3", "TP53|7157\t2"]
    cohort = load_cohort(write("\n".join(["# Gene Family\tA", *rows])))
    assert cohort.tables[0].to_frame().to_dict("list") == {"K1": [3], "TP53|7157": [2]}


@pytest.mark.parametrize(
    ("folder", "table", "metadata", "shape"),
    [
        ("crc-zeller", "species.tsv", ["metadata.tsv"], (141, 1753)),
        ("crc-5-cohorts", "species.tsv.gz", ["metadata.tsv"], (551, 484)),
        ("oral-saliva", "feature-table.tsv", ["metadata.tsv"], (75, 274)),
        ("plasma-small-rna", "counts.txt", ["metadata.txt", "batches.txt"], (150, 3460)),
        ("tcga-mirna", "mirna_read_counts.tsv.gz", ["samples.tsv"], (10893, 1071)),
    ],
)
def test_real_tables_agree_with_pandas(data, folder, table, metadata, shape):
    folder = data / "tables" / folder
    (ours,) = load_cohort(folder / table, metadata=[folder / name for name in metadata]).tables
    assert ours.values.shape == shape
    check_counts(ours)
    skip = int(table == "feature-table.tsv")
    theirs = pd.read_csv(folder / table, sep="\t", index_col=0, skiprows=skip, nrows=300)
    theirs = theirs.drop(index="UNMAPPED", errors="ignore")
    theirs = theirs if theirs.index[0] in ours.samples else theirs.T
    np.testing.assert_allclose(ours.to_frame().loc[theirs.index, theirs.columns], theirs, 1e-9)


def test_real_tables_with_annotations_inside(data):
    paths = [data / "tables/crc-vogtmann" / name for name in ("species.csv.gz", "ko.csv.gz")]
    cohort = load_cohort(paths, features=["^Otu", r"^K\d"], named=["grouped_diagnosis"])
    assert [table.values.shape for table in cohort.tables] == [(100, 1975), (100, 8695)]
    assert cohort.left_out["grouped_diagnosis"].tolist() == ["CRC"] * 3


@pytest.mark.parametrize("name", ["mpa3_merged.txt", "mpa4_merged.txt"])
def test_real_profiles_add_up_once(data, name):
    (table,) = load_cohort(data / "tables/formats/metaphlan" / name).tables
    np.testing.assert_allclose(table.values.sum(axis=1), [100] * 6, atol=0.01)
