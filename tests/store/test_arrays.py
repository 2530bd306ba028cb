import pickle
import shutil

import numpy as np
import pytest
import xarray as xr
import zarr

from starloom import StarloomError
from starloom.store.arrays import read_arrays
from starloom.store.verified import write_store


@pytest.mark.parametrize("chunks", [{}, {"a": 1}, {"a": 3}, {"b": 2}, {"a": 4, "b": 9}])
def test_the_arrays_are_those_that_zarr_reads(tmp_path, chunks):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(7, 5))
    values[3:6] = 0
    variables = {kind: (("a", "b"), (9 * values).astype(kind)) for kind in ("f4", "f8", "i1", "?")}
    variables |= {
        "gaps": (("a", "b"), np.where(values == 0, np.nan, values)),
        "text": ("a", np.array(["α", "bc", "", "", "", "", "d"], object)),
        "scalar": ((), 2.5),
        "zero": ((), 0),
        "none": (("empty", "b"), np.zeros((0, 5))),
    }
    write_store(xr.Dataset(variables), tmp_path / "a.zarr", "test", chunks=chunks)
    arrays = read_arrays(tmp_path / "a.zarr", "test")[0]
    group = zarr.open_group(tmp_path / "a.zarr", mode="r")
    assert arrays.keys() == variables.keys()
    for name, found in arrays.items():
        expected = np.asarray(group[name][...], np.asarray(variables[name][1]).dtype)
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.fixture
def planes(tmp_path):
    values = np.random.default_rng(0).normal(size=(6, 4, 3))
    dataset = xr.Dataset({"planes": (("a", "b", "c"), values)})
    write_store(dataset, tmp_path / "a.zarr", "test", chunks={"a": 1})
    return tmp_path / "a.zarr", values


@pytest.mark.parametrize(
    "key", [2, -1, np.int64(3), np.s_[1:3], [0, 5], np.s_[4, 1:], np.s_[..., 1]]
)
def test_a_lazy_array_gives_what_a_whole_one_does(planes, key):
    path, values = planes
    lazy = read_arrays(path, "test", ["planes"])[0]["planes"]
    np.testing.assert_array_equal(lazy[key], values[key])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(lazy)), values)


def test_a_lazy_array_is_verified_when_it_is_opened_and_when_it_is_read(planes):
    path, values = planes
    lazy = read_arrays(path, "test", ["planes"])[0]["planes"]
    shutil.copy(path / "planes/c/0/0/0", path / "planes/c/1/0/0")
    np.testing.assert_array_equal(lazy[0], values[0])
    for read in (lambda: lazy[1], lambda: read_arrays(path, "test", ["planes"])):
        with pytest.raises(StarloomError, match="planes/c/1/0/0 is damaged"):
            read()
