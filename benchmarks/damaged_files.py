"""Loads and uses damaged or edited model files, in a child process with capped memory and time.

    python -m benchmarks.damaged_files [--files 5000] [--first 0]

A file must be refused with a ValueError, or else work. A seed decides how each is damaged. With
NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, a stray read that does not crash fails too.
"""

import argparse
import io
import json
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.dummy import DummyRegressor

from mcf import ModifiedCausalForest
from mcf.panel import PanelStudy

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests" / "data" / "release_0_1_0"
MEMORY_CAP = 3 * 2**30  # bytes of address space, of which the libraries take about a third
SECONDS_CAP = 10  # of processor time, for one file
SOUND = ("refused", "refused in use", "worked")

ODD_NUMBERS = [-(2**31), -2, -1, 0, 1, 2, 3, 255, 256, 65_535, 2**31 - 1]
ODD_VALUES = [*ODD_NUMBERS, 10**400, 0.5, 1e308, np.nan, np.inf, None, True, "", "x", [], {}, [[]]]
ODD_TYPES = ["?", "i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8", ">i4", "c16", "U3", "M8[s]"]

Rng = np.random.Generator


def pick(rng: Rng, options: Any) -> Any:
    return options[rng.integers(len(options))]


# Sound files


def study_frame(rows: int = 300) -> pd.DataFrame:
    """Return a small study with gaps, rare levels, dates, clusters, weights and an instrument."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    frame["town"] = pd.Categorical(rng.geometric(0.2, rows).astype(str))
    frame["day"] = pd.date_range("2020-01-01", periods=rows, tz="Europe/Paris")
    frame["p"] = expit(frame.a / 2)
    frame["offer"] = (rng.random(rows) < frame.p).astype(int)
    frame["took"] = frame.offer * (rng.random(rows) < 0.8)
    frame["arm"] = rng.choice(["control", "course", "grant"], rows)
    frame["y"] = frame.a * frame.b + frame.took * (1 + frame.b) + rng.normal(size=rows)
    frame["b"] = frame.b.mask(rng.random(rows) < 0.1)
    return frame.assign(hired=frame.y > 0, school=frame.index // 3, w=rng.uniform(1, 2, rows))


def write_sound_files(folder: Path) -> None:
    """Save models of several kinds in the present format."""
    shared = {
        "var_y_name": "y",
        "var_d_name": "took",
        "var_x_name_ord": ["a", "b", "day"],
        "var_x_name_unord": "town",
        "cf_boot": 8,
        "lc_cs_cv_k": 2,
        "gen_mp_parallel": 1,
        "gen_progress": False,
    }
    kinds = {
        "arms": {"var_d_name": "arm", "var_cluster_name": "school", "var_w_name": "w"},
        "instrument": {"var_iv_name": "offer", "var_y_name": ["y", "hired"]},
        "own": {"var_propensity_name": "p", "lc_estimator": DummyRegressor(), "cf_guide": False},
        "dose": {"var_d_name": "w", "gen_d_type": "continuous"},
        "versions": {"var_d_name": ["took", "arm"], "gen_d_type": "nested"},
        "judges": {"var_iv_name": "arm", "gen_missing_outcome": "at_random"},
        "censored": {"var_y_name": "w", "var_event_name": "hired", "gen_horizon": 1.5},
    }
    for name, keywords in kinds.items():
        model = ModifiedCausalForest(**shared | keywords).train(study_frame())
        model.save(folder / f"{name}.mcf")
        if name == "arms":
            model.save(folder / "without_data.mcf", include_data=False)

    rich = shared | {"var_y_name": "hired"}
    ModifiedCausalForest(**rich).train(study_frame(rows=1500)).save(folder / "event.mcf")
    panel = study_frame().assign(year=lambda frame: frame.index % 3)
    panel["took"] = panel.year > panel.school % 3
    roles = {"var_unit_name": "school", "var_time_name": "year"}
    ModifiedCausalForest(**shared, **roles).train(panel).save(folder / "panel.mcf")


# Damage


def damaged(sound: bytes, rng: Rng) -> tuple[str, bytes]:
    """Return a kind of damage, and the file with it. Most kinds leave a valid zip file."""
    kind = pick(rng, ["cut", "bytes", "header", "nesting"] + 3 * ["shape", "type", "entry", "json"])
    if kind == "cut":
        return kind, sound[: rng.integers(len(sound))]
    if kind == "bytes":
        flipped = np.frombuffer(sound, np.uint8).copy()
        places = rng.integers(len(sound), size=pick(rng, [1, 1, 5, 50]))
        flipped[places] ^= rng.integers(1, 256, len(places), dtype=np.uint8)
        return kind, flipped.tobytes()

    with zipfile.ZipFile(io.BytesIO(sound)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    content = json.loads(np.load(io.BytesIO(members["content.npy"])).tobytes())
    if kind in ("json", "nesting"):
        text = edited_json(content, rng) if kind == "json" else nested_json(content, rng)
        members["content.npy"] = as_bytes(np.frombuffer(text.encode(), np.uint8))
    else:
        holder, key = pick_place(content, rng, arrays_only=True)
        name = f"{holder[key]}.npy"
        members[name] = ARRAY_DAMAGE[kind](np.load(io.BytesIO(members[name])), rng)

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return kind, file.getvalue()


def places(value: Any, path: tuple = ()) -> Iterator[tuple[tuple, Any, Any]]:
    """Yield each place in the JSON as its last few names, its container and its key there."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            step = key if isinstance(key, str) else "[]"
            inner = path if step in ("state", "fields") else (*path[-2:], step)
            yield inner, value, key
            yield from places(value[key], inner)


