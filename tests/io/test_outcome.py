import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncokit.errors import DataError, UsageError
from oncokit.io.cohort import load_cohort
from oncokit.io.outcome import class_labels, define_outcome, find_groups, strata_levels


def cohort_of(**columns):
    metadata = pd.DataFrame(columns).rename(index=lambda i: f"s{i:02}")
    return load_cohort(pd.DataFrame({"f": 1}, index=metadata.index), metadata=metadata)


def test_spellings_are_one_class_and_gaps_are_no_class():
    cohort = cohort_of(dx=["CRC", "crc ", "", "ctl", "NA", "[Not Available]", "CRC", "Ctl"])
    kept, labels, names = define_outcome(cohort, "dx", ["Crc"])
    assert kept.samples == ("s00", "s01", "s03", "s06", "s07")
    assert (labels.tolist(), labels.dtype, names) == ([1, 1, 0, 1, 0], "int8", ("Ctl", "CRC"))
    assert "3 samples with no value in 'dx'" in kept.notes[-1]


def test_numbers_as_labels():
    assert define_outcome(cohort_of(y=["1.0", "0", "1"]), "y", [1])[1].tolist() == [1, 0, 1]


def test_a_third_value_needs_control():
    cohort = cohort_of(dx=["CRC", "adenoma", "ctl"])
    with pytest.raises(UsageError, match="--control"):
        define_outcome(cohort, "dx", ["CRC"])
    kept, labels, _ = define_outcome(cohort, "dx", ["CRC"], ["ctl"])
    assert labels.tolist() == [1, 0]
    assert "neither class: 1 adenoma" in kept.notes[-1]
    with pytest.raises(UsageError, match="both --case and --control"):
        define_outcome(cohort, "dx", ["CRC"], ["crc"])


def test_one_class_only():
    cohort = cohort_of(dx=["ctl", "ctl"])
    with pytest.raises(UsageError, match="no sample has 'CRC'"):
        define_outcome(cohort, "dx", ["CRC"])
    with pytest.raises(DataError, match="Every labelled sample is a case"):
        define_outcome(cohort, "dx", ["ctl"])
    _, labels, names = define_outcome(cohort, "dx", ["CRC"], both=False)
    assert (labels.tolist(), names) == ([0, 0], ("ctl", "CRC"))


def test_intersection_losses_are_counted_by_class():
    labels = pd.Series(dict(zip("ABCDE", ["CRC", "ctl", "CRC", "crc", "ctl"], strict=True)))
    tables = [pd.DataFrame({"f": 1}, index=list(ids)) for ids in ("ABCD", "ABE")]
    kept, _, _ = define_outcome(load_cohort(tables, metadata=labels), "label", ["CRC"])
    assert kept.samples == ("A", "B")
    assert "2 CRC, 1 ctl" in kept.notes[-1]


def test_many_classes():
    kept, codes, names = class_labels(cohort_of(t=["T10", "T2", None, "t2", "T2"]), "t")
    assert (len(kept.samples), codes.tolist(), names) == (4, [1, 0, 0, 0], ("T2", "T10"))


@pytest.mark.parametrize("name", ["subjectID", "patient_id", "Donor", "bcr_patient_barcode"])
def test_groups_are_found(name):
    cohort = cohort_of(**{name: ["p1", "p1", "s03", "", ""]})
    ids, column, note = find_groups(cohort, None)
    assert (column, ids[0], ids[1], len(set(ids))) == (name, "p1", "p1", 4)
    assert "--group none" in note
    assert find_groups(cohort, "none")[0].tolist() == list(cohort.samples)


def test_columns_that_are_not_groups():
    cohort = cohort_of(patient=["p1", "p2", "p3"], patient_age=[5, 5, 6], specimen=list("aab"))
    assert find_groups(cohort, None)[1:] == (None, None)


def test_patients_come_before_their_specimens():
    cohort = cohort_of(specimen=["x1", "x1", "x2", "x3"], patient=["p1", "p1", "p1", "p2"])
    assert find_groups(cohort, None)[1] == "patient"


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["10", "2.0", "", "-1", "2"], ["-1", "2", "10", "unknown"]),
        (["IV", "IIb", "I", "III", "IIa"], ["I", "IIa", "IIb", "III", "IV"]),
        (["male", "Male", "male", "Unknown", "female"], ["female", "male", "unknown"]),
        (list(range(40, 81)), ["< 50", "50 to < 60", "60 to < 70", "≥ 70"]),
    ],
)
def test_strata(values, levels):
    strata = strata_levels(cohort_of(x=values), "x")
    assert strata.ordered
    assert strata.categories.tolist() == levels


@given(st.lists(st.integers(-9999, 9999), min_size=9, max_size=30, unique=True))
def test_each_number_lies_in_its_range(hundredths):
    numbers = [n / 100 for n in hundredths]
    for number, level in zip(numbers, strata_levels(cohort_of(x=numbers), "x"), strict=True):
        low, _, high = level.removeprefix("≥ ").replace(" to ", "").partition("< ")
        assert float(low or "-inf") <= number < float(high or "inf")
