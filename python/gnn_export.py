"""Writes a DGL or PyG graph, or a list of them, as tables and a config for `gnn train`.

Copy this file beside your script. It needs only NumPy:

    from gnn_export import export

    export(graph, "data/mine")  # then: gnn train data/mine/gnn.toml
"""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

__all__ = ["export"]

Array = Any
Triple = tuple[str, str, str]

FEATURES = ("x", "feat", "feats", "feature", "features", "h", "attr", "node_attr", "node_feat")
EDGE_FEATURES = ("edge_attr", "edge_feat", "edge_weight", "feat", "weight", "w")
LABELS = ("y", "label", "labels", "edge_label")
RELATIONS = ("edge_type", "etype")
MASKS = {"train_mask": "train", "val_mask": "valid", "valid_mask": "valid", "test_mask": "test"}
SPLITS = {"train": "train", "val": "valid", "valid": "valid", "validation": "valid", "test": "test"}
# Integers in rows this short are codes, as an atom's are; longer rows are counts or bits.
MOST_CODES = 16


@dataclass
class Table:
    """Nodes of one type, edges of one relation, or graphs: arrays with a row each."""

    rows: int
    data: dict[str, Array] = field(default_factory=dict)

    def select(self, rows: Array) -> Table:
        return Table(len(rows), {name: values[rows] for name, values in self.data.items()})

    def first(self, names: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in self.data), None)


@dataclass
class Graph:
    nodes: dict[str, Table]
    # Each has the columns `_src` and `_dst`.
    edges: dict[Triple, Table]
    label: Array = None


def export(
    data: Any,
    folder: str | Path,
    *,
    task: str | None = None,
    target: str | None = None,
    label: str | None = None,
    labels: Any = None,
    features: list[str] | None = None,
    splits: Mapping[str, Any] | None = None,
    mask_column: int = 0,
    names: Mapping[str, str] | None = None,
) -> Path:
    """Writes `data` into `folder`, which must be new or empty, and returns the config's path.

    data: a DGL graph, a PyG `Data` or `HeteroData`, a data set or list of them or of
        (graph, label) pairs, or a dict of such lists by split.
    task: "link", "node", "graph" or "edge". By default, whatever has labels, or else "link".
    target: the node type or relation to predict, where several have labels.
    label: the attribute with the labels, if it is not `y` or `label`.
    labels: the labels themselves, where they are kept apart from the graphs.
    features: the attributes to use as features, if they are not `x`, `feat`, `edge_attr` and the like.
    splits: positions by split, as from OGB's `get_idx_split()`; in a link task, pairs of nodes by
        split, or the three graphs of PyG's `RandomLinkSplit`. Masks are kept without being asked.
    mask_column: which split to take from masks that hold several.
    names: new names for node types, relations and attributes, such as {"node": "paper"}.
    """
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty; name a new folder")
    if task not in (None, "link", "node", "graph", "edge"):
        raise ValueError(f"task is {task!r}; it must be link, node, graph or edge")
    label_names = (label,) if label else LABELS
    parts, graph_splits = _graphs(data, label_names)
    graph, graphs = _join(parts)
    if graph_splits:
        graphs.data["_split"] = np.array(graph_splits, dtype=object)
    if labels is not None:
        labels = _array(labels)
        on_graphs = task == "graph" or task is None and len(parts) > 1 and len(labels) == len(parts)
        _put(graphs if on_graphs else _target(graph, task or "node", target), label_names[0], labels)

    task = task or _likeliest_task(graph, graphs, label_names, target)
    tables = [graphs] if task == "graph" else _targets(graph, task, target, label_names)
    for table in tables:
        _mark(table, task, label_names, mask_column, graph_splits)
    if splits is not None and task == "link":
        _split_links(_target(graph, task, target), graph, splits)
    elif splits is not None:
        _split_rows(tables, splits)

    if task == "graph":
        for table in graph.nodes.values():
            table.data["_graph"] = table.data["_part"]
    wanted = set(features or ())
    known = {name for table in [*graph.nodes.values(), *graph.edges.values()] for name in table.data}
    if wanted - known:
        raise ValueError(f"no node or edge has the attribute {min(wanted - known)!r}")
    for group, usual in ((graph.nodes, FEATURES), (graph.edges, EDGE_FEATURES)):
        for table in group.values():
            kept = set(usual) if features is None else wanted
            kept -= set(label_names) if "_label" in table.data else set()
            relation = table.first(RELATIONS)
            if relation and "_src" in table.data:
                table.data["_relation"] = table.data[relation]
            table.data = {name: a for name, a in table.data.items() if name in kept or name in _OWN}
    return _Writer(folder, names or {}).write(graph, graphs, task, tables)


