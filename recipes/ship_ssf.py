"""Remake the SSF models that come with starloom, from a project built with default settings.

    python recipes/ship_ssf.py [PROJECT]

Only what a prediction needs is kept. The files go to src/starloom/data/ssf.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from starloom.project import Project
from starloom.ssf.load import SHIPPED
from starloom.ssf.models import PRODUCTS, WHOLE, read_model_file, restored, stored
from starloom.ssf.submodel import SubModel
from starloom.ssf.whole import WholeModel

MAX_BYTES = 12e6
"""The models' share of the wheel."""


def write_shipped(model: xr.Dataset, path: Path) -> None:
    """Write a ``stored`` model as ``.npz``, which is half the size of its store.

    Each component of the large float32 arrays is rounded to 16 bits of its own largest value.
    """
    arrays: dict[str, Any] = {}
    packed = []
    for name in map(str, model.variables):
        values, dims = model[name].values, model[name].dims
        others = tuple(i for i, d in enumerate(dims) if not str(d).endswith("component"))
        arrays[name] = values
        if values.dtype == np.float32 and 0 < len(others) < values.ndim:
            step = np.abs(values).max(axis=others, keepdims=True).clip(1e-30) / np.float32(32767)
            arrays[name], arrays[f"{name}.step"] = np.rint(values / step).astype(np.int16), step
            packed.append(name)
    np.savez(path, attrs=json.dumps({**model.attrs, "packed": packed}), **arrays)


def main() -> None:
    project = Project(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
    models = {}
    for name in PRODUCTS:
        arrays, attrs = read_model_file(project.product(f"ssf/{name}.zarr"))
        if not attrs["trained"] or (attrs["library"], attrs["grid"]) != ("MILES", "starter"):
            sys.exit(f"ssf/{name}.zarr was not trained on MILES and the starter grid.")
        models[name] = restored(WholeModel if name == WHOLE else SubModel, arrays, attrs)
    SHIPPED.mkdir(exist_ok=True)
    for name, model in models.items():
        write_shipped(stored(model).assign_attrs(model=name, trained=True), SHIPPED / f"{name}.npz")
    size = sum(path.stat().st_size for path in SHIPPED.glob("*.npz"))
    print(f"Wrote {size / 1e6:.1f} MB to {SHIPPED}.")
    if size > MAX_BYTES:
        sys.exit(f"That passes the limit of {MAX_BYTES / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
