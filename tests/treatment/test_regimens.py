import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from oncokit.assays.mirna.treatment import regimens
from oncokit.assays.mirna.treatment.regimens import RegimenMap, canonical, merge_near, respellings
from oncokit.errors import DataError

BOTH = "chemotherapy, cisplatin; radiation"


@pytest.mark.parametrize(
    "text",
    [
        "Radiation;  CHEMOTHERAPY ,Cisplatin;",
        "chemo, cis-platinum; radiotherapy",
        "chemotherapy, cisplatine; radiation; radiation",
        "cisplatin + radiation",
        "radiation, Platinol (cisplatin)",
        "chemotherapy: cisplatin\nradiation",
        "chemotherapy,\u00a0cispaltin; radiation.",
    ],
)
def test_spellings_of_one_regimen(text):
    assert canonical(text) == BOTH


def test_drugs_listed_together_or_apart():
    forms = ["taxol/carboplatin", "chemotherapy, paclitaxel, carboplatin", "carbo & paciltaxel"]
    assert set(map(canonical, forms)) == {"chemotherapy, carboplatin; chemotherapy, paclitaxel"}


def test_different_drugs_never_merge():
    drugs = """cisplatin carboplatin oxaliplatin iproplatin afatinib apatinib lapatinib doxorubicin
        detorubicin daunorubicin doxil paclitaxel nab-paclitaxel docetaxel il-2 il-12 prednisone
        prednisolone vincristine vinblastine avastin avastin/placebo azd6244 azd6245 drug-a drug-b
        lomustine laromustine""".split()  # noqa: SIM905
    assert len({canonical(f"chemotherapy, {drug}") for drug in drugs}) == len(drugs)


def test_every_name_in_the_vocabulary_reads_as_its_own_drug():
    rows = (regimens.resources.files(regimens.__package__) / "drugs.tsv").read_text().splitlines()
    for kind, drug, others in (row.split("\t") for row in rows[1:]):
        for name in filter(None, [drug, *others.split("|")]):
            assert canonical(name) == ", ".join(filter(None, [kind, drug]))


WORDS = [
    "chemo",
    "radiation",
    "Taxol",
    "cisplatin",
    "XL-184",
    "surgery",
    "é",
    "<b>",
    "brachytherapy",
]
CLAUSES = st.lists(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(", ".join), max_size=4
)


@given(CLAUSES, st.randoms())
def test_canonical_form_ignores_order_and_case_and_is_stable(clauses, random):
    form = canonical("; ".join(clauses))
    assert canonical(" ;".join(random.sample(clauses, len(clauses))).upper()) == form
    assert canonical(form) == form


def test_each_merge_is_told():
    assert respellings("Chemotherapy, Taxol; radiation") == {("taxol", "paclitaxel")}


def test_overlong_text_is_refused():
    with pytest.raises(DataError, match="limit"):
        canonical("a" * 2000)


def test_the_papers_rule_merges_different_drugs():
    names = ["chemotherapy, cisplatin"] * 2 + ["chemotherapy, carboplatin", "x" * 60]
    assert merge_near(names, 25) == {"chemotherapy, carboplatin": "chemotherapy, cisplatin"}


def edits(a, b):
    row = list(range(len(b) + 1))
    for i, left in enumerate(a, 1):
        above, row = row, [i]
        for j, right in enumerate(b, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (left != right)))
    return row[-1]


@given(st.lists(st.text("abcd", min_size=1, max_size=30), min_size=1, max_size=8, unique=True))
def test_map_is_classical_scaling(names):
    squared = np.array([[edits(a, b) ** 2 for a in names] for b in names], float)
    centring = np.eye(len(names)) - 1 / len(names)
    values = np.linalg.eigvalsh(-centring @ squared @ centring / 2)[::-1][:3].clip(0)
    places = RegimenMap.of(names).place(names)
    assert np.allclose(places.T @ places, np.diag(np.pad(values, (0, 3 - len(values)))), atol=1e-5)


def test_a_new_regimen_lands_at_its_distances():
    places = RegimenMap.of(["a", "aaa", "a" * 9]).place(["a", "a" * 5, "a" * 12])
    assert np.allclose(pdist(places), [4, 11, 7])