# The columns that this file adds, and what they are called in the tables.
_OWN = {
    "_src": "src",
    "_dst": "dst",
    "_relation": "relation",
    "_graph": "graph",
    "_label": "label",
    "_split": "split",
}


def _array(values: Any) -> Array:
    if isinstance(values, list | tuple):
        return np.array([_array(value) for value in values])
    if not hasattr(values, "detach"):
        return np.asarray(values)
    values = values.detach().cpu()
    values = values if "strided" in str(values.layout) else values.to_dense()
    return (values.float() if "bfloat16" in str(values.dtype) else values).numpy()


def _table(rows: int, attributes: Any) -> Table:
    """The attributes that have a row for each node or edge."""
    found = {name: _array(a) for name, a in attributes.items() if hasattr(a, "shape") and name[0] != "_"}
    return Table(rows, {name: a for name, a in found.items() if a.ndim > 0 and len(a) == rows})


def _put(table: Table, name: str, values: Array) -> None:
    if len(values) != table.rows:
        raise ValueError(f"there are {len(values)} labels for {table.rows} examples")
    table.data[name] = values


def _is_graph(data: Any) -> bool:
    return hasattr(data, "canonical_etypes") or hasattr(data, "node_stores")


def _graphs(data: Any, label_names: tuple[str, ...]) -> tuple[list[Graph], list[str]]:
    """The graphs, and each one's split if `data` holds them by split."""
    if isinstance(data, Mapping):
        by_split = [(_split_name(name), _graphs(part, label_names)[0]) for name, part in data.items()]
        return [g for _, part in by_split for g in part], [name for name, part in by_split for _ in part]
    if hasattr(data, "to_data_list"):
        data = data.to_data_list()
    elif getattr(data, "batch_size", 1) > 1 and hasattr(data, "canonical_etypes"):
        import dgl

        data = dgl.unbatch(data)
    items = [data] if _is_graph(data) else [data[at] for at in range(len(data))]
    if not items:
        raise ValueError("there is no graph to export")
    graphs = []
    for item in items:
        own, label = (item[0], _array(item[1])) if isinstance(item, tuple | list) else (item, None)
        if not _is_graph(own):
            raise TypeError(f"found a {type(own).__name__}, not a DGL graph or a PyG Data or HeteroData")
        graph = _from_dgl(own) if hasattr(own, "canonical_etypes") else _from_pyg(own, label_names)
        graph.label = graph.label if label is None else label
        graphs.append(graph)
    return graphs, []


def _from_dgl(g: Any) -> Graph:
    def name(given: str) -> str:
        return {"_N": "node", "_V": "node", "_E": "edge"}.get(given, given)

    graph = Graph({name(t): _table(g.num_nodes(t), g.nodes[t].data) for t in g.ntypes}, {})
    for triple in g.canonical_etypes:
        table = _table(g.num_edges(triple), g.edges[triple].data)
        table.data["_src"], table.data["_dst"] = map(_array, g.edges(etype=triple, order="eid"))
        graph.edges[name(triple[0]), name(triple[1]), name(triple[2])] = table
    return graph


