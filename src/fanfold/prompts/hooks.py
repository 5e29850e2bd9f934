"""Runs the user's code at six points of a turn: Python callables, or commands that get JSON."""

import copy
import inspect
import os
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, Any, Literal, Self, get_args

import msgspec

from fanfold.dialects.request import to_json
from fanfold.errors import InputError
from fanfold.prompts.prompt import Section
from fanfold.settings import Settings

Point = Literal[
    "user_prompt", "before_tool", "system_prompt", "prefill", "before_fold", "after_fold"
]
Hook = Callable[[dict[str, Any]], Any] | str | Sequence[str]

POINTS: tuple[Point, ...] = get_args(Point)
_BLOCKING_EXIT = 2
_MOST_OUTPUT = 1_000_000


class HookAnswer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a hook returns. Plain text stands for `add`."""

    add: str = ""
    text: str | None = None  # replaces the user's prompt
    sections: list[Section] | None = None  # replace the system prompt's
    block: str | bool = False  # true, or the reason


class HookFailure(msgspec.Struct, frozen=True):
    """The report of a hook that raised, timed out or exited with an error."""

    text: str


class _CommandError(Exception):
    """A hook exited with an error, or printed too much."""


class Hooks:
    """The hooks registered for each point. `timeout` is in seconds, for each hook."""

    def __init__(self, timeout: float = 10) -> None:
        self.timeout = timeout
        self._hooks: dict[Point, list[Hook]] = {point: [] for point in POINTS}

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        hooks = cls(settings.hooks.timeout)
        for point in POINTS:
            if command := getattr(settings.hooks, point):
                hooks.add(point, command)
        return hooks

    def add(self, point: Point, hook: Hook) -> Self:
        """Adds a callable, a shell command or a command's arguments. Hooks run in this order."""
        if point not in self._hooks:
            raise InputError(f"there is no hook {point!r}; there are {', '.join(POINTS)}")
        self._hooks[point].append(hook)
        return self

    def run(self, point: Point, facts: dict[str, Any]) -> Iterator[HookAnswer | HookFailure]:
        """Runs a point's hooks and yields each answer. The caller may change `facts` between."""
        for hook in self._hooks[point]:
            given = {"hook": point, **facts}
            try:
                if callable(hook):
                    answer = _read(point, _call(hook, copy.deepcopy(given), self.timeout))
                else:
                    answer = _command(point, hook, to_json(given), self.timeout)
            except TimeoutError:
                yield _failure(point, hook, f"gave no answer within {self.timeout:g} s")
            except _CommandError as error:
                yield _failure(point, hook, str(error))
            except Exception as error:
                yield _failure(point, hook, f"failed: {type(error).__name__}: {error}")
            else:
                yield answer


def _failure(point: Point, hook: Hook, what: str) -> HookFailure:
    # Only a command's first word: its arguments may hold a key.
    if callable(hook):
        name = getattr(hook, "__name__", type(hook).__name__)
    else:
        words = hook.split() if isinstance(hook, str) else hook
        name = next((word for word in map(str, words) if "=" not in word), "")
    return HookFailure(f"The {point} hook {name} {what}")


def _read(point: Point, said: Any) -> HookAnswer:
    if said is None or isinstance(said, bool):
        return HookAnswer(block=said is False)
    if isinstance(said, str):
        return HookAnswer(block=said) if point == "before_tool" else HookAnswer(add=said)
    return msgspec.convert(msgspec.to_builtins(said), HookAnswer)


def _call(hook: Callable[[dict[str, Any]], Any], given: dict[str, Any], timeout: float) -> Any:
    """Calls a hook on a daemon thread, which is abandoned if it hangs."""
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            result = hook(given)
            outcome.set_result(_wait(result) if inspect.isawaitable(result) else result)
        except Exception as error:
            outcome.set_exception(error)
        except SystemExit as stop:
            outcome.set_exception(_CommandError(f"exited with {stop.code}"))

    threading.Thread(target=work, name="fanfold-hook", daemon=True).start()
    return outcome.result(timeout)


def _wait(awaitable: Awaitable[Any]) -> Any:
    import asyncio

    return asyncio.run(asyncio.wait_for(awaitable, None))


def _command(
    point: Point, command: str | Sequence[str], given: bytes, timeout: float
) -> HookAnswer:
    status, output, errors = _run(command, given, timeout)
    if status == _BLOCKING_EXIT and point in ("user_prompt", "before_tool"):
        return HookAnswer(block=errors[:1000] or True)
    if status:
        raise _CommandError(f"exited with {status}: {errors[-300:]}".removesuffix(": "))
    if output.startswith("{") and (output.endswith("}") or point != "prefill"):
        return msgspec.json.decode(output, type=HookAnswer)
    return HookAnswer(add=output)


def _run(command: str | Sequence[str], given: bytes, timeout: float) -> tuple[int, str, str]:
    import subprocess
    from tempfile import TemporaryFile

    # Files, not pipes, which a child that lingers could hold open.
    with TemporaryFile() as source, TemporaryFile() as output, TemporaryFile() as errors:
        source.write(given)
        source.seek(0)
        process = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            stdin=source,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            return process.wait(timeout), _text(output), _text(errors)
        except subprocess.TimeoutExpired:
            raise TimeoutError from None
        finally:
            if process.poll() is None:
                with suppress(AttributeError, OSError):  # Windows has no process groups
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.wait()


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    if len(content := file.read(_MOST_OUTPUT + 1)) > _MOST_OUTPUT:
        raise _CommandError("printed more than 1 MB")
    return content.decode("utf-8-sig", errors="replace").strip()
