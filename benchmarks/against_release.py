"""Compares with an earlier release: python -m benchmarks.against_release FOLDER [CASE ...]

FOLDER is a checkout of the release. Both run on the cases of benchmarks.accuracy (ACIC only with
MCF_DATA), and on the studies `instrument`, `clusters_weights` and `outcomes`. A CASE names one case
(setup_a-0), a design (setup_a) or a suite (standard, held-out, small, large, studies).

Differences are the largest in each quantity, in standard deviations of the outcome. Times are the
working tree's over the release's, so run nothing beside it. The release's results and times are
cached in benchmarks/results; `--refresh` measures them again.
"""

import argparse
import hashlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import accuracy, peers, study_data, toolbox
from benchmarks.designs import draw
from benchmarks.simulation import RESULTS, default_keywords

WORKING_TREE = Path(__file__).resolve().parents[1]
RUNNER = peers.HERE / "run_checkout.py"
CACHE = RESULTS / "against_release"


@dataclass(frozen=True)
class Job:
    """A case, and the keywords in which its model departs from the designs' defaults."""

    case: accuracy.Case
    suite: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        """The names that select this job on the command line."""
        return {self.case.name, accuracy.design_of(self.case.name), self.suite}

    @property
    def keywords(self) -> dict[str, Any]:
        """All the model's keywords. It runs on threads, so that one process has all CPU time."""
        fixed = {"var_y_name": ["y"], "gen_backend": "threads"}
        return default_keywords(self.case.train) | fixed | self.options


def instrument(seed: int) -> pd.DataFrame:
    return toolbox.offers(np.random.default_rng(seed), toolbox.COMPLIANCE["instrument"])


def clusters_weights(seed: int) -> pd.DataFrame:
    """Draw 100 clusters that are treated as wholes, and give their rows unequal weights."""
    rng = np.random.default_rng(seed)
    frame, _ = study_data.clustered(rng, clusters=100)
    return frame.assign(w=rng.uniform(1, 4, len(frame)))


def outcomes(seed: int) -> pd.DataFrame:
    """Draw three arms, and add a binary and a skewed outcome to the usual one."""
    frame = draw("three_arms", accuracy.USUAL_ROWS, seed)
    return frame.assign(event=(frame.y > 0).astype(int), amount=1000 * np.exp(frame.y / 2))


STUDIES = {
    instrument: {"var_iv_name": "offer", "var_x_name_unord": "group"},
    clusters_weights: {
        "var_cluster_name": "cluster",
        "var_w_name": "w",
        "var_x_name_unord": "group",
    },
    outcomes: {"var_y_name": ["y", "event", "amount"]},
}


def all_jobs() -> Iterator[Job]:
    """Yield the accuracy cases, and then the studies."""
    for suite, cases in accuracy.SUITES.items():
        for case in cases():
            yield Job(case=case, suite=suite)
    for study, options in STUDIES.items():
        test = study(accuracy.FIRST_TEST_SEED)[: accuracy.TEST_ROWS]
        case = accuracy.Case(name=study.__name__, train=study(0), test=test)
        yield Job(case=case, suite="studies", options=options)


def cache_file(release: Path, job: Job) -> Path:
    """Return the file for a release's results. Its name changes with all that they depend on."""
    digest = hashlib.sha256()
    for source in [RUNNER, *sorted(release.glob("mcf/**/*.py"))]:
        digest.update(source.read_bytes())
    for frame in (job.case.train, job.case.test):
        digest.update(pd.util.hash_pandas_object(frame).to_numpy().tobytes())
    digest.update(json.dumps(job.keywords).encode())
    return CACHE / f"{job.case.name}-{digest.hexdigest()[:12]}.json"


