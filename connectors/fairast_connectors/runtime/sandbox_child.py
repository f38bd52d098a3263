"""The process on the other end of `sandbox`. It lives exactly as long as its parent holds the pipe."""

import gc
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import Any

import cloudpickle


def serve() -> None:
    source, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Whatever a candidate prints or reads must not touch the pipes.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    warnings.simplefilter("ignore")
    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(source))
        finally:
            os.killpg(0, signal.SIGKILL)

    def send(message: bytes) -> None:
        pickle.dump(message, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    threading.Thread(target=listen, daemon=True).start()
    gc.disable()  # Imports leave no garbage, and searching for some takes a fifth of their time.
    with suppress(Exception):  # The fit that needs a module reports why it cannot be imported.
        for name in sys.argv[1:]:
            if callable(found := resolve_name(name)):
                found()
    gc.freeze()
    gc.enable()
    samples: dict[str, Any] = {}
    while True:
        tokens, packed, call = requests.get()
        samples = {token: samples.get(token, packed) for token in tokens}
        try:
            if isinstance(samples[tokens[-1]], bytes):
                samples[tokens[-1]] = pickle.loads(samples[tokens[-1]])
            del packed
            function, arguments = pickle.loads(call)
        except Exception as error:
            send(b"")
            send(_failure(error))
            continue
        send(b"")
        try:
            send(cloudpickle.dumps((True, function(samples[tokens[-1]], *arguments))))
        except Exception as error:
            send(_failure(error))


def _failure(error: Exception) -> bytes:
    traceback.print_exc()
    return pickle.dumps((False, f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    serve()
