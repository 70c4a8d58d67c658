"""Holds gnn's metrics of classes, labels and numbers against scikit-learn's.

    python scripts/expected_metrics.py                   # rewrites the tests' cases
    gnn eval RUN --scores scores.csv --json > eval.json
    python scripts/expected_metrics.py scores.csv eval.json

Needs scikit-learn. Run it from the repository's root. The second form needs a run
without folds, and no unknown cell in a labelled row.
"""

import csv
import importlib
import json
import random
import sys
from pathlib import Path

# Imported by name, so that the type check does not need it installed.
sk = importlib.import_module("sklearn.metrics")

Rows = list[list[float]]
CASES = Path("src/task/labelled/expected_metrics.json")


def metrics(objective: str, truth: Rows, predicted: Rows, positive: int | None = None) -> dict[str, float]:
    """Both tables have a column per class, label or number."""
    if objective == "regress":
        return {
            "rmse": sk.root_mean_squared_error(truth, predicted),
            "mae": sk.mean_absolute_error(truth, predicted),
            "r2": sk.r2_score(truth, predicted),
        }
    ranked: list[Rows] | list[list[float]] = [truth, predicted]
    if positive is not None:
        ranked = [[row[positive] for row in table] for table in (truth, predicted)]
    found = {
        "auc": sk.roc_auc_score(*ranked),
        "ap": sk.average_precision_score(*ranked),
    }
    if objective == "classify":
        real, said = ([r.index(max(r)) for r in table] for table in (truth, predicted))
        return found | {
            "accuracy": sk.accuracy_score(real, said),
            "macro_f1": sk.f1_score(real, said, average="macro"),
            "loss": sk.log_loss(real, predicted),
        }
    marks = [[float(p > 0.5) for p in row] for row in predicted]
    cells = ([cell for row in table for cell in row] for table in (truth, predicted))
    return found | {
        "accuracy": sk.accuracy_score(truth, marks),
        "macro_f1": sk.f1_score(truth, marks, average="macro"),
        "micro_f1": sk.f1_score(truth, marks, average="micro"),
        "loss": sk.log_loss(*cells),
    }


def case(objective: str, width: int, positive: int | None = None) -> dict[str, object]:
    """Thirty coarse predictions, so that many are tied."""
    dice, truth, predicted = random.Random(width), [], []
    for _ in range(30):
        if objective == "classify":
            label = dice.randrange(width + 1) % width
            row = [float(column == label) for column in range(width)]
            counts = [dice.randint(1, 3) + cell for cell in row]
            predicted.append([count / sum(counts) for count in counts])
        elif objective == "multilabel":
            row = [float(dice.random() < 0.3) for _ in range(width)]
            predicted.append([(dice.randint(1, 5) + 2 * cell) / 8 for cell in row])
        else:
            row = [dice.randint(-20, 20) * (column + 0.5) for column in range(width)]
            predicted.append([cell + dice.randint(-8, 12) / 2 for cell in row])
        truth.append(row)
    return {
        "objective": objective,
        "positive": positive,
        "truth": truth,
        "predicted": predicted,
        "metrics": metrics(objective, truth, predicted, positive),
    }


def check(scores: Path, evaluation: Path) -> bool:
    """Prints both sets of metrics, and says whether they agree."""
    with scores.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    result = json.loads(evaluation.read_text(encoding="utf-8"))
    ours, positive = result["metrics"], None
    names = [column[2:] for column in rows[0] if column.startswith("p_")]
    predicted = [[float(row[f"p_{name}"]) for name in names] for row in rows]
    if "rmse" in ours:
        objective = "regress"
        truth, predicted = (
            [[float(cell) for cell in row[column].split("|")] for row in rows]
            for column in ("label", "predicted")
        )
    elif "micro_f1" in ours:
        objective = "multilabel"
        truth = [[float(row[f"label_{name}"]) for name in names] for row in rows]
    else:
        objective = "classify"
        truth = [[float(row["label"] == name) for name in names] for row in rows]
        if len(names) == 2:
            positive = int(result["by_class"][names[1]]["ap"] == ours["ap"])
    theirs = metrics(objective, truth, predicted, positive)
    for name, value in theirs.items():
        print(f"{name:10} gnn {ours[name]:.9f}  scikit-learn {value:.9f}")
    return all(abs(ours[name] - value) < 1e-5 for name, value in theirs.items())


def main() -> None:
    if len(sys.argv) == 3:
        sys.exit(not check(Path(sys.argv[1]), Path(sys.argv[2])))
    cases = [case("classify", 2, 1), case("classify", 4), case("multilabel", 3)]
    cases += [case("regress", 1), case("regress", 2)]
    text = "[\n" + ",\n".join(json.dumps(one) for one in cases) + "\n]\n"
    CASES.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
