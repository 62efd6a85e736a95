"""vw_baseline.py TRAIN HELD_OUT OPTION...: one pass of Vowpal Wabbit's own driver over text. Prints JSON.

The time leaves out Python's start, and the saving and scoring of the model.
"""

import json
import sys
import tempfile
import time

from vowpalwabbit import Workspace


def main() -> None:
    train, held_out, *options = sys.argv[1:]
    common = ["--loss_function", "logistic", "--quiet"]
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        learner = Workspace(arg_list=["-d", train, "-b", "24", *common, *options, "-f", f"{scratch}/model"])
        result = {"seconds": time.perf_counter() - start, "rows": learner.get_weighted_examples()}
        learner.finish()
        tester = Workspace(arg_list=["-d", held_out, "-t", "-i", f"{scratch}/model", *common])
        result["loss"] = tester.get_sum_loss() / tester.get_weighted_examples()
        tester.finish()
    print(json.dumps(result))


if __name__ == "__main__":
    main()
