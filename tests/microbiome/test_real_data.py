"""Public cohorts, against the figures of independent scikit-learn scripts."""

import pytest

import oncokit


def area(data, folder, table, device, **options):
    result = oncokit.signature(
        data / "tables" / folder / table,
        metadata=data / "tables" / folder / "metadata.tsv",
        cv="loo-plain",
        device=device,
        **options,
    )
    assert result.extra["fits"]["unconverged"] == 0
    return result.metrics["auc"].value, len(result.signature)


def test_zeller(data, device):
    value, size = area(data, "crc-zeller", "species.tsv", device, label="Group", case="CRC")
    assert 0.69 <= value <= 0.76 and 30 <= size <= 50


def test_saliva(data, device):
    options = {"label": "Condition", "case": ["OSCC", "PreCancer"]}
    value, _ = area(data, "oral-saliva", "feature-table.tsv", device, **options)
    assert value == pytest.approx(0.74, abs=0.05)


@pytest.mark.parametrize(
    ("study", "expected"),
    [("FengQ_2015", 0.95), ("HanniganGD_2017", 0.63), ("VogtmannE_2016", 0.43)],
)
def test_one_study_of_five(data, device, study, expected):
    where = {"studyID": f"{study}.metaphlan_bugs_list.stool"}
    options = {"label": "study_condition", "case": "CRC", "where": where}
    value, _ = area(data, "crc-5-cohorts", "species.tsv.gz", device, **options)
    assert value == pytest.approx(expected, abs=0.08)


def test_studies_held_out_converge_on_nearly_square_data(data, device):
    folder = data / "tables/crc-5-cohorts"
    result = oncokit.signature(
        folder / "species.tsv.gz", metadata=folder / "metadata.tsv", label="study_condition",
        case="CRC", cv="by:studyID", bootstraps=100, device=device,
    )  # fmt: skip
    assert result.extra["fits"]["unconverged"] == 0
    assert 0.6 < result.metrics["mean_auc"].value < 0.8


def test_two_tables_that_hold_their_own_annotations(data, device):
    folder = data / "tables/crc-vogtmann"
    result = oncokit.signature(
        [folder / "species.csv.gz", folder / "ko.csv.gz"], features=["^Otu", r"^K\d"],
        label="grouped_diagnosis", case="CRC", cv=5, device=device,
    )  # fmt: skip
    assert result.samples == 100
    assert result.selection["feature"].str.match(r"Otu|K\d").all()
    assert set(result.selection["table"]) == {"species", "ko"}
