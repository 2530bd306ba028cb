"""The ssf stage: one model, trained, measured and stored."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from starloom.project import Project
from starloom.ssf.models import KIND, check_name
from starloom.ssf.training.builder import SsfBuilder, untrained
from starloom.ssf.training.ratios import PAPER
from starloom.store.verified import write_store


def run(project: Project, name: str) -> None:
    """Write the store and the metrics of the model of this name."""
    check_name(name)
    settings = project.params.ssf
    with threadpool_limits(1):  # the last digits must not depend on the number of cores
        built = SsfBuilder(project, name).build() if settings.train else None
    artifact, metrics = built or untrained(name, "ssf.train is false in params.yaml")
    write_store(artifact, project.product(f"ssf/{name}.zarr"), KIND, settings.model_dump())
    paper = {"paper": PAPER[name]} if name in PAPER else {}
    project.write_metrics(f"ssf-{name}", metrics | paper)
    print(_summary(name, metrics))


def _summary(name: str, metrics: dict[str, Any]) -> str:
    if not metrics["trained"]:
        return f"SSF-{name} is untrained: {metrics['reason']}."
    model = f"SSF-{name}: {metrics['regressor']} on {metrics['training_stars']} stars"
    if np.isnan(metrics["df_15_50"]):
        return f"{model}; not measured, since they lack the wavelengths of ssf.comparison."
    spread = f"{metrics['df_15_50']:.1f}% / {metrics['df_50_85']:.1f}%"
    return f"{model}; held out, flux ratios spread by {spread}."
