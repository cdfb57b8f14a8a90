"""A real Ray cluster of two nodes on loopback, with kills: python -m benchmarks.cluster

Fails unless both nodes work and every run equals that on threads. Read docs/running.md first on
keeping Ray off the network.
"""

import argparse
import os
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import pandas as pd
import psutil
import ray
from ray.cluster_utils import Cluster

from benchmarks.designs import draw
from benchmarks.methods import KINDS, TREATMENTS, sample
from benchmarks.simulation import model_for
from mcf import ModifiedCausalForest
from mcf.data.sample import Sample
from mcf.learners.causal_forest.predictor import Forests
from mcf.parallel.on_ray import RayPool

# By default Ray takes about half a minute to give up on a node.
IMPATIENT = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}

# A node's processes are searched so many times, so many seconds apart, for one that runs a task.
POLLS = 10_000
POLL_SECONDS = 0.005

DESIGN_ROWS = 1500
DESIGN_TREES = 80

DROPPED_SHARE = 0.6  # Trials, the folds' own sums in the trees, and the remainder's are not kept.


def pickled_size(value: Any) -> int:
    return len(pickle.dumps(value))


class Traffic:
    """Notes, from its creation on, what the driver stores and gathers, and where tasks run."""

    def __init__(self) -> None:
        self.stored: list[Any] = []
        self.gathered_bytes = 0
        self.trimmed_bytes = 0  # of the trees that turn out to have too little weight
        self.tasks_by_node: Counter[str] = Counter()
        original_run = RayPool._run
        original_put = ray.put
        original_trim = Forests.trimmed

        def traced_run(pool: RayPool, task: Callable, *rest: Any) -> Iterator:
            def located_task(*arguments: Any) -> tuple[str, Any]:
                return ray.get_runtime_context().get_node_id(), task(*arguments)

            for node, result in original_run(pool, located_task, *rest):
                self.tasks_by_node[node] += 1
                self.gathered_bytes += pickled_size(result)
                yield result

        def traced_put(value: Any) -> ray.ObjectRef:
            self.stored.append(value)
            return original_put(value)

        def traced_trim(forests: Forests, weights: Any) -> Forests:
            kept = original_trim(forests, weights)
            self.trimmed_bytes += pickled_size(forests) - pickled_size(kept)
            return kept

        Forests.trimmed = traced_trim
        RayPool._run = traced_run
        ray.put = traced_put

    def check(self, model: ModifiedCausalForest, rows: int) -> None:
        """Report the traffic of training this model, and fail if any of it was needless."""
        model_bytes = pickled_size(model)
        print(f"Tasks by node: {sorted(self.tasks_by_node.values())}")
        print(
            f"MB stored {pickled_size(self.stored) / 1e6:.0f}, "
            f"gathered {self.gathered_bytes / 1e6:.0f}; model {model_bytes / 1e6:.0f}"
        )
        assert len(self.tasks_by_node) == 2, "a node stayed idle"
        allowed = (1 + DROPPED_SHARE) * (model_bytes + self.trimmed_bytes)
        assert self.gathered_bytes < allowed, "far more was gathered than the model keeps"

        samples = [value for value in self.stored if isinstance(value, Sample)]
        assert len(samples) == 1, "the sample was not stored exactly once"
        large_ids = [id(value) for value in self.stored if pickled_size(value) > rows]
        assert len(set(large_ids)) == len(large_ids), "a large object was stored twice"


def busy_worker(node: Any) -> psutil.Process:
    """Wait until one of the node's processes runs a task of ours, and return it."""
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    for _ in range(POLLS):
        for process in raylet.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "ray::_call" in "".join(process.cmdline()):
                    return process
        time.sleep(POLL_SECONDS)
    raise AssertionError("the node got no task")


def check_design(kind: str, keywords: dict, kill: Callable[[], None]) -> None:
    """Train a small study on the cluster while a worker is killed, and compare it with threads."""
    frame = sample(kind, DESIGN_ROWS, seed=0)

    def estimates(backend: str) -> pd.DataFrame:
        model = model_for(frame, **keywords, cf_boot=DESIGN_TREES, gen_backend=backend)
        return model.train(frame).predict().iate(TREATMENTS.get(kind, 1), outcome="y")

    killing = ThreadPoolExecutor().submit(kill)
    on_ray = estimates("ray")
    killing.result(timeout=0)  # This fails unless the kill came during training.
    assert on_ray.equals(estimates("threads")), f"{kind}: differs from threads"
    print(f"{kind}: equal to threads", flush=True)


def main(rows: int, trees: int, kinds: list[str]) -> None:
    """Train on two nodes three times: undisturbed, losing a worker, and losing a node."""
    frame = draw("three_arms", rows, seed=0, p=20)
    on_threads = model_for(frame, cf_boot=trees, gen_backend="threads").train(frame)
    expected = on_threads.predict().iate(1)

    head = {"num_cpus": 1, "include_dashboard": False, "_system_config": IMPATIENT}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    second_node = cluster.add_node(num_cpus=1)
    os.environ["RAY_ADDRESS"] = cluster.address

    def train() -> tuple[ModifiedCausalForest, float]:
        start = time.perf_counter()
        model = model_for(frame, cf_boot=trees).train(frame)
        return model, time.perf_counter() - start

    def check(name: str, model: ModifiedCausalForest, seconds: float) -> None:
        assert model.predict().iate(1).equals(expected), f"{name}: differs from threads"
        print(f"{name}: {seconds:.1f} s, equal to threads")

    def kill_worker() -> None:
        busy_worker(second_node).kill()

    def kill_node() -> None:
        busy_worker(second_node)
        cluster.remove_node(second_node, allow_graceful=False)

    traffic = Traffic()
    model, seconds = train()
    traffic.check(model, rows)
    check("Two nodes", model, seconds)

    for kind in kinds:
        check_design(kind, KINDS[kind], kill_worker)

    for name, kill in {"A worker killed": kill_worker, "A node killed": kill_node}.items():
        killing = ThreadPoolExecutor().submit(kill)
        model, seconds = train()
        killing.result(timeout=0)  # This fails unless the kill came during training.
        check(name, model, seconds)

    living_nodes = [node for node in ray.nodes() if node["Alive"]]
    assert len(living_nodes) == 1, "the second node survived"
    ray.shutdown()
    cluster.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--trees", type=int, default=1000)
    parser.add_argument("--kinds", nargs="*", default=list(KINDS), help="of further studies")
    options = parser.parse_args()
    main(options.rows, options.trees, options.kinds)
