import hashlib

import pandas as pd
import pytest

from oncokit.errors import DataError, UsageError
from oncokit.io.cohort import load_cohort
from oncokit.io.outcome import define_outcome, find_groups
from oncokit.io.samplesheet import is_sheet, load_samples, sample_files, sheet_of, with_checksums

COUNTS = "gene,1,2,3\nf1,5,6,7\nf2,1,1,1\n"
SAMPLES = "sample,patient\n1,3\n2,3\n3,1\n"
PATIENTS = "patient_id,dx\n1,ctl\n2,unused\n3,CRC\n"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("prefix", ["", "P"])
def test_patients_join_through_their_column_even_where_ids_collide(write, order, prefix):
    samples = write(SAMPLES.replace(",3", f",{prefix}3").replace(",1", f",{prefix}1"), "s.csv")
    patients = write(PATIENTS.replace("\n", f"\n{prefix}", 3), "p.csv")
    cohort = load_cohort(write(COUNTS), metadata=[samples, patients][::order])
    assert cohort.annotations["dx"].tolist() == ["CRC", "CRC", "ctl"]


def test_patients_join_through_the_table(write):
    table = write("tube,patient,f1\nA,P3,5\nB,P3,6\nC,P1,7\nD,P9,8\n")
    cohort = load_cohort(table, metadata=write("patient,dx\nP1,ctl\nP3,CRC\n", "p.csv"))
    assert cohort.annotations["dx"].to_dict() == {"A": "CRC", "B": "CRC", "C": "ctl"}
    assert find_groups(cohort, None)[0].tolist() == ["P3", "P3", "P1"]
    with pytest.raises(DataError, match="several rows for 'P1'"):
        load_cohort(table, metadata=write("patient,dx\nP1,ctl\nP1,CRC\nP3,CRC\n", "p.csv"))


def test_tcga_barcodes_find_their_patients_and_stay_together(write):
    table = write(",TCGA-AA-0001-01A,TCGA-AA-0001-11A,TCGA-AA-0002-01A\nf1,1,2,3\nf2,1,1,1\n")
    rows = ["uuid\tbcr_patient_barcode\tsex", "uuid\tbcr_patient_barcode\tgender"]
    rows += ["CDE_ID:\tCDE_ID:1\tCDE_ID:2", "u2\tTCGA-AA-0002\tMALE", "u1\tTCGA-AA-0001\tFEMALE"]
    cohort = load_cohort(table, metadata=write("\n".join(rows), "clinical.txt"))
    assert cohort.annotations["sex"].tolist() == ["FEMALE", "FEMALE", "MALE"]
    assert find_groups(cohort, None)[0].tolist() == ["TCGA-AA-0001"] * 2 + ["TCGA-AA-0002"]


@pytest.fixture
def reads(write):
    return [write(f"@r\n{'ACGT'[i]}\n+\nI\n", f"{i}.fq") for i in range(4)]


@pytest.mark.parametrize(
    "header", ["sample,reads,reads2,patient", "Sample,fastq_1,fastq_2,patient"]
)
def test_a_sample_sheet(write, reads, header):
    sheet = write(f"{header}\n02,2.fq,,P1\n01,0.fq,.\\1.fq,P3\n03,lost.fq,,P2\n", "sheet.csv")
    patients = write("patient,dx\nP1,ctl\nP2,other\nP3,CRC\n", "p.csv")
    cohort = load_samples([sheet, patients], ["reads"], ["reads2"], where={"dx": ["CRC", "ctl"]})
    cohort, labels, _ = define_outcome(cohort, "dx", "CRC")
    assert (cohort.samples, labels.tolist()) == (("01", "02"), [1, 0])
    assert sample_files(cohort, "reads") == [reads[0], reads[2]]
    assert sample_files(cohort, "reads2") == [reads[1], None]
    checksums = with_checksums(cohort, "reads", "reads2").inputs
    assert checksums[str(reads[1])] == hashlib.sha256(reads[1].read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,reads\nA,0.fq\nB,lost.fq\n", r"lost\.fq \('reads' of sample 'B'\) does not exist"),
        ("sample,reads\nA,0.fq\nB,\n", "'reads' is empty for 'B'"),
        ("sample,reads\nA,0.fq\nB,./0.fq\n", "given twice, for 'A', 'B'"),
        ("sample,reads,reads2\nA,0.fq,0.fq\n", "given twice"),
        ("sample,reads\nA,0.fq\nA,1.fq\n", "'A' occurs more than once"),
        ("sample,reads\nA,0.fq\n,1.fq\n", "has no sample id"),
        ("sample,file\nA,0.fq\n", "needs the columns 'sample', 'reads'"),
    ],
)
def test_broken_sample_sheets(write, reads, text, message):
    with pytest.raises(DataError, match=message):
        load_samples(write(text, "sheet.csv"), ["reads"], ["reads2"])


def test_specimens_may_share_a_cube_but_not_its_mask_too(reads):
    sheet = pd.DataFrame({"sample": ["A", "B"], "cube": reads[0], "mask": reads[1:3]})
    assert load_samples(sheet, ["cube"], ["mask"]).samples == ("A", "B")
    with pytest.raises(DataError, match="given twice"):
        load_samples(sheet.assign(mask=reads[1]), ["cube"], ["mask"])


def test_a_sheet_is_told_from_data(write, reads):
    assert is_sheet(write("Sample;FASTQ_1\nA;0.fq\n"))
    assert is_sheet(sheet_of(reads, "cube"), "cube")
    assert not is_sheet(write("sample,reads,marker\nA,1000,2\n"))
    assert not is_sheet(reads[0])


def test_files_given_one_by_one(reads):
    assert load_samples(sheet_of(reads[:2], "reads"), ["reads"]).samples == ("0", "1")
    with pytest.raises(UsageError, match="sample name '0'"):
        sheet_of([reads[0], "other/0.fq.gz"], "reads")
