"""cuDF frames as input: the same results as from pandas, with the table left on the device."""

import numpy as np
import pandas as pd
import pytest
from nogpu.standin import DeviceArray, Namespace
from sklearn.pipeline import make_pipeline

import oncokit
from oncokit.assays.microbiome.simulate import simulate
from oncokit.compute.digest import digest
from oncokit.io.cohort import load_cohort

COHORT = simulate(18, 22, 170, 150, effect=2)
LABELS = COHORT.metadata["diagnosis"]
OPTIONS = {"label": "diagnosis", "case": "cancer", "cv": 4, "bootstraps": 40}


@pytest.fixture
def crossed(monkeypatch):
    """The shapes of the arrays that go between the host and the stand-in, either way."""
    shapes, get, put = [], DeviceArray.get, Namespace.asarray

    def fetch(array):
        shapes.append(array.host.shape)
        return get(array)

    def send(self, array, dtype=None):
        if isinstance(array, np.ndarray):
            shapes.append(array.shape)
        return put(self, array, dtype)

    monkeypatch.setattr(DeviceArray, "get", fetch)
    monkeypatch.setattr(Namespace, "asarray", send)
    return shapes


def tables_among(shapes):
    return [
        shape for shape in shapes if len(LABELS) in shape and np.prod(shape) > 100 * len(LABELS)
    ]


@pytest.mark.parametrize("transform", ["clr", "log"])
def test_a_signature_leaves_the_table_on_the_device(cudf, crossed, transform):
    tables, options = [COHORT.species, COHORT.functions.T], OPTIONS | {"transform": transform}
    found = oncokit.signature(
        [cudf.from_pandas(table) for table in tables],
        metadata=cudf.from_pandas(COHORT.metadata), device="gpu", **options,
    )  # fmt: skip
    assert "report.html" in found.files() and not tables_among(crossed)
    assert not {"DataFrame.to_pandas", "DataFrame.to_numpy"} & set(getattr(cudf, "calls", ()))
    expected = oncokit.signature(tables, metadata=COHORT.metadata, device="cpu", **options)
    pd.testing.assert_frame_equal(found.predictions, expected.predictions, atol=1e-6)
    assert found.warnings == expected.warnings
    assert found.model.arrays.keys() == expected.model.arrays.keys()
    for name, array in expected.model.arrays.items():
        assert found.model.arrays[name] == pytest.approx(array, rel=1e-5, abs=1e-9), name


def test_the_watch_sees_a_table_that_does_cross(cudf, crossed, device):
    table = load_cohort(cudf.from_pandas(COHORT.species), metadata=LABELS).tables[0]
    assert np.array_equal(table.values, COHORT.species.sort_index())
    assert tables_among(crossed) or device == "gpu"


@pytest.mark.parametrize("where", ["cpu", "gpu"])
def test_a_device_frame_beside_a_host_one_with_annotations_and_gaps(cudf, where):
    own = COHORT.species.astype(float).assign(diagnosis=LABELS, age=np.arange(40))
    own.iloc[3, 5] = np.nan
    found, expected = (
        oncokit.signature([table, COHORT.functions], device=device, **OPTIONS)
        for table, device in ((cudf.from_pandas(own), where), (own, "cpu"))
    )
    pd.testing.assert_frame_equal(found.predictions, expected.predictions, atol=1e-6)
    assert found.notes == expected.notes and len(found.notes) >= 2


@pytest.mark.parametrize("cell", [-1.0, np.inf, "high"])
def test_bad_cells_get_the_same_message(cudf, cell):
    own = COHORT.species.astype(float)
    name = own.columns[7]
    own[name] = own[name].astype(type(cell))
    own.loc[own.index[2], name] = cell
    messages = []
    for table in (own, cudf.from_pandas(own)):
        with pytest.raises(oncokit.DataError, match=own.index[2]) as error:
            oncokit.signature(table, metadata=LABELS, device="gpu", **OPTIONS)
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_estimators_and_solvers_leave_the_table_on_the_device(cudf, crossed):
    def pipeline():
        return make_pipeline(
            oncokit.CenteredLogRatio(), oncokit.VarianceFilter(),
            oncokit.BootstrapSelector(bootstraps=40), oncokit.LogisticClassifier(),
        )  # fmt: skip

    x, y = cudf.from_pandas(COHORT.species), LABELS == "cancer"
    fitted = pipeline().fit(x, cudf.from_pandas(LABELS))
    scores = fitted.predict_proba(x).get()
    coef = oncokit.fit_logistic(x, cudf.from_pandas(y), c=1e-6).coef.get()
    assert not tables_among(crossed)
    expected = pipeline().fit(COHORT.species, LABELS).predict_proba(COHORT.species)
    assert scores == pytest.approx(expected, abs=1e-6)
    assert list(fitted.feature_names_in_) == list(COHORT.species.columns)
    assert coef == pytest.approx(oncokit.fit_logistic(COHORT.species, y, c=1e-6).coef, abs=1e-6)


def test_groups_and_weights_may_be_device_series(cudf):
    x, y = np.log1p(COHORT.species), LABELS == "cancer"
    groups, weights = pd.Series([f"p{i // 2}" for i in range(40)]), pd.Series(np.arange(40.0))
    found = []
    for move in (cudf.from_pandas, lambda frame: frame):
        selector = oncokit.BootstrapSelector(bootstraps=40).fit(move(x), move(y), move(groups))
        classifier = oncokit.LogisticClassifier().fit(move(x), move(y), move(weights))
        found.append(np.append(selector.support_, classifier.coef_))
    assert found[0] == pytest.approx(found[1], abs=1e-6)


def test_any_change_to_a_device_table_changes_its_key(gpu):
    x = np.random.default_rng(0).poisson(1, (6, 9)).astype(float)
    variants = [x, x[::-1], x[:, ::-1], x.reshape(9, 6), x.astype(np.float32), -x]
    for cell in np.ndindex(x.shape):
        variants.append(x.copy())
        variants[-1][cell] = np.nextafter(x[cell], 9)
    assert len({digest(gpu.asarray(variant)) for variant in variants}) == len(variants)
    assert digest(gpu.asarray(x)) == digest(gpu.asarray(np.asfortranarray(x)))