def _from_pyg(data: Any, label_names: tuple[str, ...]) -> Graph:
    typed = hasattr(data, "node_types")
    graph = Graph({}, {})
    for name, store in data.node_items() if typed else [("node", data.node_stores[0])]:
        own = {key: a for key, a in store.items() if typed or not key.startswith("edge_")}
        graph.nodes[name] = _table(store.num_nodes, own)
    for triple, store in data.edge_items() if typed else [(("node", "edge", "node"), data.edge_stores[0])]:
        if "edge_index" not in store:
            raise ValueError(f"relation {triple[1]!r} has no edge_index")
        src, dst = _array(store["edge_index"])
        # One store holds all that a `Data` has, so only its names and lengths tell what is the edges'.
        apart = len(src) != graph.nodes[triple[0]].rows
        own = {
            key: a for key, a in store.items() if typed or key.startswith("edge_") or apart and key in MASKS
        }
        own.pop("edge_index")
        if own.pop("edge_label_index", None) is not None:
            own.pop("edge_label", None)
        graph.edges[triple] = _table(len(src), own)
        graph.edges[triple].data |= {"_src": src, "_dst": dst}
    whole = data.stores[0]
    label = next((_array(whole[name]) for name in label_names if name in whole), None)
    if label is not None and (label.ndim == 0 or len(label) == 1 or typed or len(label) != data.num_nodes):
        graph.label = None if "edge_label" in whole else label
    return graph


def _join(parts: list[Graph]) -> tuple[Graph, Table]:
    """One graph with the parts side by side, and a table with a row for each part."""

    def stack(tables: list[Table]) -> Table:
        filled = [table for table in tables if table.rows] or tables[:1]
        shared = [name for name in filled[0].data if all(name in table.data for table in filled)]
        data = {name: np.concatenate([table.data[name] for table in filled]) for name in shared}
        return Table(sum(table.rows for table in filled), data)

    nodes: dict[str, list[Table]] = {}
    edges: dict[Triple, list[Table]] = {}
    firsts: dict[str, int] = {}
    for number, part in enumerate(parts):
        for triple, table in part.edges.items():
            for end, name in (("_src", triple[0]), ("_dst", triple[2])):
                table.data[end] = table.data[end].astype(np.int64) + firsts.get(name, 0)
            table.data["_part"] = np.full(table.rows, number)
            edges.setdefault(triple, []).append(table)
        for name, table in part.nodes.items():
            table.data["_part"] = np.full(table.rows, number)
            nodes.setdefault(name, []).append(table)
            firsts[name] = firsts.get(name, 0) + table.rows
    graphs = Table(len(parts))
    if all(part.label is not None for part in parts):
        # A data set of one graph pairs it with its nodes' labels.
        rows = [np.ravel(part.label) for part in parts]
        lone = next(iter(nodes.values()))[0]
        if len(parts) == 1 and len(nodes) == 1 and parts[0].label.shape[:1] == (lone.rows,):
            lone.data["label"] = parts[0].label
        else:
            graphs.data["_given"] = np.stack(rows)
    joined = Graph({name: stack(t) for name, t in nodes.items()}, {key: stack(t) for key, t in edges.items()})
    return joined, graphs


def _likeliest_task(graph: Graph, graphs: Table, label_names: tuple[str, ...], target: str | None) -> str:
    if graphs.rows > 1 and graphs.first((*label_names, "_given")):
        return "graph"
    nodes = [table for name, table in graph.nodes.items() if target in (None, name)]
    edges = [table for triple, table in graph.edges.items() if target in (None, triple[1])]
    if any(table.first(label_names) for table in nodes):
        return "node"
    return "edge" if any(table.first(label_names) for table in edges) else "link"


def _targets(graph: Graph, task: str, target: str | None, label_names: tuple[str, ...] = ()) -> list[Table]:
    named = list(graph.nodes.items()) if task == "node" else [(key[1], t) for key, t in graph.edges.items()]
    tables = [table for name, table in named if target in (None, name)]
    if not tables:
        raise ValueError(f"target is {target!r}; choose from {[name for name, _ in named]}")
    if task == "link":
        return [table for table in tables if table.first(tuple(MASKS))] or tables
    labelled = [table for table in tables if not label_names or table.first(label_names)]
    if not labelled:
        raise ValueError(f"no {task} has any of {label_names}; give label= or labels=")
    if task == "node" and len(labelled) > 1:
        raise ValueError(f"give target=, one of {[name for name, _ in named]}")
    return labelled


