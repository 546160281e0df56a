"""AnnData's .h5ad files, on h5py alone: the anndata package pins pandas below what RAPIDS needs."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oncokit.errors import DataError, UsageError
from oncokit.io.dataset import table_of
from oncokit.io.files import Source, read_bytes
from oncokit.io.hdf5 import open_hdf5
from oncokit.io.isolation import isolated
from oncokit.io.sheet import cell_text
from oncokit.io.spelling import listed
from oncokit.io.table import Matrix, Table


@dataclass(frozen=True, eq=False)
class AnnData:
    """`obs` and `var` are in the table's order. `uns` holds the file's single values, as text."""

    table: Table
    obs: pd.DataFrame
    var: pd.DataFrame
    uns: dict[str, str]
    layers: tuple[str, ...] = ()


def read_h5ad(source: Source) -> AnnData:
    import h5py  # noqa: F401 (before the reader's process starts)
    import scipy.sparse  # noqa: F401

    def read() -> AnnData:
        with open_hdf5(data, str(source)) as file:
            return from_file(file, str(source))

    data, _ = read_bytes(source)
    return isolated(read, source, "AnnData", len(data))


def from_file(file: Any, source: str, layer: str | None = None) -> AnnData:
    """`layer` names one of the layers, or `raw`, in place of X."""
    places = {name: f"layers/{name}" for name in file.get("layers", ())}
    places |= {name: place for name, place in (("raw", "raw/X"), ("X", "X")) if place in file}
    if (wanted := layer or "X") not in places:
        error = UsageError if layer else DataError
        raise error(
            f"{source} has no matrix '{wanted}'. Name one after a #, as in file.h5ad#counts; it "
            f"has {listed(places) or 'none'}."
        )
    obs, var = _frame(file["obs"]), _frame(file["raw/var" if places[wanted] == "raw/X" else "var"])
    table = table_of(source, obs.index.tolist(), var.index.tolist(), _matrix(file[places[wanted]]))
    single = {k: v for k, v in file.get("uns", {}).items() if getattr(v, "shape", None) == ()}
    uns = {name: cell_text(_array(item)[()]) for name, item in single.items()}
    return AnnData(table, obs, var, uns, tuple(name for name in places if name != wanted))


def _matrix(item: Any) -> Matrix:
    if hasattr(item, "shape"):
        return item[()]
    from scipy import sparse

    form = item.attrs.get("encoding-type") or item.attrs["h5sparse_format"]
    shape = tuple(item.attrs.get("shape", item.attrs.get("h5sparse_shape")))
    parts = item["data"][()], item["indices"][()], item["indptr"][()]
    matrix = (sparse.csc_array if form.startswith("csc") else sparse.csr_array)(parts, shape=shape)
    matrix.check_format(full_check=True)
    return matrix


def _array(item: Any) -> np.ndarray:
    if item.dtype.kind in "OS":
        return np.asarray(item.asstr("utf-8")[()], dtype=object)
    return np.asarray(item[()])


def _column(item: Any) -> Any:
    if hasattr(item, "shape"):
        if "categories" not in item.attrs:
            return _array(item)
        return pd.Categorical.from_codes(item[()], _array(item.file[item.attrs["categories"]]))
    if "codes" in item:
        return pd.Categorical.from_codes(item["codes"][()], _column(item["categories"]))
    return pd.Series(_array(item["values"])).mask(item["mask"][()]).array


def _frame(group: Any) -> pd.DataFrame:
    if hasattr(group, "shape"):
        raise ValueError("it was written by anndata 0.6 or older")
    ids = np.asarray(_column(group[group.attrs["_index"]]), dtype=object)
    index = pd.Index(
        [i if isinstance(i, str) else cell_text(i) for i in ids.tolist()], dtype=object
    )
    return pd.DataFrame({n: _column(group[n]) for n in group.attrs["column-order"]}, index=index)


def h5ad_bytes(
    table: Table,
    obs: pd.DataFrame | None = None,
    var: pd.DataFrame | None = None,
    uns: Mapping[str, str] | None = None,
) -> bytes:
    """A file that anndata reads. The rows of `obs` and `var` are in the table's order."""
    import h5py

    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        _mark(file, "anndata")
        if isinstance(values := table.values, np.ndarray):
            _write(file, "X", values)
        else:
            matrix = _mark(file.create_group("X"), "csr_matrix")
            matrix.attrs["shape"] = values.shape
            for part in ("data", "indices", "indptr"):
                _write(matrix, part, getattr(values, part))
        _write_frame(file.create_group("obs"), table.samples, obs)
        _write_frame(file.create_group("var"), table.features, var)
        for name in ("layers", "obsm", "obsp", "varm", "varp", "uns"):
            _mark(file.create_group(name), "dict")
        for name, text in (uns or {}).items():
            _mark(file["uns"].create_dataset(name, data=str(text)), "string", "0.2.0")
    return buffer.getvalue()


def _mark(item: Any, kind: str, version: str = "0.1.0") -> Any:
    item.attrs.update({"encoding-type": kind, "encoding-version": version})
    return item


def _write(group: Any, name: str, values: np.ndarray) -> None:
    import h5py

    if values.dtype == object:
        item = group.create_dataset(name, data=values, dtype=h5py.string_dtype())
        _mark(item, "string-array", "0.2.0")
    else:
        _mark(group.create_dataset(name, data=values), "array", "0.2.0")


def _write_frame(group: Any, ids: tuple[str, ...], frame: pd.DataFrame | None) -> None:
    import h5py

    frame = pd.DataFrame() if frame is None else frame
    # HDF5 would take a slash for a subgroup.
    names = [str(name).replace("/", "\N{DIVISION SLASH}") for name in frame.columns]
    _mark(group, "dataframe", "0.2.0").attrs["_index"] = "_index"
    group.attrs.create("column-order", names, dtype=h5py.string_dtype())
    _write(group, "_index", np.array(ids, dtype=object))
    for name, (_, column) in zip(names, frame.items(), strict=True):
        if column.dtype.kind in "biuf":
            plain = isinstance(column.dtype, np.dtype)
            _write(
                group, name, column.to_numpy() if plain else column.to_numpy(float, na_value=np.nan)
            )
            continue
        codes, levels = pd.factorize(column.astype(object).map(str, na_action="ignore"))
        if len(levels) == len(column):
            _write(group, name, np.asarray(levels, dtype=object))
            continue
        categorical = _mark(group.create_group(name), "categorical", "0.2.0")
        categorical.attrs["ordered"] = False
        _write(categorical, "codes", codes.astype(np.int32))
        _write(categorical, "categories", np.asarray(levels, dtype=object))
