"""The changes between two versions, as text for a terminal."""

from starloom.schema import QUANTITIES
from starloom.versions.diff import Changes, Shift, Turnover

_LISTED = 10


def describe(changes: Changes, *, every_name: bool = False) -> str:
    """A section for each kind of change. A list names the first ten, or ``every_name``."""

    def names(found: list[str]) -> str:
        shown = found if every_name else found[:_LISTED]
        more = len(found) - len(shown)
        return ", ".join(shown) + (f" and {more:,} more" if more else "")

    def moves(change: Turnover, came: str, went: str) -> list[str]:
        sides = ((came, change.came), (went, change.went))
        return [f"{len(found):,} {verb}: {names(found)}" for verb, found in sides if found]

    table = changes.catalogue
    versions = [f"starloom {' -> '.join(changes.starloom)}"] * (len(set(changes.starloom)) - 1)
    moved = any(shift.changed for shift in table.shifts.values())
    sections = {
        "Parameters": [f"{k}: {old} -> {new}" for k, (old, new) in changes.parameters.items()],
        "Inputs": [f"{k}: {old} -> {new}" for k, (old, new) in changes.inputs.items()],
        "Code": versions + [names(changes.code)] * bool(changes.code),
        "Products": changes.products,
        f"Stars ({table.stars.stayed:,} in both)": moves(table.stars, "came", "went"),
        f"Spectra ({table.spectra.stayed:,} in both)": moves(table.spectra, "came", "went"),
        "Labels": _shifts(table.shifts) if moved else [],
        "Flags": [
            f"{flag}: {line}"
            for flag, change in table.flags.items()
            for line in moves(change, "gained it", "lost it")
        ],
        "Other columns": [", ".join(table.other_columns)] if table.other_columns else [],
    }
    return "\n".join(
        "\n  ".join([f"{title}:", *lines]) if lines else f"{title}: no change"
        for title, lines in sections.items()
    )


def _shifts(shifts: dict[str, Shift]) -> list[str]:
    row = "{:<12}{:>9}{:>9}{:>11}{:>11}{:>11}  {}".format
    lines = [
        "new - old; median, scatter and largest are of the spectra valid in both",
        row("", "changed", "valid", "median", "scatter", "largest", "at"),
    ]
    for name, shift in shifts.items():
        figures = (f"{shift.median:+.4g}", f"{shift.scatter:.4g}", f"{shift.largest:+.4g}")
        counts = (f"{shift.changed:,}", f"{shift.valid:,}")
        label = f"{name} [{QUANTITIES[name].unit}]"
        lines.append(row(label, *counts, *(figures if shift.valid else "---"), shift.largest_at))
    return [line.rstrip() for line in lines]