def _target(graph: Graph, task: str, target: str | None) -> Table:
    tables = _targets(graph, task, target)
    if len(tables) > 1:
        raise ValueError("give target=, the relation that the labels or splits are for")
    return tables[0]


def _split_name(name: str) -> str:
    if name not in SPLITS:
        raise ValueError(f"{name!r} is not a split; use train, valid and test")
    return SPLITS[name]


def _assign(table: Table, split: str, rows: Array) -> None:
    column: Array = table.data.setdefault("_split", np.full(table.rows, "", dtype=object))
    if ((column[rows] != "") & (column[rows] != split)).any():
        raise ValueError(f"some examples are in the {split} split and in another too")
    column[rows] = split


def _mark(table: Table, task: str, label_names: tuple[str, ...], column: int, by_graph: list[str]) -> None:
    """Gives one of the task's tables its `_label` and `_split`."""
    if task != "link":
        name = table.first((*label_names, "_given"))
        if name is None:
            raise ValueError("the graphs have no labels; give (graph, label) pairs or labels=")
        table.data["_label"] = table.data[name].reshape(table.rows, -1)
    if by_graph and task != "graph":
        table.data["_split"] = np.array(by_graph, dtype=object)[table.data["_part"]]
        return
    for name, split in MASKS.items():
        if name in table.data:
            mask = table.data[name].reshape(table.rows, -1)
            _assign(table, split, mask[:, column if mask.shape[1] > 1 else 0] != 0)


def _split_rows(tables: list[Table], splits: Mapping[str, Any]) -> None:
    if len(tables) > 1:
        raise ValueError("give target=, the relation that the splits are for")
    tables[0].data.pop("_split", None)
    for name, rows in splits.items():
        # OGB gives a heterograph's positions by node type.
        rows = _array(next(iter(rows.values())) if isinstance(rows, Mapping) else rows)
        _assign(tables[0], _split_name(name), rows if rows.dtype == bool else rows.astype(np.int64))


def _split_links(table: Table, graph: Graph, splits: Mapping[str, Any]) -> None:
    """Makes a relation's rows the pairs of each split."""
    triple = next(key for key, other in graph.edges.items() if other is table)
    found = []
    for name, part in splits.items():
        if _is_graph(part):
            store = part[triple] if hasattr(part, "node_types") else part
            if "pos_edge_label_index" in store:
                pairs = _array(store["pos_edge_label_index"]).T
            else:
                pairs = _array(store["edge_label_index"]).T[_array(store["edge_label"]) > 0]
            if _split_name(name) == "train":
                pairs = np.unique(np.concatenate([pairs, _array(store["edge_index"]).T]), axis=0)
        else:
            pairs = _array(part["edge"] if isinstance(part, Mapping) else part)
        if pairs.ndim != 2 or pairs.shape[1] != 2:
            raise ValueError(
                f"the {name} split must have a row of two nodes per edge, not shape {pairs.shape}"
            )
        found.append((pairs, np.full(len(pairs), _split_name(name), dtype=object)))
    undirected = triple[0] == triple[2] and _mirrors(table, table, ())
    for key, other in list(graph.edges.items()):
        # The reverse relation would show the held-out edges.
        if other is not table and key[::2] == triple[::-2] and _mirrors(other, table, ()):
            del graph.edges[key]
    pairs, names = (np.concatenate(column) for column in zip(*found, strict=True))
    if undirected:
        rows = {(*sorted(pair), name) for pair, name in zip(pairs.tolist(), names, strict=True)}
        both = sorted(rows | {(dst, src, name) for src, dst, name in rows})
        pairs, names = np.array([row[:2] for row in both]), np.array([row[2] for row in both], dtype=object)
    table.rows, table.data = len(pairs), {"_src": pairs[:, 0], "_dst": pairs[:, 1], "_split": names}


