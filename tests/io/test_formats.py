import gzip
import io
import json
import shutil
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from oncokit.errors import DataError, UsageError
from oncokit.io import cells
from oncokit.io.cohort import load_cohort
from oncokit.io.convert import convert
from oncokit.io.files import Upload
from oncokit.io.h5ad import h5ad_bytes, read_h5ad
from oncokit.io.table import Table

FRAME = pd.DataFrame({"f1": [1.234, 20], "f2": [np.nan, 3]}, pd.Index(["007", "2.10"], name="id"))
LABELS = pd.Series({"007": "x", "2.10": "y"}, name="dx")
TAXA = {"o1": "d__B; p__F; g__X", "o2": "d__B; p__F; g__Y", "o3": "d__B; p__G; g__"}
OTUS = pd.DataFrame([[1, 2, 4], [0, 5, 7]], ["A", "B"], list(TAXA))


def read(source, **options):
    return load_cohort(source, **options).tables[0].to_frame()


def same(frame, expected):
    assert (list(frame.index), list(frame.columns)) == (list(expected.index), list(expected))
    np.testing.assert_array_equal(frame, expected)


def biom_table():
    import biom

    taxonomy = [{"taxonomy": lineage.split("; ")} for lineage in TAXA.values()]
    return biom.Table(
        OTUS.T.to_numpy(), list(TAXA), ["A", "B"], taxonomy, [{"dx": "x"}, {"dx": "y"}]
    )


def biom_hdf5():
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        biom_table().to_hdf5(file, "test")
    return buffer.getvalue()