def pick_place(content: Any, rng: Rng, arrays_only: bool = False) -> tuple[Any, Any]:
    """Pick a sort of place and then one of that sort, so that the many trees crowd out no other."""
    by_sort: dict[tuple, list] = {}
    for path, holder, key in places(content):
        if key == "array" or not arrays_only:
            by_sort.setdefault(path, []).append((holder, key))
    return pick(rng, pick(rng, list(by_sort.values())))


def edited_json(content: Any, rng: Rng) -> str:
    """Remove a value, repeat it, or put an odd one or one from elsewhere in its place."""
    holder, key = pick_place(content, rng)
    match pick(rng, ["remove", "repeat", "odd", "odd", "other"]):
        case "remove":
            del holder[key]
        case "repeat":
            holder[key] = holder[key] * 2 if isinstance(holder[key], list) else [holder[key]]
        case "odd":
            holder[key] = pick(rng, ODD_VALUES)
        case "other":
            other_holder, other_key = pick_place(content, rng)
            holder[key] = json.loads(json.dumps(other_holder[other_key]))
    return json.dumps(content)


def nested_json(content: Any, rng: Rng) -> str:
    holder, key = pick_place(content, rng)
    holder[key] = "@"
    depth = pick(rng, [50, 400, 900, 100_000])
    opening, closing = pick(rng, [("[", "]"), ('{"tuple": [', "]}")])
    return json.dumps(content).replace('"@"', opening * depth + closing * depth)


