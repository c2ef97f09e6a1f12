"""Fit on a cluster whose scheduler and two workers are in separate networks, and compare with threads.

    sudo python -m scripts.namespaces

It needs Linux and iproute2. The namespaces are made and removed here, and none has a route to the outside.
The client and an S3 server share a fourth one, which holds the bridge.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

HOSTS = {"client": "10.213.0.1", "scheduler": "10.213.0.2", "worker1": "10.213.0.3", "worker2": "10.213.0.4"}
SCHEDULER = f"tcp://{HOSTS['scheduler']}:8786"
STORE = {
    "key": "dummy-key",
    "secret": "dummy-secret",
    "client_kwargs": {"endpoint_url": f"http://{HOSTS['client']}:9000", "region_name": "us-east-1"},
}
TOLERANCE = 1e-10


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True)


@contextmanager
def network() -> Iterator[dict[str, str]]:
    """The name of each host's namespace. Removing a namespace removes its links."""
    names = {host: f"streamreg-{os.getpid()}-{host}" for host in HOSTS}
    hub = names["client"]
    with ExitStack() as stack:
        for name in names.values():
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
            ip("-n", name, "link", "set", "lo", "up")
        ip("-n", hub, "link", "add", "eth0", "type", "bridge")
        for host, name in names.items():
            if name != hub:
                ip("-n", hub, "link", "add", host, "type", "veth", "peer", "name", "eth0", "netns", name)
                ip("-n", hub, "link", "set", host, "master", "eth0", "up")
            ip("-n", name, "address", "add", f"{HOSTS[host]}/24", "dev", "eth0")
            ip("-n", name, "link", "set", "eth0", "up")
        yield names


@contextmanager
def running(
    namespace: str, module: str, *words: str, quiet: bool = True
) -> Iterator[subprocess.Popen[bytes]]:
    """A Python module in a namespace, with a temporary folder of its own."""
    with tempfile.TemporaryDirectory(prefix="streamreg-") as folder:
        settings = {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": HOSTS["client"], "TMPDIR": folder}
        command = ["ip", "netns", "exec", namespace, sys.executable, "-m", module, *words]
        output = subprocess.DEVNULL if quiet else None
        with subprocess.Popen(command, env=os.environ | settings, stdout=output, stderr=output) as process:
            try:
                yield process
            finally:
                process.terminate()


def main() -> int:
    with network() as names, ExitStack() as stack:
        stack.enter_context(running(names["client"], "moto.server", "-H", HOSTS["client"], "-p", "9000"))
        host = ["--host", HOSTS["scheduler"], "--dashboard-address", f"{HOSTS['scheduler']}:8787"]
        stack.enter_context(running(names["scheduler"], "dask", "scheduler", *host))
        for worker in ("worker1", "worker2"):
            size = ["--nthreads", "1", "--memory-limit", "800MB", "--no-dashboard"]
            stack.enter_context(
                running(names[worker], "dask", "worker", SCHEDULER, "--host", HOSTS[worker], *size)
            )
        return stack.enter_context(
            running(names["client"], "scripts.namespaces", "client", quiet=False)
        ).wait()


def as_client() -> int:
    import s3fs
    from distributed import Client

    import data_gen
    from streamreg import limits

    limits.KEEP_BYTES, limits.SAMPLE_BYTES = 0, 4 * limits.MB  # Treat the rows as larger than memory.
    folder, families = Path(tempfile.mkdtemp(), "data"), ("gaussian", "binomial", "conditional")
    data_gen.write(data_gen.Spec("mixed", 500_000, 8, (12,), families, order="scattered", files=8), folder)
    with Client(SCHEDULER, timeout=60, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        store = s3fs.S3FileSystem(**STORE)
        store.call_s3("create_bucket", Bucket="bucket")
        store.put(str(folder), "bucket/data", recursive=True)
        worst = max(compare(folder, {"client": client, "storage_options": STORE}))
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
        print(
            "Tasks run:", done, "\nPredictions complete:", complete := store.exists("bucket/scores/_SUCCESS")
        )
    return int(not (worst <= TOLERANCE and all(done.values()) and complete))


def compare(folder: Path, access: dict[str, Any]) -> Iterator[float]:
    import streamreg as sr

    jobs: dict[str, tuple[str, dict[str, Any]]] = {
        "CV lasso": ("gaussian", {"penalty": sr.Lasso()}),
        "clustered least squares": ("gaussian", {"cov": sr.Cluster("stratum")}),
        "conditional logit, shuffled": ("conditional", {"family": "conditional", "strata": "stratum"}),
        "logistic regression": ("binomial", {"family": "binomial"}),
    }
    for name, (family, options) in jobs.items():
        formula, began = f"y_{family} ~ g0 + " + " + ".join(f"x{j}" for j in range(8)), time.perf_counter()
        model = sr.fit(formula, "s3://bucket/data", **options, **access)
        seconds, expected = time.perf_counter() - began, sr.fit(formula, folder, **options).table()
        error = float(np.nanmax((model.table() - expected).abs().max() / expected.abs().max()))
        print(
            f"{name:28} {model.stats['passes']} passes {seconds:5.1f} s   differs from threads by {error:.1e}"
        )
        yield error
    model.predict("s3://bucket/data", out="s3://bucket/scores", **access)


if __name__ == "__main__":
    sys.exit(as_client() if sys.argv[1:] == ["client"] else main())
