import json

import numpy as np
import pytest
import xarray as xr

from starloom import StarloomError
from starloom.store.verified import open_store, read_arrays, write_store


def piece(start):
    return xr.Dataset(
        {
            "flux": (("spectrum", "x"), np.arange(start, start + 15.0).reshape(5, 3)),
            "empty": ("spectrum", np.full(5, np.nan)),
            "name": ("spectrum", np.array([f"α{start + i}" for i in range(5)], object)),
        },
        {"x": [1.0, 2, 3]},
    )


def write(path):
    write_store(map(piece, (0, 15)), path, "test", {"a": 1}, chunks={"spectrum": 4})
    return path


@pytest.fixture
def store(tmp_path):
    return write(tmp_path / "a.zarr")


def test_pieces_come_back_joined_here_and_in_bare_xarray(store):
    expected = xr.concat([piece(0), piece(15)], "spectrum")
    xr.testing.assert_equal(open_store(store, "test").load(), expected)
    np.testing.assert_array_equal(xr.open_zarr(store, consolidated=False)["flux"], expected["flux"])
    assert json.loads(read_arrays(store, "test")[1]["parameters"]) == {"a": 1}


def test_the_same_data_give_the_same_bytes(store, tmp_path):
    def content(path):
        return {f.relative_to(path): f.read_bytes() for f in path.rglob("*") if f.is_file()}

    assert content(store) == content(write(tmp_path / "b.zarr"))


@pytest.mark.parametrize(
    "read", [lambda p: open_store(p, "test").load(), lambda p: read_arrays(p, "test")]
)
@pytest.mark.parametrize("damage", [lambda f: f.unlink(), lambda f: f.write_bytes(b"{}")])
def test_any_missing_or_altered_file_is_named(store, read, damage):
    for file in sorted(f for f in store.rglob("*") if f.is_file()):
        content = file.read_bytes()
        damage(file)
        with pytest.raises(StarloomError, match=str(file)):
            read(store)
        file.write_bytes(content)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "Upgrade starloom"), ({"parameters": "{}"}, "checksum")],
)
def test_altered_attributes_are_refused(store, change, message):
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"] |= change
    (store / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(StarloomError, match=message):
        open_store(store, "test")


def test_another_product_is_refused(store):
    with pytest.raises(StarloomError, match="holds a test product, not a basis"):
        open_store(store, "basis")


def test_booleans_that_an_older_xarray_stored_as_int8_are_read_as_booleans(tmp_path):
    as_stored = ("pixel", np.array([1, 0, 1], "int8"), {"dtype": "bool"})
    write_store(xr.Dataset({"covered": as_stored}), tmp_path / "a.zarr", "basis")
    covered = read_arrays(tmp_path / "a.zarr", "basis")[0]["covered"]
    assert np.arange(3)[covered].tolist() == [0, 2]


@pytest.mark.parametrize("chunks", [{}, {"a": 1}, {"a": 3}, {"b": 2}, {"a": 4, "b": 9}])
def test_the_arrays_are_those_that_were_written(tmp_path, chunks):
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
    assert arrays.keys() == variables.keys()
    for name, found in arrays.items():
        np.testing.assert_array_equal(found, np.asarray(variables[name][1]), strict=True)
        assert found.flags.writeable


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [{}, {"consolidated": False}, {"zarr_format": 2}])
@pytest.mark.parametrize("select", [lambda d: d.isel(spectrum=[1, 2]), lambda d: d[["flux"]]])
def test_a_selection_that_xarray_saved_is_told_from_a_damaged_store(store, select, options):
    for opened in (open_store(store, "test"), xr.open_zarr(store, consolidated=False)):
        copy = store.with_name("copy.zarr")
        select(opened).load().drop_encoding().to_zarr(copy, mode="w", **options)
        with pytest.raises(StarloomError, match=r"xarray\.open_zarr"):
            open_store(copy, "test").load()
