"""Runs tasks in this process, in local workers, or on a Dask cluster."""

import multiprocessing
import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import joblib
import torch
from joblib.externals.loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

from lightning_rdiv.errors import InputError, first_line, require_positive
from lightning_rdiv.experiments.records import FAILURE, Record, Task

Finished = Iterator[tuple[str, Record]]


@dataclass
class ParallelSettings:
    """`workers=None` is one for each GPU, or else for each `threads` cores.

    Every task runs with `threads` threads (`None`: all), so results do not depend on `workers`.
    """

    workers: int | None = None
    threads: int | None = 1
    address: str | None = None

    def __post_init__(self) -> None:
        require_positive(workers=self.workers, threads=self.threads)

    def worker_count(self, device: torch.device) -> int:
        if device.type == "cuda":
            return self.workers or torch.cuda.device_count()
        return self.workers or max(1, joblib.cpu_count() // (self.threads or joblib.cpu_count()))


def execute(tasks: list[Task], workers: int, settings: ParallelSettings) -> Finished:
    """Yield each task's key and record as it finishes. A failure is a record too."""
    if settings.address is not None:
        return _on_cluster(tasks, settings)
    if workers == 1:
        return (_attempt(task, settings.threads) for task in tasks)
    return _surviving(
        tasks, workers, settings.threads, TerminatedWorkerError, initializer=_start_worker
    )


def _attempt(task: Task, threads: int | None) -> tuple[str, Record]:
    before = torch.get_num_threads()
    try:
        with threadpool_limits(threads):
            torch.set_num_threads(threads or before)
            return task.key, task.run()
    except Exception as error:
        return task.key, {FAILURE: f"{type(error).__name__}: {first_line(error)}"}
    finally:
        torch.set_num_threads(before)


def _surviving(
    tasks: list[Task], workers: int, threads: int | None, death: type[Exception], **options: Any
) -> Finished:
    """A dead worker takes its pool down. The tasks in flight then run alone, to find the cause."""
    pending = {task.key: task for task in tasks}

    def run(batch: list[Task]) -> Finished:
        pool = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1, **options)
        with closing(pool(joblib.delayed(_attempt)(task, threads) for task in batch)) as finished:
            for key, record in finished:
                del pending[key]
                yield key, record

    while pending:
        try:
            yield from run(list(pending.values()))
        except death:
            for suspect in list(pending.values())[:workers]:
                try:
                    yield from run([suspect])
                except death as error:
                    del pending[suspect.key]
                    yield suspect.key, {FAILURE: f"The worker died: {' '.join(str(error).split())}"}


def _start_worker() -> None:
    """Take a GPU of one's own, and stop when the parent is killed."""
    if gpus := torch.cuda.device_count():
        torch.cuda.set_device(int(multiprocessing.current_process().name.rpartition("-")[2]) % gpus)
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_cluster(tasks: list[Task], settings: ParallelSettings) -> Finished:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            "parallel.address needs Dask. Install this package with its [dask] extra."
        ) from None
    try:
        client = Client(settings.address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {settings.address}.") from error
    with client, joblib.parallel_config(backend="dask"):
        slots = client.nthreads()
        if any(count > 1 for count in slots.values()):
            # Threads of one process would share torch's generator, and spoil each other's seeds.
            raise InputError(
                "Start each Dask worker with --nthreads 1, and use --nworkers for more."
            )
        yield from _surviving(tasks, max(len(slots), 2), settings.threads, KilledWorker)
