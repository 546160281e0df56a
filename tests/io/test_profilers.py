import numpy as np
import pandas as pd
import pytest

from oncokit.errors import DataError
from oncokit.io.cohort import load_cohort

METAPHLAN = (
    "#mpa_v31\n#/bin/metaphlan a.fq, b.fq\n#SampleID\tMetaphlan_Analysis\n"
    "#clade_name\tNCBI_tax_id\trelative_abundance\tadditional_species\n"
    "k__B\t2\t100\t\nk__B|s__One\t2|3\t{}\tk__B|s__X,k__B|s__Y\nk__B|s__{}\t2|4\t{}\n"
)
METAPHLAN_2 = "#SampleID\tMetaphlan2_Analysis\ns__One\t{}\ns__{}\t{}\n"
KRAKEN = (
    " 5.00\t9\t9\tU\t0\tunclassified\n95.00\t99\t0\tR\t1\troot\n95.00\t99\t0\tD\t2\t  B\n"
    "50.00\t{0}\t1\tG\t5\t    G\n50.00\t{0}\t1\tS\t3\t      One\n"
    " 1.00\t1\t1\tS1\t7\t        One K12\n"
    "40.00\t{2}\t0\tD1\t6\t    no rank\n40.00\t{2}\t2\tS\t4\t      {1}\n"
)
BRACKEN = (
    "name\ttaxonomy_id\ttaxonomy_lvl\tkraken_assigned_reads\tadded_reads\tnew_est_reads\t"
    "fraction_total_reads\nOne\t3\tS\t1\t1\t{}\t0.5\n{}\t4\tS\t1\t1\t{}\t0.5\n"
)
HUMANN = "# Gene Family\t{3}_Abundance-RPKs\nUNMAPPED\t9\nOne\t{0}\nOne|g__A.s__B\t{0}\n{1}\t{2}\n"
GDC = (
    "miRNA_ID\tread_count\treads_per_million_miRNA_mapped\tcross-mapped\n"
    "One\t{}\t1.5\tN\n{}\t{}\t2.5\tY\n"
)
# A file's text and its name, its features' names, and the value of one that it does not list.
KINDS = {
    "MetaPhlAn": (METAPHLAN, "{}_profile.txt", "k__B|s__One k__B|s__Two k__B|s__Three", 0),
    "MetaPhlAn 2": (METAPHLAN_2, "{}.txt", "s__One s__Two s__Three", 0),
    "Kraken": (KRAKEN, "{}.kraken2.report.txt", "d__B|g__G|s__One d__B|s__Two d__B|s__Three", 0),
    "Bracken": (BRACKEN, "{}.bracken", "One Two Three", 0),
    "HUMAnN": (HUMANN, "{}_genefamilies.tsv.gz", "One Two Three", 0),
    "GDC": (GDC, "{}.mirbase21.mirnas.quantification.txt", "One Two Three", np.nan),
    "HTSeq": ("One\t{}\n{}\t{}\n__no_feature\t0\n", "{}.counts", "One Two Three", np.nan),
    "with a header": ("gene,count\nOne,{}\n{},{}\n", "{}.csv", "One Two Three", 0),
}  # fmt: skip


def two_files(write, kind, saved=str):
    text, name, _, _ = KINDS[kind]
    rows = [(60, "Two", 40, "007"), (30, "Three", 70, "B.2")]
    return [write(saved(text.format(*row)), name.format(row[3])) for row in rows]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")])
