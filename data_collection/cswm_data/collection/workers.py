"""Playing episodes in several processes, and handing them back in order."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from pathlib import Path

import loky
from gymnasium.envs.registration import EnvSpec
from loky.process_executor import BrokenProcessPool

from cswm_data.collection.pieces import piece_path, read_piece, write_piece
from cswm_data.collection.plan import Plan
from cswm_data.collection.rollout import Player, Policy
from cswm_data.episode import Episode
from cswm_envs.build import registry_entry
from cswm_envs.errors import CswmError, blaming_env

PIECE_STEPS = 500
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

_player: Player | None = None


def _play_piece(player: Player, folder: Path, numbers: range) -> None:
    with blaming_env(player.plan.env.id):
        episodes = [player.play(number) for number in numbers]
    write_piece(piece_path(folder, numbers.start), episodes)


def _play_piece_in_worker(
    plan: Plan, policy: Policy | None, entry: EnvSpec | None, folder: Path, numbers: range
) -> None:
    global _player
    _player = _player or Player(plan, policy, entry)
    _play_piece(_player, folder, numbers)


def _start_worker(lifeline: Connection, parents_end: Connection, player: Player | None) -> None:
    """Leaves Ctrl-C to the parent, and ends this worker if the parent is killed."""
    global _player
    _player = player
    gc.freeze()  # loky collects garbage every second, and need not look through the imported modules.

    def exit_when_orphaned() -> None:
        wait([lifeline])  # Nothing is ever sent, so this returns when the parent's end closes.
        os._exit(1)

    parents_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_orphaned, daemon=True).start()


def _can_fork(player: Player) -> bool:
    """Forked workers start at once, with the game loaded. That is safe only if no other code or thread comes along."""
    own_code_only = player.plan.env.atari and not player.policy and "torch" not in sys.modules
    return sys.platform == "linux" and own_code_only and threading.active_count() == 1


@contextmanager
def _pool(workers: int, player: Player) -> Iterator[loky.ProcessPoolExecutor]:
    context, inherited = (multiprocessing.get_context("fork"), player) if _can_fork(player) else (None, None)
    ends = multiprocessing.Pipe(duplex=False)
    # Unlike multiprocessing, loky needs no __main__ guard, and can send classes defined in a notebook.
    pool = loky.ProcessPoolExecutor(
        workers, context=context, initializer=_start_worker, initargs=(*ends, inherited), env=ONE_THREAD
    )
    try:
        yield pool
    except BrokenProcessPool as error:
        raise CswmError("A worker process died. The env may have crashed, or memory may have run out.") from error
    finally:
        pool.shutdown(kill_workers=True)
        for end in ends:
            end.close()


class _Progress:
    """Counts finished episodes, and sizes the next piece from them."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.episodes, self.steps = plan, 0, 0

    @property
    def done(self) -> bool:
        return self.episodes == self.plan.episodes or self.steps == self.plan.steps

    def next_numbers(self, first: int) -> range:
        mean_steps = self.steps / self.episodes + self.plan.warmup if self.episodes else PIECE_STEPS
        # Pieces grow gradually, because the first episodes may be unusually short.
        stop = first + max(1, min(int(PIECE_STEPS / mean_steps), self.episodes))
        return range(first, min(stop, self.plan.episodes or stop))

    def take(self, folder: Path) -> Iterator[Episode]:
        """The episodes of the next piece, as far as the plan wants them."""
        for episode in read_piece(piece_path(folder, self.episodes)):
            if self.done:
                return
            wanted = episode.cut(self.plan.steps - self.steps) if self.plan.steps else episode
            self.episodes += 1
            self.steps += len(wanted)
            yield wanted


def play_plan(player: Player, folder: Path, workers: int) -> Generator[Episode, None, None]:
    """Every episode of the plan, in order. Those already in ``folder`` are not played again."""
    plan, progress = player.plan, _Progress(player.plan)
    while not progress.done and piece_path(folder, progress.episodes).exists():
        yield from progress.take(folder)
    if workers == 1 or progress.done:
        while not progress.done:
            _play_piece(player, folder, progress.next_numbers(progress.episodes))
            yield from progress.take(folder)
        return
    entry = None if plan.env.atari else registry_entry(plan.env.id)
    with _pool(workers, player) as pool:
        running: deque[Future[None]] = deque()
        first = progress.episodes
        while not progress.done:
            while len(running) < 3 * workers and (numbers := progress.next_numbers(first)):
                running.append(pool.submit(_play_piece_in_worker, plan, player.policy, entry, folder, numbers))
                first = numbers.stop
            running.popleft().result()
            yield from progress.take(folder)