def run_checkout(checkout: Path, jobs: dict[Path, Job], **variables: str) -> None:
    """Run jobs with a checkout's package, writing each one's results to the file that is its key.

    They share one new process, whose environment also gets the `variables`.
    """
    plain_jobs = [
        {"train": job.case.train, "test": job.case.test, "keywords": job.keywords, "out_file": file}
        for file, job in jobs.items()
    ]
    environment = os.environ | variables | {"PYTHONPATH": str(checkout)}
    with tempfile.TemporaryDirectory() as folder:
        jobs_file = Path(folder, "jobs.pickle")
        jobs_file.write_bytes(pickle.dumps(plain_jobs))
        subprocess.run([sys.executable, RUNNER, checkout, jobs_file], env=environment, check=True)


def release_results(release: Path, jobs: list[Job], refresh: bool) -> list[dict[str, Any]]:
    """Return the release's results for each job, running those that are not cached."""
    job_of_file = {cache_file(release, job): job for job in jobs}
    pending = {file: job for file, job in job_of_file.items() if refresh or not file.exists()}
    if pending:
        CACHE.mkdir(parents=True, exist_ok=True)
        # With these variables, nothing is written into the release's folder.
        numba_cache = str(CACHE / "numba")
        run_checkout(release, pending, PYTHONDONTWRITEBYTECODE="1", NUMBA_CACHE_DIR=numba_cache)
    return [json.loads(file.read_text()) for file in job_of_file]


def working_results(jobs: list[Job]) -> list[dict[str, Any]]:
    """Return the working tree's results for each job."""
    with tempfile.TemporaryDirectory() as folder:
        job_of_file = {Path(folder, f"{job.case.name}.json"): job for job in jobs}
        run_checkout(WORKING_TREE, job_of_file)
        return [json.loads(file.read_text()) for file in job_of_file]


def largest_difference(before: list[float], after: list[float]) -> float:
    """Return the largest absolute difference. It is infinite if only one side has a value."""
    if len(before) != len(after):
        return np.inf
    pairs = np.array([before, after])
    agrees = np.isclose(pairs[0], pairs[1], rtol=0, atol=0, equal_nan=True)
    differences = np.ptp(pairs[:, ~agrees], axis=0)
    if np.isnan(differences).any():
        return np.inf
    return differences.max(initial=0)


def compare(before: dict[str, Any], after: dict[str, Any]) -> dict[tuple[str, str], float]:
    """Return one case's line of the table, by heading and subheading."""
    line = {}
    for column in ("estimate", "se"):
        for quantity, values in before["quantities"].items():
            values_after = after["quantities"][quantity]
            line[column, quantity] = largest_difference(values[column], values_after[column])
    line["ratio", "seconds"] = after["seconds"] / before["seconds"]
    line["ratio", "CPU"] = after["cpu_seconds"] / before["cpu_seconds"]
    return line


def as_text(table: pd.DataFrame) -> str:
    """Write the table, closing it with the largest differences and the ratios' geometric means."""
    overall = table.max()
    overall["ratio"] = np.exp(np.log(table["ratio"]).mean()).to_numpy()
    table = pd.concat([table, overall.to_frame("all").T])
    formatters = {column: "{:.2f}".format for column in table if column[0] == "ratio"}
    return table.to_string(float_format="{:.2g}".format, formatters=formatters)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="a checkout of the release")
    parser.add_argument("cases", nargs="*", help="cases, designs or suites; by default all")
    parser.add_argument("--refresh", action="store_true", help="run the release even if cached")
    options = parser.parse_intermixed_args()

    release = options.folder.resolve()
    if not (release / "mcf" / "__init__.py").is_file():
        parser.error(f"{release} is no checkout: it lacks the package mcf.")
    jobs = list(all_jobs())
    if options.cases:
        known_names = {name for job in jobs for name in job.names}
        unknown = [name for name in options.cases if name not in known_names]
        if unknown:
            parser.error(f"No case is named {', '.join(unknown)}. ACIC cases need MCF_DATA.")
        jobs = [job for job in jobs if job.names.intersection(options.cases)]

    before = release_results(release, jobs, options.refresh)
    after = working_results(jobs)
    lines = [compare(old, new) for old, new in zip(before, after, strict=True)]
    table = pd.DataFrame(lines, index=[job.case.name for job in jobs])
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    print(as_text(table))


if __name__ == "__main__":
    main()