@pytest.mark.parametrize("as_folder", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_one_file_for_each_sample(write, tmp_path, kind, as_folder, saved):
    paths = two_files(write, kind, saved)
    metadata = write("id\tage\n007\t50\nB.2\t60\n", "people.tsv")
    write("Finished, at last\n", "run.log")
    (table,) = load_cohort(tmp_path if as_folder else paths, metadata=metadata).tables
    features, absent = KINDS[kind][2:]
    assert (table.samples, table.features) == (("007", "B.2"), tuple(features.split()))
    np.testing.assert_array_equal(table.values, [[60, 40, absent], [30, absent, 70]])


@pytest.mark.parametrize("kind", ["MetaPhlAn", "Kraken", "Bracken", "GDC", "HTSeq"])
def test_files_that_went_through_a_spreadsheet(write, kind):
    def saved(text):
        for name in ("read_count", "relative_abundance", "new_est_reads", "taxonomy_id"):
            text = text.replace(name, name.replace("_", " ").title())
        return "Results of March\n" + text.replace("\t", ";")

    (table,) = load_cohort(two_files(write, kind, saved)).tables
    assert table.values[:, 0].tolist() == [60, 30]


def test_a_table_is_not_taken_for_a_kraken_report(write):
    path = write("sample\tf1\tf2\tsex\tf3\tdx\n1\t65\t170\tF\t1\tCRC\n")
    assert load_cohort(path, named=["dx"]).tables[0].features == ("f1", "f2", "f3")


def test_a_count_with_a_thousands_point_is_refused(write):
    with pytest.raises(DataError, match=r"36\.075 is not whole"):
        load_cohort(write(GDC.format("36.075", "Two", 4)))


def test_each_profiler_gives_a_table_of_its_own(write):
    cohort = load_cohort([*two_files(write, "MetaPhlAn"), *two_files(write, "HUMAnN")])
    assert [table.values.shape for table in cohort.tables] == [(2, 3), (2, 3)]
    lists = [write("species\tA\nx\t1\n", "a.tsv"), write("ko\tA\nK1\t2\n", "b.tsv")]
    assert [table.samples for table in load_cohort(lists).tables] == [("A",), ("A",)]


@pytest.mark.parametrize(
    ("kind", "spelling"),
    [("MetaPhlAn", "{}_profile"), ("GDC", KINDS["GDC"][1]), ("HUMAnN", "{}_Abundance-RPKs")],
)
def test_metadata_may_spell_ids_as_the_files_do(write, kind, spelling):
    labels = pd.Series({spelling.format("B.2"): "y", spelling.format("007"): "x"}, name="dx")
    cohort = load_cohort(two_files(write, kind), metadata=labels)
    assert cohort.annotations["dx"].tolist() == ["x", "y"]
    assert cohort.tables[0].values[:, 0].tolist() == [60, 30]


def test_subfolders_name_samples_and_classes(write, tmp_path):
    for index, place in enumerate(["tumour/a", "tumour/b", "normal/c"]):
        (tmp_path / place).mkdir(parents=True)
        write(GDC.format(index, "Two", 1), f"{place}/mirnas.quantification.txt")
    write("id\tfilename\tmd5\n", "MANIFEST.txt")
    cohort = load_cohort(tmp_path)
    assert cohort.annotations["folder"].to_dict() == {"a": "tumour", "b": "tumour", "c": "normal"}
    assert len(cohort.inputs) == 3


def test_folders_are_one_table_unless_they_share_samples(write, tmp_path):
    for place in ["tumour/A", "tumour/B", "normal/C", "again/A", "again/B"]:
        (tmp_path / place).parent.mkdir(exist_ok=True)
        write(BRACKEN.format(1, "Two", 1), f"{place}.bracken")
    cohort = load_cohort([tmp_path / "tumour", tmp_path / "normal"])
    assert cohort.annotations["folder"].to_dict() == {"A": "tumour", "B": "tumour", "C": "normal"}
    tables = load_cohort([tmp_path / "tumour", tmp_path / "again"]).tables
    assert [table.name for table in tables] == ["tumour", "again"]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "C.kraken2.report.txt", "empty or of another format"),
        (KRAKEN.format(1, "Two", 2)[:-16], "C.kraken2.report.txt", r"C\.kraken2.*line 8"),
        (KRAKEN.format(1, "Two", 2), "007_bracken_species.kreport", "'007' occurs more than once"),
        (BRACKEN.format(1, "Two", 2), "C.bracken", "mixes"),
    ],
)
def test_a_folder_never_loses_or_doubles_a_sample(write, tmp_path, text, name, message):
    two_files(write, "Kraken")
    write(text, name)
    with pytest.raises(DataError, match=message):
        load_cohort(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "name\ttaxonomy_id\ttaxonomy_lvl\tA_num\tA_frac\tB_num\tB_frac\nOne\t3\tS\t5\t1.0\t7\t1.0\n",
        "miRNA_ID,read_count_A,reads_per_million_miRNA_mapped_A,read_count_B\nOne,5,1.5,7\n",
        "# Pathway\tA_Abundance\tB_Abundance\nUNINTEGRATED\t1\t1\nOne\t5\t7\nOne|g__X\t5\t7\n",
        "#Number of Samples: 2\n#Total Number of Reads: 12\n#A\ta.txt\n#B\tb.txt\n"
        "#perc\ttot_all\ttot_lvl\t1_all\t1_lvl\t2_all\t2_lvl\tlvl_type\ttaxid\tname\n"
        "100.0\t12\t0\t5\t0\t7\t0\tG\t2\t  G\n100.0\t12\t12\t5\t5\t7\t7\tS\t3\t    One\n",
    ],
)
def test_merged_tables_keep_one_column_for_each_sample(write, text):
    (table,) = load_cohort(write(text)).tables
    assert (table.samples, table.values.tolist()) == (("A", "B"), [[5], [7]])


@pytest.mark.parametrize(
    "text",
    [
        "100.00\t9\t1\t50\t40\tG\t2\t  G\n90.00\t8\t8\t50\t40\tS\t3\t    One\n",
        "100,00;9;1;G;2;G\n90,00;8;8;S;3;One\n",
        "%\treads\ttaxReads\tkmers\tdup\tcov\ttaxID\trank\ttaxName\n"
        "100\t9\t1\t5\t1\tNA\t2\tgenus\t  G\n90\t8\t8\t5\t1\tNA\t3\tspecies\t    One\n",
    ],
)
def test_kraken_with_minimizers_resaved_or_from_krakenuniq(write, text):
    assert load_cohort(write(text)).tables[0].to_frame().to_dict("list") == {"g__G|s__One": [8]}
