"""A survey of separate LAMOST-like files, through `dvc repro` to the catalogue.

    python benchmarks/survey_files.py scale FOLDER    # 50,000 and 500,000 spectra; 25 GB of disk
    python benchmarks/survey_files.py same FOLDER     # 20,000 spectra, shared in three ways

Each makes its projects and their files in FOLDER, after `make`, and removes them again. To fit on
the disk, a spectrum has 1,008 pixels, from 4470 to 5637 Å. A quarter are second visits.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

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
    from distributed import Client, LocalCluster

    with survey(folder, count, basis) as project:
        subprocess.run(["dvc", "repro", "-q", "correction"], cwd=project.root, check=True)
        found = {f"{jobs} local": rebuilt(project, {"STARLOOM_JOBS": jobs}) for jobs in "12"}
        private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **private)
        with cluster, Client(cluster) as client:
            address = {"STARLOOM_SCHEDULER": cluster.scheduler_address}
            found["a scheduler"] = rebuilt(project, address, client)
    for name, checksums in found.items():
        print(f"{name}: {' '.join(checksum[:8] for checksum in checksums)}")
    if len(set(found.values())) > 1:
        sys.exit("The tables differ.")
    print(f"The tables of {count:,} spectra are the same, byte for byte.")


def rebuilt(project, environment, client=None):
    """The tables' checksums after the stages have run afresh, each losing a cluster's worker."""
    shutil.rmtree(project.cache / "fits", ignore_errors=True)
    for stage in STAGES:
        command = ["starloom", "stage", *stage.split()]
        if client:
            client.wait_for_workers(2)  # the killed one's nanny starts another
        pids = client.run(os.getpid) if client else {}
        with subprocess.Popen(command, cwd=project.root, env=os.environ | environment) as process:
            if client:
                kill_a_busy_worker(client, pids, process)
                print(f"A worker was killed during {stage}.", flush=True)
        if process.returncode:
            sys.exit(f"{stage} failed")
    return tuple(sha256(project.product(name)) for name in TABLES)


def kill_a_busy_worker(client, pids, process):
    sightings = 0
    while process.poll() is None:
        busy = [worker for worker, tasks in client.processing().items() if tasks]
        sightings += bool(busy)
        if busy and sightings > 10:
            return os.kill(pids[busy[0]], signal.SIGKILL)
        time.sleep(0.05)
    sys.exit("The stage ended before a worker could be killed.")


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