def _mirrors(a: Table, b: Table, names: tuple[str, ...]) -> bool:
    """Whether `a` is `b` turned round, with the same values of `names`."""
    if a.rows != b.rows or not a.rows or any(name not in b.data for name in names):
        return False
    ours = np.lexsort((a.data["_dst"], a.data["_src"]))
    theirs = np.lexsort((b.data["_src"], b.data["_dst"]))
    pairs = [("_src", "_dst"), ("_dst", "_src"), *((name, name) for name in names)]
    return all(np.array_equal(a.data[x][ours], b.data[y][theirs]) for x, y in pairs)


def _objective(labels: Array) -> tuple[str, Array]:
    """What to predict, and the labels with NaN for the unknown ones."""
    if labels.dtype.kind not in "biuf":
        return "classify", labels
    values = labels.astype(np.float64)
    known = values[~np.isnan(values)]
    binary = bool(np.isin(known, (0, 1)).all())
    if values.shape[1] > 1:
        if binary and (values.sum(axis=1) == 1).all():
            return "classify", values.argmax(axis=1)[:, None]
        return ("multilabel" if binary else "regress"), values
    if labels.dtype.kind == "f" and not binary:
        return "regress", labels
    # Among classes that count from 0, -1 stands for none.
    return "classify", np.where((values == -1) & (0 in known), np.nan, values)


def _cells(values: Array) -> list[str]:
    if values.dtype.kind == "f":
        return ["" if x != x else str(int(x)) if x.is_integer() else f"{x:.9g}" for x in values.tolist()]
    return [str(x) for x in (values.astype(np.int64) if values.dtype == bool else values).tolist()]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


