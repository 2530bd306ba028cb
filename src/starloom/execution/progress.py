"""The bar that shows how many spectra have been fitted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(total: int | None, shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives the function that advances it by a number of spectra. Only a terminal shows it."""
    if not shown:
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Fitting", total=total)
        yield lambda count: bar.advance(task, count)
