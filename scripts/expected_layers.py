"""Writes tests/cli/expected_layers.json: what PyG's layers give on a small graph.

Needs torch and torch_geometric. Run it from the repository's root.
"""

import importlib
import json
import random
import statistics
from pathlib import Path
from typing import Any

# Imported by name, so that the type check does not need them installed.
torch = importlib.import_module("torch")
pyg = importlib.import_module("torch_geometric.nn")

NODES, HIDDEN, HEADS = 6, 4, 2
DEPTH = HIDDEN // HEADS
# (src, dst, weight). Node 0 is a hub, and node 5 has no edge.
EDGES = [(1, 0, 0.5), (2, 0, -1.0), (3, 0, 2.0), (0, 4, 1.5), (1, 2, 0.0), (4, 3, -2.5)]
ATTENTION = ["gat", "gatv2", "transformer"]


def draw_weights() -> dict[str, list[float]]:
    """Rows for two relations, named and laid out as in docs/runs.md."""
    rows = {"own": HIDDEN, "own_bias": 1, "after": HIDDEN, "after_bias": 1}
    rows |= dict.fromkeys(["value", "query", "key"], 2 * HIDDEN)
    rows |= dict.fromkeys(["attend_src", "attend_dst", "attend", "edge"], 2)
    rows = {f"layers.0.{name}": count for name, count in rows.items()}
    rows["input.n.vectors"] = NODES
    dice = random.Random(0)
    weights = {
        name: [dice.randint(-16, 16) / 16 for _ in range(count * HIDDEN)] for name, count in rows.items()
    }
    # GIN maps a node and its neighbours with one matrix.
    weights["layers.0.own"] = weights["layers.0.value"][: HIDDEN * HIDDEN]
    return weights


WEIGHTS = draw_weights()


def part(name: str, relation: int = 0, rows: int = HIDDEN) -> Any:
    """One relation's rows, transposed as torch keeps a linear map."""
    matrix = torch.tensor(WEIGHTS[f"layers.0.{name}"]).view(-1, HIDDEN)
    return matrix[relation * rows : (relation + 1) * rows].T


def convolution(layer: str, relation: int, loops: bool, edge_features: bool) -> Any:
    """PyG's layer for one relation, without the node's own map."""
    value, query, key = (part(name, relation) for name in ["value", "query", "key"])
    src, dst, both = (
        part(name, relation, 1).reshape(1, HEADS, DEPTH) for name in ["attend_src", "attend_dst", "attend"]
    )
    if layer == "gat":
        conv = pyg.GATConv(HIDDEN, DEPTH, HEADS, add_self_loops=loops, bias=False)
        state = {"lin.weight": value, "att_src": src, "att_dst": dst}
    elif layer == "gatv2":
        conv = pyg.GATv2Conv(HIDDEN, DEPTH, HEADS, add_self_loops=loops, bias=False)
        state = {"lin_l.weight": value, "lin_r.weight": query, "att": both}
    elif layer == "transformer":
        width = 1 if edge_features else None
        conv = pyg.TransformerConv(HIDDEN, DEPTH, HEADS, edge_dim=width, bias=False, root_weight=False)
        state = {"lin_value.weight": value, "lin_query.weight": query}
        state |= {"lin_key.weight": key, "lin_skip.weight": torch.zeros_like(key)}
        if edge_features:
            state["lin_edge.weight"] = part("edge", relation, 1)
    elif layer == "sage":
        conv = pyg.SAGEConv(HIDDEN, HIDDEN, root_weight=False, bias=False)
        state = {"lin_l.weight": value}
    else:
        conv = pyg.GCNConv(HIDDEN, HIDDEN, add_self_loops=loops, bias=False)
        state = {"lin.weight": value}
    conv.load_state_dict(state)
    return conv


def gin(loops: bool) -> Any:
    first, second = torch.nn.Linear(HIDDEN, HIDDEN), torch.nn.Linear(HIDDEN, HIDDEN)
    conv = pyg.GINConv(torch.nn.Sequential(first, torch.nn.ELU(), second))
    bias = part("own_bias", rows=1).flatten() * (not loops)
    first.load_state_dict({"weight": part("value"), "bias": bias})
    bias = part("after_bias", rows=1).flatten()
    second.load_state_dict({"weight": part("after"), "bias": bias})
    return conv


def output(layer: str, loops: bool, undirected: bool, edge_features: bool) -> Any:
    x = torch.tensor(WEIGHTS["input.n.vectors"]).view(NODES, HIDDEN)
    forward = torch.tensor([edge[:2] for edge in EDGES]).T
    relations = [forward, forward.flip(0)]
    if undirected:
        relations = [torch.cat(relations, dim=1)]
    if layer == "gin":
        return gin(loops)(x, relations[0])
    if loops and layer in ["transformer", "sage"]:
        # These two cannot add loops themselves.
        relations = [torch.cat([relations[0], torch.arange(NODES).repeat(2, 1)], dim=1)]
    column = [edge[2] for edge in EDGES]
    standard = (torch.tensor(column) - statistics.mean(column)) / statistics.pstdev(column)
    features = [standard.view(-1, 1)] if edge_features else []
    total = 0 if loops else x @ part("own").T + part("own_bias", rows=1).T
    for at, edges in enumerate(relations):
        total = total + convolution(layer, at, loops, edge_features)(x, edges, *features)
    return total


def main() -> None:
    cases = {
        f"model.layer={layer} model.root={root} edges.e.undirected=true": output(
            layer, root == "loop", True, False
        )
        for layer in [*ATTENTION, "sage", "gcn", "gin"]
        for root in ["linear", "loop"]
    }
    for layer in [*ATTENTION, "sage"]:
        cases[f"model.layer={layer}"] = output(layer, False, False, False)
    weighted = "model.layer=transformer edges.e.features.weight=number"
    cases[weighted] = output("transformer", False, False, True)
    expected = {
        "nodes": "id\n" + "".join(f"{node}\n" for node in range(NODES)),
        "edges": "src,dst,weight\n" + "".join(f"{a},{b},{w}\n" for a, b, w in EDGES),
        "weights": WEIGHTS,
        "outputs": {
            settings: [round(value, 6) for value in rows.flatten().tolist()]
            for settings, rows in cases.items()
        },
    }
    text = json.dumps(expected).replace(', "', ',\n"') + "\n"
    Path("tests/cli/expected_layers.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
