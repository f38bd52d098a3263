"""A script that streams one MySQL result, as an Arrow stream, to its standard output.

connectorx gets a process of its own because it holds the GIL while it waits, cannot be cancelled, queues rows
without limit for a slow consumer, and prints its failures. Nothing else of the package is imported, to start fast.
"""

import json
import os
import sys
import threading


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def main() -> None:
    sys.modules["numpy"] = None  # type: ignore[assignment]  # Optional for pyarrow, and half of its import time.
    import connectorx
    import pyarrow as pa

    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    batches = connectorx.read_sql(**request, return_type="arrow_stream")
    with pa.ipc.new_stream(sys.stdout.buffer, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    sys.stdout.flush()


if __name__ == "__main__":
    try:
        main()
    except BaseException as error:  # Rust's panics are not Exceptions.
        print(f"\n{type(error).__name__}:", *str(error).split(), file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
