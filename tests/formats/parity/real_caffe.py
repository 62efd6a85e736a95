"""Has real Caffe compute what the parity tests expect. Run it in the checkout's root, with a Python that has pycaffe.

real_caffe.py expected            rewrites tests/formats/parity/expected
real_caffe.py score NET WEIGHTS   prints the net's test scores as JSON
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["GLOG_minloglevel"] = "2"  # noqa: SIM112 (Caffe reads this name as it loads)

import caffe
import h5py
import numpy as np
from caffe.proto import caffe_pb2
from google.protobuf import text_format
from PIL import Image

HERE = Path("tests/formats/parity")
EXPECTED = HERE / "expected"
SAMPLES = 24


def run_tool(name, *arguments):
    subprocess.run([str(Path(sys.executable).with_name(name)), *map(str, arguments)], check=True)


def write_samples(random):
    pixels = random.randint(3, size=(SAMPLES, 7, 6))
    pixels[random.rand(SAMPLES, 7, 6) < random.rand(SAMPLES, 1, 1)] = 255
    fields = {
        "image": random.randn(SAMPLES, 3, 7, 6),
        "signal": random.randn(SAMPLES, 2, 11),
        "volume": random.randn(SAMPLES, 1, 4, 4, 3),
        "target": random.randn(SAMPLES, 5),
        "label": random.randint(4, size=SAMPLES),
        "pixels": pixels,
        "pair": random.randint(3, size=(SAMPLES, 2)),
        "same": random.randint(2, size=SAMPLES),
        "shares": random.rand(SAMPLES, 5),
        "bits": random.choice([0, 1, 255], size=(SAMPLES, 5)),
        "words": random.randint(7, size=(SAMPLES, 5)),
        "flags": (random.rand(SAMPLES, 5) < 0.8) * [0, 1, 1, 1, 1],
        "next": random.randint(-1, 7, size=(SAMPLES, 5)),
    }
    with h5py.File(EXPECTED / "samples.h5", "w") as file:
        for name, values in fields.items():
            file.create_dataset(name, data=values.astype("f4"), track_times=False)
    (EXPECTED / "samples.txt").write_text(f"{EXPECTED}/samples.h5\n")
    gains = caffe.io.array_to_blobproto(random.rand(1, 1, 4, 4))
    (EXPECTED / "gains.binaryproto").write_bytes(gains.SerializeToString())


def without_cos_data(net_file, folder):
    """The net, with a leading CoSData layer replaced by HDF5Data layers that give the same batch."""
    head, _, rest = Path(net_file).read_text().partition("\n}\n")
    if "CoSData" not in head:
        return net_file
    layers = ""
    with h5py.File(EXPECTED / "samples.h5", "r") as samples:
        for name, options in re.findall(r'top { name: "(\w+)"(.*)', head):
            values = samples[name][()].T if "transpose" in options else samples[name][()]
            with h5py.File(folder / f"{name}.h5", "w") as file:
                file[name] = values
            (folder / name).write_text(f"{folder}/{name}.h5\n")
            source = f'source: "{folder / name}" batch_size: {len(values)}'
            layers += f'layer {{ name: "{name}" type: "HDF5Data" top: "{name}" hdf5_data_param {{ {source} }} }}\n'
    (folder / "net").write_text(layers + rest)
    return str(folder / "net")


def write_records(random):
    with tempfile.TemporaryDirectory() as folder:
        for i in range(SAMPLES):
            Path(folder, f"{i}.ppm").write_bytes(b"P6 6 7 255\n" + random.bytes(7 * 6 * 3))
        listing = Path(folder, "list.txt")
        listing.write_text("".join(f"{i}.ppm {random.randint(4)}\n" for i in range(SAMPLES)))
        run_tool("convert_imageset", folder + "/", listing, EXPECTED / "records")
    run_tool("compute_image_mean", EXPECTED / "records", EXPECTED / "mean.binaryproto")


def write_images(random):
    (EXPECTED / "images").mkdir()
    for i in range(4):
        Image.fromarray(random.randint(256, size=(7, 6, 3), dtype="u1")).save(EXPECTED / f"images/{i}.png")
    (EXPECTED / "images/list.txt").write_text("".join(f"{i % 4}.png {random.randint(4)}\n" for i in range(SAMPLES)))


def write_initial_weights(net_file, path, random):
    net = caffe.Net(net_file, caffe.TRAIN)
    for layer in net.layers:
        for blob in layer.blobs:
            shape = blob.data.shape
            if layer.type in ("BatchNorm", "Scale"):
                blob.data[...] = random.uniform(0.5, 1.5, shape)
            else:
                blob.data[...] = random.normal(0, (shape[0] / blob.count if len(shape) > 1 else 0.1) ** 0.5, shape)
    net.save(str(path))


def score(net_file, weights):
    """The mean over the test batches of each loss and accuracy."""
    net = caffe.Net(net_file, caffe.TEST, weights=str(weights))
    written = text_format.Parse(Path(net_file).read_text(), caffe_pb2.NetParameter())
    names = [each.top[0] for each in written.layer if each.type.endswith(("Loss", "Accuracy")) or each.loss_weight]
    names += net.outputs if written.layers else []
    batches = SAMPLES // next(iter(net.blobs.values())).shape[0]
    outputs = [{name: top.sum() for name, top in net.forward(blobs=names).items()} for _ in range(batches)]
    return {name: float(np.mean([each[name] for each in outputs])) for name in names}


def write_expected(scratch):
    shutil.rmtree(EXPECTED)
    EXPECTED.mkdir()
    write_samples(np.random.RandomState(1))
    write_records(np.random.RandomState(2))
    write_images(np.random.RandomState(4))
    scores = {}
    for solver_file in sorted((HERE / "solvers").iterdir()):
        settings = text_format.Parse(solver_file.read_text(), caffe_pb2.SolverParameter())
        initial = EXPECTED / f"{Path(settings.net).stem}.initial.caffemodel"
        trained = EXPECTED / f"{solver_file.stem}.caffemodel"
        settings.net = without_cos_data(settings.net, scratch)
        (scratch / "solver").write_text(text_format.MessageToString(settings))
        write_initial_weights(settings.net, initial, np.random.RandomState(3))
        solver = caffe.get_solver(str(scratch / "solver"))
        solver.net.copy_from(str(initial))
        solver.step(settings.max_iter)
        solver.net.save(str(trained))
        if solver_file.stem == "v1":
            solver.net.save_hdf5(f"{trained}.h5")
        scores[solver_file.stem] = score(settings.net, trained)
    (EXPECTED / "scores.json").write_text(json.dumps(scores, indent=1) + "\n")
    (EXPECTED / "records" / "lock.mdb").unlink()


if __name__ == "__main__":
    if sys.argv[1:] == ["expected"]:
        with tempfile.TemporaryDirectory() as scratch_folder:
            write_expected(Path(scratch_folder))
    elif sys.argv[1:2] == ["score"]:
        print(json.dumps(score(*sys.argv[2:])))
    else:
        sys.exit(__doc__)
