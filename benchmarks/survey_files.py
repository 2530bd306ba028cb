"""A survey of separate LAMOST-like files, through `dvc repro` to the catalogue.

    python benchmarks/survey_files.py scale FOLDER    # 50,000 and 500,000 spectra; 25 GB of disk
    python benchmarks/survey_files.py same FOLDER     # 20,000 spectra, shared in three ways

Each makes its projects and their files in FOLDER, after `make`, and removes them again. To fit on
the disk, a spectrum has 1,008 pixels, from 4470 to 5637 Å. A quarter are second visits.
"""

import argparse
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from survey_cluster import dask_cluster, kill_a_busy_worker
from survey_inputs import write_lamost
from survey_scale import DVC, ROOT, print_stages, use_this_environment, watch

from starloom.grid.basis import Basis
from starloom.project import Project
from starloom.store.folders import sha256

STAGES = ("ingest survey", "fit", "catalogue")
"""Those whose work grows with the survey."""
TABLES = [
    f"{table}.{kind}"
    for table in ("catalogue", "stars")
    for kind in ("zarr/zarr.json", "fits", "parquet")  # a store's root has all its checksums
]


@contextmanager
def survey(folder, count, basis):
    """A new project with this many files."""
    with TemporaryDirectory(dir=folder) as name:
        os.environ["DVC_SITE_CACHE_DIR"] = f"{name}/dvc"
        project = Project(Path(name) / "project")
        subprocess.run(["starloom", "init", project.root], check=True, capture_output=True)
        write_lamost(project.root / project.params.survey.folder, count, basis)
        os.sync()
        yield project


def scale(folder, counts, basis):
    totals = {}
    for count in sorted(counts):
        with survey(folder, count, basis) as project:
            seconds, memory = watch(project.root)
            print_stages(project, seconds, memory)
            totals[count] = sum(seconds.values()), sum(seconds[s] for s in (*STAGES, DVC))
            print(f"\nFor each file, DVC took {1000 * seconds[DVC] / count:.3f} ms, ", end="")
            print(f"and the fit {1000 * seconds['fit'] / count:.3f} ms.")
            for command in ("status", "repro"):
                seconds, memory = watch(project.root, command)
                print(
                    f"With nothing changed, dvc {command} takes {seconds[DVC]:.1f} s "
                    f"and {memory[DVC] / 1e9:.2f} GB.",
                    flush=True,
                )
    (few, first), *_, (many, last) = [*totals.items(), *totals.items()]
    print(
        f"\n{many:,} spectra take {last[0] / first[0]:.1f} times as long as {few:,}. "
        f"Ingest, the fit, the catalogue and DVC alone take {last[1] / first[1]:.1f} times."
    )


def same(folder, count, basis):
    with survey(folder, count, basis) as project:
        subprocess.run(["dvc", "repro", "-q", "correction"], cwd=project.root, check=True)
        found = {"One worker": rebuilt(project, 1), "Two workers": rebuilt(project, 2)}
        found["A scheduler, with a worker killed in each stage"] = rebuilt(project, None)
    for name, checksums in found.items():
        print(f"{name}: {' '.join(checksum[:8] for checksum in checksums)}")
    if len(set(found.values())) > 1:
        sys.exit("The tables differ.")
    print(f"The tables of {count:,} spectra are the same, byte for byte.")


def rebuilt(project, jobs):
    """The tables' checksums after the stages have run afresh; without ``jobs``, on a cluster."""
    shutil.rmtree(project.cache / "fits", ignore_errors=True)
    for stage in STAGES:
        with nullcontext() if jobs else dask_cluster(project.root.parent / "dask") as cluster:
            workers = (
                {"STARLOOM_JOBS": str(jobs)} if jobs else {"STARLOOM_SCHEDULER": cluster.address}
            )
            command = ["starloom", "stage", *stage.split()]
            with subprocess.Popen(command, cwd=project.root, env=os.environ | workers) as process:
                if cluster and not kill_a_busy_worker(cluster, process):
                    sys.exit(f"{stage} ended before a worker could be killed")
        if process.returncode:
            sys.exit(f"{stage} failed")
    return tuple(sha256(project.product(name)) for name in TABLES)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=("scale", "same"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", help="numbers of spectra")
    parser.add_argument("--project", type=Path, default=ROOT, help="whose basis makes the spectra")
    args = parser.parse_args()
    use_this_environment()
    args.folder.mkdir(parents=True, exist_ok=True)
    basis = Basis.open(Project(args.project).product("basis.zarr"))
    if args.step == "scale":
        scale(args.folder.resolve(), args.counts or (50_000, 500_000), basis)
    else:
        same(args.folder.resolve(), max(args.counts or [20_000]), basis)


if __name__ == "__main__":
    main()
