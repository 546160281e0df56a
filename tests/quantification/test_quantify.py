import gzip
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
import pytest
from conftest import require

import oncokit
from oncokit.assays.quantification.simulate import Community
from oncokit.io.cohort import load_cohort
from oncokit.io.reads import decode, encode, read_sequences

LENGTHS = {"a1": 1049, "a2": 2049, "a3": 1049, "b": 1049, "c": 549, "x": 1049}
ROWS = [
    (f"{name}.{i}", name, 0, 0)
    for name, n in {"a1": 10, "a2": 30, "b": 20, "c": 5, "x": 10}.items()
    for i in range(n)
]
TAXONOMY = "reference\tgenus\tspecies\tstrain\n" + "".join(
    f"{row}\n"
    for row in (
        "a1\tG\tS\tA",
        "a2\tG\tS\tA",
        "a3\tG\tS\tA",
        "a4\tG\tS\tA",
        "b\tG\tS\tB",
        "c\tG\t\tC",
    )
)


def first(frame):
    return frame.iloc[0, 1:].astype(float).to_dict()


def strains(result):
    found = {name[-5:]: value for name, value in first(result.strain).items()}
    return [found.get(f"sp{species} {strain}", 0) for species in "12" for strain in "ABC"]


@pytest.fixture
def mixture(tmp_path):
    """Three strains 1% apart in each of two species; one is absent."""
    community = Community.of(species=2, strains=3)
    sample = community.sample(np.array([[50, 10, 0], [25, 12, 3]]), 6000, np.random.default_rng(0))
    (tmp_path / "mix.bam").write_bytes(sample.bam)
    community.taxonomy().to_csv(tmp_path / "taxonomy.tsv", sep="\t", index=False)
    return community, sample, tmp_path


def test_it_agrees_with_salmon(data):
    result = oncokit.quantify(data / "reads/multimap/bee_viruses.bam")
    reads = {name.split("|")[3]: value for name, value in first(result.references).items()}
    salmon = {
        "HM067437.1": 4334.94,
        "NC_004830.2": 855.28,
        "HM067438.1": 548.51,
        "NC_006494.1": 52.27,
    }
    assert reads == pytest.approx(salmon, abs=0.02)
    assert result.quality.loc[0, ["aligned_reads", "unaligned_reads"]].tolist() == [5791, 4209]


def test_a_known_mixture_of_close_strains(mixture):
    _, sample, folder = mixture
    options = {"taxonomy": folder / "taxonomy.tsv"}
    assert strains(oncokit.quantify(folder / "mix.bam", **options)) == pytest.approx(
        sample.truth / 6000, abs=0.008
    )
    blind = first(oncokit.quantify(folder / "mix.bam", divergence=0, **options).strain)
    assert list(blind.values())[:3] == pytest.approx([0.2] * 3, abs=0.01)


def test_bowtie2_makes_the_input(mixture):
    require(shutil.which("bowtie2"), "needs bowtie2")
    community, sample, folder = mixture
    (folder / "genomes.fasta").write_bytes(community.fasta())
    for mate in (0, 1):
        (folder / f"{mate}.fq.gz").write_bytes(sample.fastq(mate))
    align = "bowtie2 -k 200 --no-mixed --no-discordant -x index -1 0.fq.gz -2 1.fq.gz"
    align += " -u 2000 -S mix.sam"
    for words in ("bowtie2-build -q -t 6 genomes.fasta index", align):
        subprocess.run(words.split(), cwd=folder, check=True, capture_output=True)
    result = oncokit.quantify(folder / "mix.sam", taxonomy=folder / "taxonomy.tsv")
    assert strains(result) == pytest.approx(sample.truth / 6000, abs=0.025)


def test_sorting_by_coordinate_changes_nothing(mixture):
    folder = mixture[2]
    pysam.sort("-o", str(folder / "sorted.bam"), str(folder / "mix.bam"))
    reads = oncokit.quantify([folder / "mix.bam", folder / "sorted.bam"]).references
    assert reads["sample"].tolist() == ["mix", "sorted"]
    assert reads.iloc[0, 1:].tolist() == reads.iloc[1, 1:].tolist()