def artifact(kind, name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("uuid/metadata.yaml", f"uuid: uuid\ntype: {kind}\n")
        archive.writestr(f"uuid/data/{name}", content)
    return buffer.getvalue()


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("writer", ["to_excel", "to_parquet", "to_feather"])
def test_typed_files_either_way_round_under_any_name(tmp_path, writer, turned):
    frame = FRAME.T.rename_axis("name").reset_index() if turned else FRAME.reset_index()
    getattr(frame, writer)(tmp_path / "t.xlsx")
    same(read((tmp_path / "t.xlsx").rename(tmp_path / "t.txt"), metadata=LABELS), FRAME)


def test_a_workbook_as_people_lay_it_out(tmp_path):
    import openpyxl

    book, path = openpyxl.Workbook(), tmp_path / "study.xlsx"
    book.active["A1"] = "Read me first"
    rows = [["Counts"], [], ["id", 'a "b"', "c\nd"], [1, 5, 1e-7], [2, 6, "#N/A"], [3, 7, 1]]
    counts, people = book.create_sheet("Counts"), book.create_sheet("People")
    for row in rows:
        counts.append([None, *row])
    for row in [["id", "dx", "seen"], [1, "CRC", pd.Timestamp("2024-03-01")], [2], [3, "ctl"]]:
        people.append(row)
    people.merge_cells("B2:B3")
    book.save(path)
    cohort = load_cohort(path, metadata=f"{path}#People")
    expected = pd.DataFrame({'a "b"': [5, 6, 7], "c d": [1e-7, np.nan, 1]}, list("123"))
    same(cohort.tables[0].to_frame(), expected)
    assert cohort.annotations["dx"].tolist() == ["CRC", "CRC", "ctl"]
    assert cohort.annotations.loc["1", "seen"] == "2024-03-01"
    assert "read the sheet 'Counts'" in cohort.notes[0]
    with pytest.raises(UsageError, match="Did you mean 'People'"):
        load_cohort(f"{path}#people")


@pytest.mark.parametrize("form", ["json", "hdf5", "classic", "qza", "object"])
def test_biom(write, form):
    classic = {
        "header_key": "taxonomy",
        "header_value": "taxonomy",
        "metadata_formatter": "; ".join,
    }
    source = {
        "json": lambda: write(biom_table().to_json("test"), "t.biom.gz"),
        "hdf5": lambda: write(biom_hdf5()),
        "classic": lambda: write(biom_table().to_tsv(**classic)),
        "qza": lambda: write(artifact("FeatureTable[Frequency]", "t.biom", biom_hdf5())),
        "object": biom_table,
    }[form]()
    same(read(source), OTUS)
    assert read(source, rank="phylum").to_dict("list") == {"d__B;p__F": [3, 5], "d__B;p__G": [4, 7]}
    if form != "classic":
        assert load_cohort(source, where={"dx": "y"}).samples == ("B",)


@pytest.mark.parametrize("lineage", ["B;F;C", "D_0__B;D_1__F;D_2__C", "k__B; p__F; c__C"])
def test_a_taxonomy_beside_the_table(write, lineage):
    text = f"Feature ID\tTaxon\tConfidence\no1\t{lineage}\t1\no2\t{lineage}\t1\no3\tUnassigned\t1\n"
    taxonomy = write(artifact("FeatureData[Taxonomy]", "taxonomy.tsv", text), "taxonomy.qza")
    by_phylum = read([OTUS, taxonomy], rank="phylum").to_dict("list")
    assert by_phylum == {"k__B;p__F": [3, 5], "k__Unassigned": [4, 7]}
    with pytest.raises(UsageError, match="--rank phylum needs lineages"):
        read(OTUS, rank="phylum")
    with pytest.raises(DataError, match="no table has any of those"):
        read([FRAME, taxonomy])


@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_reads_ours_and_we_read_its(tmp_path, storage):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame(
        {"dx": pd.Categorical(["é", None]), "age": pd.array([None, 61], "Int64"), "n": [0.5, 2]},
        index=["A", "B"],
    )
    theirs = anndata.AnnData(storage(OTUS.to_numpy(np.float32)), obs, OTUS.T[[]])
    theirs.layers["doubled"] = 2 * theirs.X
    theirs.write_h5ad(path := tmp_path / "t.h5ad", compression="gzip")
    for source in (path, theirs):
        same(read(source), OTUS)
        found = load_cohort(source).annotations.fillna("gap").to_dict("list")
        assert found == {"dx": ["é", "gap"], "age": ["gap", "61"], "n": ["0.5", "2"]}
    same(read(f"{path}#doubled"), 2 * OTUS)

    path.write_bytes(h5ad_bytes(Table("t", ("A", "B"), tuple(TAXA), theirs.X), obs, uns={"a": "b"}))
    back = anndata.read_h5ad(path)
    same(back.to_df(), OTUS)
    assert (back.obs["dx"].iloc[0], back.obs["age"].iloc[1], back.uns) == ("é", 61, {"a": "b"})
    assert read_h5ad(path).uns == {"a": "b"}


@pytest.mark.parametrize("name", ["t.h5ad", "t.tsv.gz"])
def test_wide_sparse_tables_stay_sparse_through_convert(cli, name):
    values = sparse.csr_array(
        (np.arange(20) + 1, (range(20), range(0, 250_000, 12_500))), (20, 250_000)
    )
    ids = tuple(f"s{i:02}" for i in range(20)), tuple(f"f{j}" for j in range(250_000))
    with open("in.h5ad", "wb") as file:  # noqa: PTH123
        file.write(h5ad_bytes(Table("t", *ids, values)))
    assert cli("convert", "in.h5ad", "--out", name)[0] == 0
    (table,) = load_cohort(name).tables
    assert table.values.indptr.dtype == np.int64
    assert (table.samples, table.features) == ids
    assert (table.values != values).nnz == 0


def test_sparse_frames(monkeypatch):
    monkeypatch.setattr(cells, "SPARSE_FROM_CELLS", 10)
    frame = pd.DataFrame(np.eye(5), list("abcde"), list("vwxyz"))
    (table,) = load_cohort(frame.astype(pd.SparseDtype(float, 0))).tables
    assert table.is_sparse
    same(table.to_frame(), frame)


GEO = """!Series_title\t"A, b"

!Sample_title\t"one"\t"two"
!Sample_geo_accession\t"GSM1"\t"GSM2"
!Sample_characteristics_ch1\t"disease state: CRC"\t"age: 50"
!Sample_characteristics_ch1\t"age: 61"\t"disease state: normal"
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"
{}!series_matrix_table_end
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_geo(write, ending):
    cohort = load_cohort(
        write(GEO.format('"1_at"\t-1.125\tnull\n"7"\t2\t3\n').replace("\n", ending))
    )
    expected = pd.DataFrame({"1_at": [-1.125, np.nan], "7": [2, 3]}, ["GSM1", "GSM2"])
    same(cohort.tables[0].to_frame(), expected)
    assert cohort.annotations.loc["GSM2"].tolist() == ["two", "normal", "50"]
    empty = write(GEO.format("").replace("\n", ending))
    with pytest.raises(DataError, match=r"empty table.*supplementary"):
        load_cohort(empty)
    by_title = load_cohort(write("gene,two,one\ng,1,2\n", "c.csv"), metadata=empty).annotations
    assert by_title["disease state"].to_dict() == {"one": "CRC", "two": "normal"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: biom_hdf5()[:-4000], "truncated or damaged"),
        (lambda: biom_table().to_json("test")[:-40], "truncated or damaged"),
        (lambda: FRAME.to_parquet()[:-20], "truncated or damaged"),
        (lambda: artifact("FeatureTable[Frequency]", "t.biom", biom_hdf5())[:-90], "truncated"),
        (lambda: artifact("Phylogeny[Rooted]", "tree.nwk", "(a,b);"), "type Phylogeny"),
        (lambda: json.dumps({"a": 1}), "not a BIOM table"),
        (lambda: GEO.format("a\t1\t2\n")[:-26], "cut short"),
        (lambda: GEO.format("a\t1\tlow\n"), "sample 'GSM2' has 'low' for 'a'"),
        (
            lambda: h5ad_bytes(Table("t", ("A",), ("f",), np.full((1, 1), np.inf))),
            "'A' has infinity",
        ),
    ],
)
def test_broken_files(write, content, message):
    with pytest.raises(DataError, match=message) as error:
        load_cohort(write(content()))
    assert "table.tsv" in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "miRNA_ID\tread_count\treads_per_million_miRNA_mapped\tcross-mapped\nm1\t5\t9.5\tN\nm2\t0\t0\tY",
        "m1,5\nm2,0\n",
        "miRNA;count\r\nm1;5\r\nm2;0\r\n",
        "m1,m2\n5,0\n",
        "id,m1,m2\nA,5,0\n",
    ],
)
def test_one_sample_from_memory(text):
    upload = Upload("p.txt", gzip.compress(text.encode()), text_only=True)
    assert read(upload, known_features=["m1", "m2"]).to_dict("list") == {"m1": [5], "m2": [0]}


def test_uploads_keep_their_limits():
    with pytest.raises(DataError, match="limit for one file"):
        load_cohort(Upload("p", gzip.compress(b"m1,5\n" * 1000), limit=1000))
    with pytest.raises(DataError, match="not delimited text"):
        load_cohort(Upload("p", biom_hdf5(), text_only=True))


NAMES = st.text("ab1 ,;'\"=+-@<é", min_size=1, max_size=5).map(lambda name: name.strip() + "z")


@pytest.mark.parametrize("suffix", [".tsv", ".csv.gz", ".parquet", ".h5ad"])
@given(
    names=st.lists(NAMES, min_size=7, max_size=7, unique=True),
    values=st.lists(st.floats(allow_infinity=False) | st.just(1.125), min_size=6, max_size=6),
)
def test_what_convert_writes_reads_back_the_same(tmp_path_factory, suffix, names, values):
    frame = pd.DataFrame(np.reshape(values, (2, 3)), sorted(names[:2]), names[2:5])
    path = tmp_path_factory.getbasetemp() / f"t{suffix}"
    convert(frame, metadata=pd.Series(names[5:], frame.index, name="dx"), out=path, force=True)
    cohort = load_cohort(path, named=["dx"])
    same(cohort.tables[0].to_frame(), frame)
    assert cohort.annotations["dx"].tolist() == names[5:]


def test_convert_guards_formulas_and_files(cli, write, tmp_path):
    table = write("sample,=cmd()\n-a,-1\n")
    assert cli("convert", table, "--out", "o.csv")[0] == 0
    assert cli("convert", write("sample,f\nB,2\n"), "--out", "o.csv")[0] == 2
    assert (tmp_path / "o.csv").read_text() == "sample,'=cmd()\n'-a,-1\n"


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("biom/Aggregated_humanization2.biom", (27, 151)),
        ("biom/rich_sparse_otu_table_hdf5.biom", (6, 5)),
        ("qiime2/table.qza", (34, 770)),
        ("geo-series-matrix/GSE26471_series_matrix.txt.gz", (1, 54_675)),
        ("h5ad/anndata_v0.7.8.h5ad", (30, 20)),
        ("gdc", (4, 1881)),
        ("humann/humann3_genefamilies.tsv", (1, 559)),
        ("humann/rename_table-builtin_ko_output.txt", (2, 1)),
        ("kraken-bracken/2612_pe-ERR5766176-db1_S.tsv", (1, 2)),
    ],
)
def test_real_files(data, name, shape):
    assert read(data / "tables/formats" / name).shape == shape


def test_real_profiles_equal_their_merged_table(data, tmp_path):
    folder = data / "tables/formats/metaphlan"
    for path in folder.glob("SRS*"):
        shutil.copy(path, tmp_path)
    ours = read(tmp_path)
    same(ours, read(folder / "mpa4_merged.txt").loc[ours.index, ours.columns])


@pytest.mark.parametrize(("rank", "code"), [(None, "S"), ("genus", "G"), ("phylum", "P")])
@pytest.mark.parametrize("name", ["sample_01.report.txt", "bracken_report.txt"])
def test_real_kraken_reports(data, name, rank, code):
    path = data / "tables/formats/kraken-bracken" / name
    rows = pd.read_csv(path, sep="\t", header=None)
    rows = rows[rows[3] == code]
    ours = read(path, rank=rank).iloc[0].rename(lambda name: name.rpartition("__")[2])
    assert ours.to_dict() == dict(zip(rows[5].str.strip(), rows[1], strict=True))