class _Writer:
    def __init__(self, folder: Path, names: Mapping[str, str]) -> None:
        self.folder, self.names = folder, names
        self.sections: dict[str, dict[str, Any]] = {}
        self.task: dict[str, Any] = {}
        self.stems: set[str] = set()

    def name(self, name: str) -> str:
        return self.names.get(name, name)

    def write(self, graph: Graph, graphs: Table, task: str, targets: list[Table]) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.task["kind"] = task
        labels = [table.data["_label"] for table in targets if "_label" in table.data]
        if labels:
            self.task["objective"], values = _objective(np.concatenate(labels))
            for table, own in zip(
                targets, np.split(values, np.cumsum([t.rows for t in targets])), strict=False
            ):
                table.data["_label"] = own
        if any("_split" in table.data for table in targets):
            self.task["split"] = "split"
            for table in targets:
                table.data.setdefault("_split", np.full(table.rows, "train", dtype=object))

        chosen = []
        for name, table in graph.nodes.items():
            section = self.table(f"nodes.{_key(self.name(name))}", self.name(name), table)
            section |= {"graph": "graph"} if task == "graph" else {}
            chosen += [self.name(name)] if any(table is other for other in targets) else []
        for triple, table in self.without_reverses(graph.edges, targets).items():
            shared = sum(other[1] == triple[1] for other in graph.edges) > 1
            name = ":".join(map(self.name, triple)) if shared else self.name(triple[1])
            chosen += [name] if any(table is other for other in targets) else []
            undirected = triple[0] == triple[2] and _mirrors(table, table, self.values(table))
            if undirected:
                table = table.select(np.flatnonzero(table.data["_src"] <= table.data["_dst"]))
            section = self.table(f"edges.{_key(name)}", name, table)
            section |= {"from": self.name(triple[0]), "to": self.name(triple[2])}
            section |= {"undirected": True} if undirected else {}
            section |= {"relation": "relation"} if "_relation" in table.data else {}
        if task == "graph":
            graphs.data = {name: a for name, a in graphs.data.items() if name in _OWN}
            self.table("graphs", "graphs", graphs)
        else:
            self.task["target"] = chosen[0] if len(chosen) == 1 else chosen

        lines = ["# Written by gnn_export.py."]
        for heading, section in (self.sections | {"task": self.task}).items():
            lines += ["", f"[{heading}]", *(f"{key} = {_toml(value)}" for key, value in section.items())]
        config = self.folder / "gnn.toml"
        config.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return config

    @staticmethod
    def values(table: Table) -> tuple[str, ...]:
        return tuple(name for name in table.data if name not in ("_src", "_dst"))

    def without_reverses(self, edges: dict[Triple, Table], targets: list[Table]) -> dict[Triple, Table]:
        """gnn adds each relation's reverse itself, and hides it along with the edges it predicts."""
        kept: dict[Triple, Table] = {}

        def importance(triple: Triple) -> tuple[bool, bool]:
            return not any(edges[triple] is other for other in targets), triple[1].startswith("rev_")

        for triple in sorted(edges, key=importance):
            table = edges[triple]
            twins = (other for key, other in kept.items() if key[::2] == triple[::-2])
            if not any(_mirrors(table, other, self.values(table)) for other in twins):
                kept[triple] = table
        return {triple: table for triple, table in edges.items() if triple in kept}

    def table(self, heading: str, name: str, table: Table) -> dict[str, Any]:
        stem = re.sub(r"[^\w-]", "_", name)
        while stem.lower() in self.stems:
            stem += "_"
        self.stems.add(stem.lower())
        section = self.sections[heading] = {"file": f"{stem}.csv"}
        on_edges = "_src" in table.data
        columns = {} if on_edges else {"id": _cells(np.arange(table.rows))}
        for own, column in _OWN.items():
            if own == "_label" and own in table.data:
                labels = self.spread("label", table.data[own])
                self.task["label"] = "label" if len(labels) == 1 else list(labels)
                columns |= labels
            elif own in table.data:
                columns[column] = _cells(np.ravel(table.data[own]))

        kinds: dict[str, str] = {}
        dense = []
        for attribute in (name for name in table.data if name not in _OWN and table.rows):
            values, column = table.data[attribute].reshape(table.rows, -1), self.name(attribute)
            column += "_" if column in columns else ""
            if values.dtype.kind in "iu" and values.shape[1] <= MOST_CODES and "weight" not in attribute:
                codes = self.spread(column, values)
                columns |= codes
                kinds |= dict.fromkeys(codes, "category")
            elif values.shape[1] >= 64 and np.count_nonzero(values) < 0.15 * values.size:
                bag = bool(np.isin(values, (0, 1)).all())
                columns[column] = [self.entries(row, bag) for row in values]
                kinds[column] = "tokens" if bag else "sparse"
            elif on_edges:
                columns[column] = [" ".join(cell or "nan" for cell in _cells(row)) for row in values]
                kinds[column] = "vector" if values.shape[1] > 1 else "number"
            else:
                dense.append(values.astype(np.float32))
        if dense:
            # gnn takes 0 for a missing value in a vector, and a matrix may not hold NaN.
            np.save(
                self.folder / f"{stem}.npy", np.nan_to_num(np.hstack(dense), posinf=np.inf, neginf=-np.inf)
            )
            section["matrix"] = f"{stem}.npy"
        with (self.folder / f"{stem}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(columns)
            writer.writerows(zip(*columns.values(), strict=True))
        self.sections[heading] |= {"features": kinds} if kinds else {}
        return self.sections[heading]

    @staticmethod
    def spread(name: str, values: Array) -> dict[str, list[str]]:
        if values.shape[1] == 1:
            return {name: _cells(values[:, 0])}
        return {f"{name}_{at}": _cells(values[:, at]) for at in range(values.shape[1])}

    @staticmethod
    def entries(row: Array, bag: bool) -> str:
        places = np.flatnonzero(row)
        if bag:
            return " ".join(_cells(places))
        return " ".join(f"{at}:{cell or 'nan'}" for at, cell in zip(places, _cells(row[places]), strict=True))