def test_the_gpu_agrees(mixture, gpu):
    on_cpu, on_gpu = (oncokit.quantify(mixture[2] / "mix.bam", device=d) for d in ("cpu", "gpu"))
    assert on_gpu.device == "gpu"
    assert first(on_gpu.references) == pytest.approx(first(on_cpu.references), abs=0.02)


def test_only_usable_records_count_and_each_read_once(write_bam):
    rows = [("r", "b", 0, 0), ("r", "b", 256, 1), ("r", "c", 2048, 0), ("q", "c", 512, 0)]
    rows += [("u", None, 4, 0), ("p", "b", 65, 0), ("p", "b", 129, 0), ("p", "x", 321, 0)]
    result = oncokit.quantify(write_bam("s.bam", LENGTHS, rows))
    assert first(result.references) == {"b": 2}
    assert result.quality["unaligned_reads"].tolist() == [1]


FORMS = {
    "columns": TAXONOMY,
    "mixed case": TAXONOMY.replace("a3\tG\tS\tA", "a3\tG\ts\ta").replace("b\tG", "b\tg"),
    "spreadsheet": "\ufeffStrains\r\n\r\n"
    + TAXONOMY.replace("\t", ";")
    .replace("\n", "\r\n")
    .title()
    .replace("A1", "a1")
    .replace("A2", "a2")
    .replace("A3", "a3")
    .replace("\nB", "\nb")
    .replace("\nC", "\nc"),
    "quoted": pd.DataFrame([r.split("\t") for r in TAXONOMY.splitlines()]).to_csv(
        header=False, index=False, quoting=1
    ),
    "lineages": "# made by hand\n"
    + "".join(f"a{i}\tg__G; s__S; t__A\n" for i in (1, 2, 3))
    + "b\tg__G|s__S|t__B\nc\tg__G;s__;t__C",
    "genomes": "contig,genome,lineage\n"
    + "".join(f"a{i},A,g__G;s__S\n" for i in (1, 2, 3))
    + "b,B,g__G;s__S\nc,C,g__G\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_strain_is_its_reads_over_all_its_contigs(write_bam, tmp_path, form):
    (tmp_path / "t.gz").write_bytes(gzip.compress(FORMS[form].encode()))
    result = oncokit.quantify(write_bam("s.bam", LENGTHS, ROWS), taxonomy=tmp_path / "t.gz")
    # Reads per 1,000 bases: A has 40 in 4,000, of which a3 drew none; B has 20, C 10 and x 10.
    strains = {"g__G|s__S|t__A": 0.2, "g__G|s__S|t__B": 0.4, "g__G|t__C": 0.2, "UNCLASSIFIED": 0.2}
    assert first(result.strain) == pytest.approx(strains)
    species = {"g__G|s__S": 0.6, "g__G|s__G_unclassified": 0.2, "UNCLASSIFIED": 0.2}
    assert first(result.species) == pytest.approx(species)
    assert first(result.genus) == pytest.approx({"g__G": 0.8, "UNCLASSIFIED": 0.2})
    assert any("no lineage for 1 reference" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "text",
    [
        "a1\tK00001\na2\tK00001\na2\tK00002\na2\tK00002\nb\nc\tK00002\n",
        "gene,ko\na1,K00001\na2,K00001,K00002\nb,\nc,K00002\n",
        "## emapper\n#query\tname\tKEGG_ko\na1\tK00009\tko:K00001\n"
        "a2\t-\tko:K00001,ko:K00002\nb\t-\t-\nc\t-\tko:K00002\n",
    ],
)
def test_genes_sum_into_functions(write_bam, tmp_path, text):
    (tmp_path / "f").write_text(text)
    result = oncokit.quantify(write_bam("s.bam", LENGTHS, ROWS), functions=tmp_path / "f")
    expected = {"K00001": (10 + 7.5) / 65, "K00002": (7.5 + 10) / 65, "UNGROUPED": 30 / 65}
    assert first(result.ko) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"other\tg__G\n", "names none of the references"),
        (b"a1\tg__G\na1\tg__H\n", "two lineages"),
        (b"a1\tBacteria;Foo;Bar\n", "ranks of"),
        (b"", "empty"),
        ("a1\tg__G\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_taxonomy_is_explained(write_bam, tmp_path, text, message):
    (tmp_path / "t").write_bytes(text)
    with pytest.raises(oncokit.DataError, match=message):
        oncokit.quantify(write_bam("s.bam", LENGTHS, ROWS), taxonomy=tmp_path / "t")


def test_samples_share_a_catalogue_in_any_order(write_bam):
    one = write_bam("1.bam", LENGTHS, ROWS)
    turned = write_bam("2.sam", dict(reversed(LENGTHS.items())), ROWS[:10])
    assert oncokit.quantify([one, turned]).references["a1"].tolist() == [10, 10]
    with pytest.raises(oncokit.DataError, match="different references"):
        oncokit.quantify([one, write_bam("3.bam", {"a1": 1049}, ROWS[:10])])
    with pytest.raises(oncokit.DataError, match=r"4\.bam has no aligned reads"):
        oncokit.quantify([one, write_bam("4.bam", LENGTHS, [("r", None, 4, 0)])])


def test_the_demo_writes_tables_that_signature_reads(cli, tmp_path):
    status, output, _ = cli("demo", "quantify", "--out", "run")
    run = tmp_path / "run"
    assert status == 0
    assert "Warning" not in output
    assert json.loads((run / "results.json").read_text())["samples"] == 20
    tables = [run / f"{level}.tsv" for level in ("strain", "species", "ko")]
    cohort = load_cohort(tables, metadata=run / "input/metadata.tsv")
    assert [len(table.features) for table in cohort.tables] == [24, 8, 20]
    truth = pd.read_csv(run / "input/truth.tsv", sep="\t", index_col=0)
    strains = cohort.tables[0].to_frame().rename(columns=lambda name: name.rpartition("__")[2])
    assert (strains - truth).abs().to_numpy().max() < 0.02


@pytest.mark.slow
def test_real_close_strains_with_uneven_expression(tmp_path):
    """Five Staphylococcus aureus genomes, of which COL and USA300 are nearly the same."""
    files = sorted(Path("/usr/share/doc/ragout/examples/S.Aureus/references").glob("*.fasta*"))
    if not (files and shutil.which("bowtie2")):
        pytest.skip("needs Debian's ragout-examples and bowtie2")
    genomes = {file.name.split(".")[0]: read_sequences(file)[0][1] for file in files}
    (tmp_path / "g.fa").write_text("".join(f">{n}\n{s}\n" for n, s in genomes.items()))
    rng, truth, mates = np.random.default_rng(0), np.array([3000, 1000, 0, 6000, 10_000]), ["", ""]
    for (name, genome), pairs in zip(genomes.items(), truth, strict=True):
        genes, codes = rng.lognormal(0, 1.5, len(genome) // 1000 - 1), encode(genome)
        starts = 1000 * rng.choice(len(genes), pairs, p=genes / genes.sum())
        for i, start in enumerate(starts + rng.integers(1000, size=pairs)):
            piece = codes[start : start + 300] % 4 ^ (rng.random(300) < 0.003) * rng.integers(1, 4)
            for mate, read in enumerate((piece[:100], 3 - piece[:-101:-1])):
                mates[mate] += f">{name}.{i}\n{decode(read)}\n"
    for mate, text in enumerate(mates):
        (tmp_path / f"{mate}.fa").write_text(text)
    align = "bowtie2 -f -k 200 --no-mixed --no-discordant -x index -1 0.fa -2 1.fa -S s.sam"
    for words in ("bowtie2-build -q g.fa index", align):
        subprocess.run(words.split(), cwd=tmp_path, check=True, capture_output=True)
    errors = []
    for options in ({}, {"divergence": 0}):
        reads = first(oncokit.quantify(tmp_path / "s.sam", **options).references)
        errors.append(np.abs([reads.get(name, 0) for name in genomes] - truth).max() / truth.sum())
    print(f"largest error in a share: {errors[0]:.3f}, and {errors[1]:.3f} without edits")
    assert errors[0] < 0.04
