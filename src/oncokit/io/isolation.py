"""Other libraries' readers in a child process, since a damaged file can crash or hang them."""

import faulthandler
import os
import pickle
import resource
import signal
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

import psutil

from oncokit.errors import DataError
from oncokit.io.files import Source, parsing

T = TypeVar("T")

# What a reader may use: this much, and more for each byte that it is to read.
_SECONDS, _SECONDS_PER_BYTE = 20.0, 1e-6  # on the processor, so a slow disk does not count
_BYTES, _BYTES_PER_BYTE = 2 << 30, 2000  # deflate packs up to 1,032 bytes into one

_forking = threading.Lock()  # or two children could each keep the other's pipe open
warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning, __name__)


def isolated(read: Callable[[], T], source: Source, kind: str, size: int) -> T:
    """`read()` under `parsing(source, kind)`, for an input of `size` bytes.

    The result must pickle. Import the library first: the child has no other thread, so it would
    wait for ever for a lock that one of them held, and what it imports is lost.
    """
    with _forking:
        ours, theirs = os.pipe()
        if not (child := os.fork()):
            os.close(ours)
            _answer(theirs, read, source, kind, size)
        os.close(theirs)
    try:
        with os.fdopen(ours, "rb") as pipe, suppress(EOFError, pickle.UnpicklingError):
            value, error = pickle.load(pipe)
            if error:
                raise error
            return value
    finally:
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    fates = {-signal.SIGPROF: "never finished", -signal.SIGKILL: "ran out of memory"}
    raise DataError(
        f"{source} cannot be read as {kind}: its reader {fates.get(status, 'crashed')}. It may be "
        "truncated or damaged: copy or export it again."
    )


def _answer(pipe: int, read: Callable[[], T], source: Source, kind: str, size: int) -> NoReturn:
    try:
        _confine(size)
        answer: tuple[T | None, Exception | None]
        try:
            with parsing(source, kind):
                answer = read(), None
        except MemoryError:
            os.kill(os.getpid(), signal.SIGKILL)  # as the system would
        except Exception as error:
            error.add_note(traceback.format_exc())
            answer = None, error
        stream = os.fdopen(pipe, "wb")
        pickle.dump(answer, stream, protocol=5)
        stream.flush()
    finally:
        os._exit(0)


def _confine(size: int) -> None:
    """Limit this process's time and memory, and keep its last words from the user."""
    faulthandler.disable()
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, _SECONDS + _SECONDS_PER_BYTE * size)
    most = psutil.Process().memory_info().vms + _BYTES + _BYTES_PER_BYTE * size
    if not 0 <= resource.getrlimit(resource.RLIMIT_AS)[0] < most:
        with suppress(ValueError):  # macOS may refuse
            resource.setrlimit(resource.RLIMIT_AS, (most, most))
