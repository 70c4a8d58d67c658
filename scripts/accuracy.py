#!/usr/bin/env python3
"""Trains each config on several seeds, and prints the mean and the spread of its test metrics."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

SHOWN = ("accuracy", "macro_f1", "rmse", "mrr", "hits@10", "auc", "ndcg@10")


def train(gnn: str, config: Path, seed: int, options: list[str]) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        command = [gnn, "train", str(config), "--out", scratch, "--set", f"seed={seed}", "--json", "-q"]
        return json.loads(subprocess.run(command + options, check=True, stdout=subprocess.PIPE).stdout)


def describe(runs: list[dict[str, float]]) -> str:
    figures = {name: [run[name] for run in runs] for name in SHOWN if name in runs[0]}
    return ", ".join(
        f"{name} {statistics.mean(values):.4f}" + (f" ± {statistics.stdev(values):.4f}" if values[1:] else "")
        for name, values in figures.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to gnn train.")
    parser.add_argument("configs", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--gnn", default="target/release/gnn")
    args, options = parser.parse_known_args()
    for config in args.configs:
        start = time.perf_counter()
        runs = [train(args.gnn, config, seed, options) for seed in range(args.seeds)]
        seconds = (time.perf_counter() - start) / args.seeds
        print(f"{config.stem}, {seconds:.1f} s a seed: {describe([run['test'] for run in runs])}")
        for name in runs[0]["baselines"]:
            print(f"  {name}: {describe([run['baselines'][name] for run in runs])}", flush=True)


if __name__ == "__main__":
    main()
