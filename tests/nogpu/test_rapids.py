"""Every RAPIDS object that the adapters build, against the real packages. None of it is fitted."""

import importlib
import inspect

import pytest
from conftest import require

from oncokit.assays.mirna.baselines import estimators
from oncokit.compute.cluster import local_cluster_options
from oncokit.compute.resources import Resources
from oncokit.learn.engines import Library, choose_engine
from oncokit.learn.forest import forest_engine, library_forest

pytestmark = pytest.mark.rapids
CUML = Library("cuml")


@pytest.fixture(autouse=True)
def rapids():
    require(importlib.util.find_spec("cuml"), "needs the cuda12 or cuda13 extra")


def test_logistic_regression():
    model = CUML.logistic(0.25)
    assert type(model).__module__.startswith("cuml")
    assert (model.C, model.tol, model.penalty, model.fit_intercept) == (0.25, 1e-10, "l2", True)
    with pytest.raises(TypeError):
        type(model)(no_such_keyword=1)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_support_vector_classifier(kernel):
    model = CUML.svc(3, kernel, 0.5)
    assert (model.C, model.kernel, model.gamma) == (3, kernel, 0.5)


def test_forest_and_its_way_to_tree_arrays():
    forest = library_forest(CUML, seed=2**40 + 5, trees=7, min_leaf=2, threads=1)
    assert (forest.n_estimators, forest.min_samples_leaf, forest.random_state) == (7, 2, 5)
    assert callable(forest.as_treelite)
    assert callable(importlib.import_module("treelite.sklearn").export_model)


def test_the_classifiers_that_diagnosis_is_compared_with():
    makers = [type(model).__module__.split(".")[0] for _, model in estimators(CUML, 9)]
    assert makers == ["cuml", "cuml", "sklearn", "cuml", "cuml"]  # cuML has no LDA


def test_auto_gives_cuml_forests_and_large_tall_problems():
    assert (forest_engine("auto", "gpu"), forest_engine("auto", "cpu")) == ("cuml", "batched")
    assert choose_engine("auto", "gpu", samples=50_000, features=5000) == "cuml"
    assert choose_engine("auto", "gpu", samples=117, features=5000) == "batched"


def test_a_cuda_cluster_gets_one_worker_for_each_gpu(monkeypatch):
    from dask_cuda import LocalCUDACluster
    from distributed import LocalCluster

    class Built(Exception):
        pass

    signature = inspect.signature(LocalCluster)

    def stop(self, **keywords):
        raise Built(signature.bind(**keywords).arguments)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    monkeypatch.setattr(LocalCluster, "__init__", stop)
    asks_the_driver = "dask_cuda.local_cuda_cluster.parse_device_memory_limit"
    monkeypatch.setattr(asks_the_driver, lambda *_, **__: None)
    options = local_cluster_options(Resources(), gpus=3)
    with pytest.raises(Built) as built:
        LocalCUDACluster(**options)
    passed = built.value.args[0]
    assert options["n_workers"] == 3
    assert (passed["host"], passed["threads_per_worker"]) == ("127.0.0.1", 1)
