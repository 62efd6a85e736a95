"""Runs a model in ONNX Runtime on the dataset `data` of an HDF5 file, and prints the samples a second.

With --expect, it instead checks the model with ONNX's checker, and its outputs against the datasets of those names.
"""

import argparse
import statistics
import sys
import time

import h5py
import numpy as np
import onnx
import onnxruntime

TOLERANCE = 1e-4  # of the outputs' norm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--expect", action="append", metavar="FILE.h5")
    parser.add_argument("--samples", type=int, help="take only the first")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    session = onnxruntime.InferenceSession(args.model, options, providers=["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    with h5py.File(args.data) as file:
        data = file[port.name if port.name in file else "data"][: args.samples]
    data = data.astype(np.int64 if "int64" in port.type else np.float32)

    if args.expect:
        onnx.checker.check_model(args.model, full_check=True)
        for output, values in zip(session.get_outputs(), session.run(None, {port.name: data}), strict=True):
            for path in args.expect:
                with h5py.File(path) as file:
                    expected = file[output.name][: args.samples].reshape(values.shape)
                error = np.linalg.norm(values - expected) / np.linalg.norm(expected)
                if not error < TOLERANCE:
                    sys.exit(f"{output.name} is {error:.2g} of its norm from that in {path}")
        return

    seconds = []
    for first in range(0, len(data) - args.batch + 1, args.batch):
        start = time.perf_counter()
        session.run(None, {port.name: data[first : first + args.batch]})
        seconds.append(time.perf_counter() - start)
    print(args.batch / statistics.median(seconds))


if __name__ == "__main__":
    main()
