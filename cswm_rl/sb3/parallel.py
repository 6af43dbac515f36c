"""A VecEnv that spreads its envs over a few processes."""

import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import gymnasium as gym
import numpy as np
from loky.backend import get_context
from loky.backend.reduction import dumps, loads
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from cswm_data.collection.workers import ONE_THREAD
from cswm_envs.errors import CswmError
from cswm_rl.parts.finding import given_classes, remember
from cswm_rl.runtime.allocator import warm_allocator

Call = tuple[str, tuple[Any, ...], dict[str, Any]]


def _answer(envs: VecEnv, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """A reset or step comes with the infos of the resets that it made, by env."""
    result = getattr(envs, name)(*arguments, **options)
    if name not in ("reset", "step"):
        return result
    infos = envs.unwrapped.reset_infos
    return result, {int(env): infos[env] for env in (range(len(infos)) if name == "reset" else result[2].nonzero()[0])}


def _serve(connection: Connection, pickled_maker: bytes, count: int) -> None:
    """Answers calls until the parent closes the pipe or dies. Ctrl-C is left to the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    make, classes = loads(pickled_maker)
    remember(classes)
    envs = make(count)
    with warm_allocator(), suppress(EOFError, ConnectionError):
        while True:
            name, arguments, options = connection.recv()
            try:
                answer = _answer(envs, name, arguments, options)
            except Exception as error:
                answer = error
            connection.send(answer)
    envs.close()


class ParallelEnvs(VecEnv):
    """``make(count)`` builds each process's share, and the calling process takes the first.

    SB3's ``SubprocVecEnv`` spends a process and a round trip on every env, which costs as much as an Atari step.
    """

    def __init__(self, make: Callable[[int], VecEnv], n_envs: int, workers: int) -> None:
        self._shares = np.array_split(np.arange(n_envs), workers)
        self._connections: list[Connection] = []
        context = get_context("loky")  # Unlike multiprocessing's, it needs no __main__ guard.
        for share in self._shares[1:]:
            ours, theirs = context.Pipe()
            context.Process(
                target=_serve, args=(theirs, dumps((make, given_classes())), len(share)), daemon=True, env=ONE_THREAD
            ).start()
            theirs.close()
            self._connections.append(ours)
        self._own = make(len(self._shares[0]))
        super().__init__(n_envs, self._own.observation_space, self._own.action_space)

    def _call(self, calls: list[Call]) -> list[Any]:
        """One call for each share. All answers are read before any error is raised, to keep the pipes in step."""
        try:
            for connection, call in zip(self._connections, calls[1:], strict=True):
                connection.send(call)
            name, arguments, options = calls[0]
            try:
                own = _answer(self._own, name, arguments, options)
            except Exception as error:
                own = error
            answers = [own, *(connection.recv() for connection in self._connections)]
        except (EOFError, ConnectionError) as error:
            raise CswmError("A worker process died. The env may have crashed, or memory may have run out.") from error
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return answers

    def _advance(self, calls: list[Call]) -> list[Any]:
        answers = self._call(calls)
        for share, (_, reset_infos) in zip(self._shares, answers, strict=True):
            for place, info in reset_infos.items():
                self.reset_infos[share[place]] = info
        return [result for result, _ in answers]

    def _call_envs(self, name: str, indices: VecEnvIndices, /, *arguments: Any, **options: Any) -> list[Any]:
        wanted = list(self._get_indices(indices))
        chosen = [np.flatnonzero(np.isin(share, wanted)) for share in self._shares]
        answers = self._call([(name, arguments, options | {"indices": places.tolist()}) for places in chosen])
        by_env = {
            env: value
            for share, places, values in zip(self._shares, chosen, answers, strict=True)
            for env, value in zip(share[places], values or [None] * len(places), strict=True)
        }
        return [by_env[env] for env in wanted]

    def reset(self) -> Any:
        if self._seeds[0] is not None:
            self._call([("seed", (self._seeds[share[0]],), {}) for share in self._shares])
        self._call([("set_options", ([self._options[env] for env in share],), {}) for share in self._shares])
        self._reset_seeds()
        self._reset_options()
        return np.concatenate(self._advance([("reset", (), {})] * len(self._shares)))

    def step_async(self, actions: Any) -> None:
        self._actions = np.asarray(actions)

    def step_wait(self) -> VecEnvStepReturn:
        answers = self._advance([("step", (self._actions[share],), {}) for share in self._shares])
        observations, rewards, dones, infos = zip(*answers, strict=True)
        listed = [info for share in infos for info in share]
        return np.concatenate(observations), np.concatenate(rewards), np.concatenate(dones), listed

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
        self._own.close()

    def get_images(self) -> list[Any]:
        return self.env_method("render")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._call_envs("get_attr", indices, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._call_envs("set_attr", indices, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **options: Any) -> list[Any]:
        return self._call_envs("env_method", indices, method_name, *arguments, **options)

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return self._call_envs("env_is_wrapped", indices, wrapper_class)