def as_bytes(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def reshaped(array: np.ndarray, rng: Rng) -> bytes:
    shortened = [array[:-1], array[1:], array[: len(array) // 2], array[:0], array[..., :-1]]
    rearranged = [array.ravel(), array.T, array[None], array[::-1], np.concatenate([array, array])]
    return as_bytes(pick(rng, [*shortened, *rearranged, np.zeros((), array.dtype)]))


def retyped(array: np.ndarray, rng: Rng) -> bytes:
    return as_bytes(array.astype(pick(rng, ODD_TYPES)))


def with_odd_entries(array: np.ndarray, rng: Rng) -> bytes:
    """Set a few entries to odd numbers, or move them by one."""
    for _ in range(pick(rng, [1, 1, 3, 30]) if array.size else 0):
        place = rng.integers(array.size)
        if array.dtype.kind == "f":
            odd = pick(rng, [*ODD_NUMBERS, np.nan, np.inf, 1e30, 1e308])
        else:
            before = int(array.ravel()[place : place + 1].astype(np.int64)[0])
            odd = pick(rng, [pick(rng, ODD_NUMBERS), before - 1, before + 1, len(array)])
        array.flat[place] = np.array(odd).astype(array.dtype)
    return as_bytes(array)


def with_huge_shape(array: np.ndarray, rng: Rng) -> bytes:
    shape = pick(rng, [(2**31,), (10**9, 5), (10**6, 10**6), (0, 10**12), (10**12, 0), (-1,)])
    file = io.BytesIO()
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + (b"" if 0 in shape else array.tobytes())


ARRAY_DAMAGE = {
    "shape": reshaped,
    "type": retyped,
    "entry": with_odd_entries,
    "header": with_huge_shape,
}


# Loading and using


def try_file(path: Path, new_rows: pd.DataFrame) -> str:
    """Load and use a file, and say what came of it."""
    try:
        model = ModifiedCausalForest.load(path)
    except ValueError:
        return "refused"
    try:
        use(model.set_params(gen_mp_parallel=1, gen_progress=False), new_rows)
    except ValueError:
        return "refused in use"
    return "worked"


def use(model: ModifiedCausalForest, new_rows: pd.DataFrame) -> None:
    study = model.study
    if isinstance(study, PanelStudy):
        model.predict(new_rows.assign(period=0)).iate()
        model.predict().iate()
        model.predict().event_study()
        return
    which = {"outcome": study.design.outcomes[0]}
    if len(study.arms.labels) > 2:
        which["treatment"] = study.arms.labels[1]
    new = model.predict(new_rows)
    new.iate(**which)
    if study.has_rows:
        own = model.predict()
        own.iate(**which)
        own.ate()
        new.ate()


def child(folder: Path, seeds: range) -> None:
    """Print a line for each seed. Past either cap the process ends, and the parent sees that."""
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    by_format = {1: sorted(RELEASED.glob("*.mcf")), 2: sorted(folder.glob("*.mcf"))}
    new_rows = {1: pd.read_csv(RELEASED / "new_rows.csv", index_col=0), 2: study_frame().head(40)}
    new_rows[2]["a"] += 0.1
    for version, paths in by_format.items():  # this also compiles what is not yet cached
        assert all(try_file(path, new_rows[version]) == "worked" for path in paths)

    for seed in seeds:
        rng = np.random.default_rng(seed)
        version = 1 + seed % 2
        kind, content = damaged(pick(rng, by_format[version]).read_bytes(), rng)
        (folder / "damaged").write_bytes(content)
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, SECONDS_CAP)
        try:
            outcome = try_file(folder / "damaged", new_rows[version])
        except Exception:
            outcome = traceback.format_exc(limit=-2)
        signal.setitimer(signal.ITIMER_PROF, 0)
        record = {"seed": seed, "format": version, "damage": kind, "outcome": outcome}
        print(json.dumps(record | {"seconds": time.process_time() - start}), flush=True)


def run(seeds: range) -> pd.DataFrame:
    """Return a row for each seed. A child that dies is replaced, from the next seed on."""
    records: list[dict] = []
    with tempfile.TemporaryDirectory() as folder:
        write_sound_files(Path(folder))
        while left := seeds[len(records) :]:
            options = ["--child", folder, "--first", str(left.start), "--files", str(len(left))]
            command = [sys.executable, "-m", "benchmarks.damaged_files", *options]
            done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
            records += map(json.loads, done.stdout.splitlines())
            if done.returncode > 0:
                raise RuntimeError("The child failed outside the loader; its error is above.")
            if done.returncode < 0:
                ending = signal.Signals(-done.returncode).name
                records.append({"seed": seeds[len(records)], "outcome": f"ended by {ending}"})
    return pd.DataFrame(records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.files)
    if options.child:
        child(options.child, seeds)
        return

    table = run(seeds)
    failures = table[~table.outcome.isin(SOUND)]
    for failure in failures.itertuples():
        print(f"Seed {failure.seed}: {failure.outcome}")
    outcome = table.outcome.where(table.outcome.isin(SOUND), "failed")
    print(pd.crosstab([table.format, table.damage], outcome, margins=True))
    print(table.groupby(outcome).seconds.agg(["median", "max"]).round(3))
    sys.exit(len(failures) > 0)


if __name__ == "__main__":
    main()
