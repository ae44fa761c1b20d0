"""How a run ends: whether the program failed, and the runs that it leaves open when it exits."""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    from ._run import Run

unfinished: set[Run] = set()
_hooked_pid = 0
_worker_frame: FrameType | None = None


def status_of(exception: object) -> int:
    """The exit status that an exception stands for; 0 for those that only say "no more"."""
    if isinstance(exception, SystemExit):
        code = exception.code
        return code % 256 if isinstance(code, int) else int(code is not None)
    if isinstance(exception, KeyboardInterrupt):
        return 130
    endings = (GeneratorExit, StopIteration, StopAsyncIteration)
    return int(exception is not None and not isinstance(exception, endings))


def exception_mark() -> object:
    """Tells the exception that is being handled from others, without keeping its frames alive."""
    _, exception, traceback = sys.exc_info()
    return traceback and (id(exception), traceback.tb_lineno)


def finish_at_exit(run: Run) -> None:
    global _hooked_pid, _worker_frame
    unfinished.add(run)
    # A forked worker leaves by os._exit(), which calls no atexit function.
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process() and _hooked_pid != os.getpid():
        from multiprocessing.util import Finalize

        _hooked_pid, _worker_frame = os.getpid(), _find_worker_frame()
        Finalize(None, _leave_worker, exitpriority=-100)


def _find_worker_frame() -> FrameType | None:
    """The call in which multiprocessing runs this worker."""
    threading, process = sys.modules["threading"], sys.modules["multiprocessing.process"]
    frame = sys._current_frames().get(threading.main_thread().ident)
    while frame and frame.f_code is not process.BaseProcess._bootstrap.__code__:
        frame = frame.f_back
    return frame


def worker_status() -> int:
    """Newer Pythons have handled a worker's exception by the time that they call its exit hooks."""
    return int(_worker_frame.f_locals.get("exitcode", 0)) % 256 if _worker_frame else 0


def _leave_worker() -> None:
    for run in list(unfinished):
        run.abandon(run.status_now())
    # A spawned one exits as any program does, once its threads have ended.
    if sys.modules["multiprocessing"].get_start_method(allow_none=True) != "spawn":
        if unfinished and not sys.exc_info()[1]:
            sys.modules["threading"]._shutdown()  # Older Pythons wait for its threads only later.
        _finish_runs()


def _uncaught() -> BaseException | None:
    """The exception that ends the program. Prompts and test runners note those they survive."""
    traceback = getattr(sys, "last_traceback", None)
    fatal = traceback and not traceback.tb_frame.f_back and not hasattr(sys, "ps1")
    return getattr(sys, "last_value", None) if fatal else None


@atexit.register
def _finish_runs() -> None:
    runs = list(unfinished)
    for run in runs:
        run.abandon(status_of(_uncaught()) or worker_status())
        run.stop()
    for run in runs:
        run.warn_new()
