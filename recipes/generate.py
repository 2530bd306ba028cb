"""Write params.yaml, dvc.yaml and the tables of docs/catalogue.md: python recipes/generate.py"""

from pathlib import Path

from starloom.params import Params, render_params
from starloom.params.spectra import Survey
from starloom.pipeline.dvc_file import render_pipeline
from starloom.schema.catalogue import CATALOGUE, FLAG_BITS, FLAGS, STAR_FLAGS, STARS

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "catalogue.md"
MARK = "<!-- recipes/generate.py writes the rest. -->\n"
SETTINGS = Params(survey=Survey(source="miles"))
"""This repository is a project too, whose survey is MILES."""


def table(title, heads, rows):
    lines = (heads, ["---"] * len(heads), *rows)
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page():
    flags = [
        (f"`{name}`", str(FLAG_BITS[name]), ", ".join(flag.clears), flag.meaning)
        for name, flag in (FLAGS | STAR_FLAGS).items()
    ]
    tables = {"spectra": CATALOGUE, "stars": STARS}
    columns = [
        (f"`{name}`", kind.unit, ", ".join(t for t in tables if name in tables[t]), kind.meaning)
        for name, kind in (CATALOGUE | STARS).items()
    ]
    return (
        PAGE.read_text(encoding="utf-8").partition(MARK)[0]
        + MARK
        + table("Flags", ("Flag", "Mask", "Clears", "Meaning"), flags)
        + table("Columns", ("Column", "Unit", "Tables", "Meaning"), columns)
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    (ROOT / "params.yaml").write_text(render_params(SETTINGS), encoding="utf-8")
    (ROOT / "dvc.yaml").write_text(render_pipeline(), encoding="utf-8")
