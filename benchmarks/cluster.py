"""A real Ray cluster of two nodes on loopback, with kills: python -m benchmarks.cluster

Fails unless both nodes work and every run equals that on threads. Read docs/running.md first on
keeping Ray off the network.
"""

import argparse
import os
import pickle
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import ray
from ray.cluster_utils import Cluster

from benchmarks.designs import draw
from benchmarks.simulation import model_for
from mcf.data.sample import Sample
from mcf.parallel.on_ray import RayPool

# By default Ray takes about half a minute to give up on a node.
IMPATIENT = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


class Traffic:
    """Notes what the driver stores and gathers, and on which node each task runs."""

    def __init__(self):
        self.stored, self.gathered, self.tasks = [], 0, Counter()
        run, put = RayPool._run, ray.put

        def traced_run(pool, task, items, shared):
            def located(*arguments):
                return ray.get_runtime_context().get_node_id(), task(*arguments)

            for node, result in run(pool, located, items, shared):
                self.tasks[node] += 1
                self.gathered += len(pickle.dumps(result))
                yield result

        RayPool._run = traced_run
        ray.put = lambda value: self.stored.append(value) or put(value)


def busy_worker(node):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    for _ in range(10_000):
        for process in raylet.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "ray::_call" in "".join(process.cmdline()):
                    return process
        time.sleep(0.005)
    raise AssertionError("the node got no task")


def main(rows, trees):
    frame = draw("three_arms", rows, 0, p=20)

    def train(**keywords):
        return model_for(frame, cf_boot=trees, **keywords).train(frame)

    def check(name, model, start):
        seconds = time.perf_counter() - start
        assert model.predict().iate(1).equals(expected), f"{name}: differs from threads"
        print(f"{name}: {seconds:.1f} s, equal to threads")

    expected = train(gen_backend="threads").predict().iate(1)
    head = {"num_cpus": 1, "include_dashboard": False, "_system_config": IMPATIENT}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    second = cluster.add_node(num_cpus=1)
    os.environ["RAY_ADDRESS"] = cluster.address

    traffic, start = Traffic(), time.perf_counter()
    model = train()
    sent, size = len(pickle.dumps(traffic.stored)), len(pickle.dumps(model))
    print(f"Tasks by node: {sorted(traffic.tasks.values())}")
    print(
        f"MB stored {sent / 1e6:.0f}, gathered {traffic.gathered / 1e6:.0f}; model {size / 1e6:.0f}"
    )
    assert len(traffic.tasks) == 2 and traffic.gathered < size
    assert sum(isinstance(value, Sample) for value in traffic.stored) == 1
    large = [value for value in traffic.stored if len(pickle.dumps(value)) > rows]
    assert len(set(map(id, large))) == len(large)
    check("Two nodes", model, start)

    kills = {
        "A worker killed": lambda: busy_worker(second).kill(),
        "A node killed": lambda: busy_worker(second) and cluster.remove_node(second, False),
    }
    for name, kill in kills.items():
        killed, start = ThreadPoolExecutor().submit(kill), time.perf_counter()
        model = train()
        killed.result(timeout=0)
        check(name, model, start)
    assert [node["Alive"] for node in ray.nodes()].count(True) == 1
    ray.shutdown()
    cluster.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--trees", type=int, default=1000)
    main(**vars(parser.parse_args()))
