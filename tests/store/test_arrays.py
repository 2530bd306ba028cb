import numpy as np
import pytest
import xarray as xr
import zarr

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
