"""Run exported graphs as a service would. It needs onnxruntime and NumPy, and nothing of this project."""

import json
import sys

import numpy as np
import onnxruntime


def serve(path, columns):
    """``columns`` maps each name to a list of cells, with None for a missing one."""
    session, feed = onnxruntime.InferenceSession(path), {}
    for each in session.get_inputs():
        assert each.shape == ["N", 1]
        if each.type == "tensor(string)":
            cells = np.array(["" if cell is None else str(cell) for cell in columns[each.name]], object)
        else:
            cells = np.array(columns[each.name], np.float64)
        feed[each.name] = cells[:, None]
    return {
        each.name: found.ravel().tolist()
        for each, found in zip(session.get_outputs(), session.run(None, feed), strict=True)
    }


if __name__ == "__main__":
    rows = json.load(sys.stdin)
    print(json.dumps({path: serve(path, rows) for path in sys.argv[1:]}))
    assert not any(name.startswith("fairast") for name in sys.modules)
