"""Starting each job once the one before it is done, here or on a Dask cluster."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import loky
from tqdm import tqdm

from cswm_envs.errors import InputError
from cswm_envs.extras import extra_library
from cswm_rl.studies.jobs import Job
from cswm_rl.studies.worker import LOG, launch

log = logging.getLogger(__name__)

CONNECTION_SECONDS = 10


@contextmanager
def _executor(scheduler: str | None, workers: int) -> Iterator[Executor]:
    if not scheduler:
        pool = ThreadPoolExecutor(workers)
        try:
            yield pool
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return
    try:
        client = extra_library("distributed", "--scheduler", "cluster").Client(
            scheduler, timeout=CONNECTION_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}: {error}. Start one with dask scheduler."
        ) from error
    with client:
        yield client.get_executor(pure=False)


def execute(jobs: Sequence[Job], scheduler: str | None, workers: int | None) -> dict[Path, str]:
    """Does the jobs that have no result, and returns the reason for each that failed or could not start."""
    waiting: dict[Path, Job] = {}
    for job in jobs:
        if job.result() is None or (job.after and job.after.folder in waiting):
            waiting[job.folder] = job
    log.info("%d of %d jobs are already done.", len(jobs) - len(waiting), len(jobs))
    if not waiting:
        return {}
    workers = workers or min(loky.cpu_count(), len(waiting))
    threads = None if scheduler else max(1, loky.cpu_count() // workers)
    running: dict[Future[str | None], Job] = {}
    unfinished, failures = set(waiting), dict[Path, str]()
    with _executor(scheduler, workers) as executor, tqdm(total=len(waiting), desc="Study", unit="job") as bar:
        while waiting or running:
            ready = [job for job in waiting.values() if not job.after or job.after.folder not in unfinished]
            # With no queue behind the local workers, a run is scored before the next is trained.
            for job in ready if scheduler else ready[: workers - len(running)]:
                del waiting[job.folder]
                if job.after and job.after.folder in failures:
                    skipped: Future[str | None] = Future()
                    skipped.set_result(f"{job.after.folder.name} failed before it")
                    running[skipped] = job
                else:
                    running[executor.submit(launch, job, Path.cwd(), threads)] = job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                unfinished.remove(job.folder)
                bar.update()
                if reason := future.exception() or future.result():
                    failures[job.folder] = str(reason)
                    log.info("%s failed: %s", job.folder / LOG, reason)
    return failures
