"""Exports real DGL and PyG objects, and has `gnn check` say what it reads back.

    GNN=target/release/gnn python -m unittest discover python

The tests of a library that is not installed are skipped. Those with stand-ins need only NumPy.
"""

import csv
import importlib.util
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from gnn_export import export

GNN = os.environ.get("GNN", "gnn")


def needs(library: str) -> Any:
    return unittest.skipUnless(importlib.util.find_spec(library), f"{library} is not installed")


def ring(count: int, both_ways: bool = False) -> Any:
    import torch

    edges = torch.stack([torch.arange(count), (torch.arange(count) + 1) % count])
    return torch.cat([edges, edges.flip(0)], dim=1) if both_ways else edges


def masks(count: int) -> dict[str, Any]:
    import torch

    place = torch.arange(count) % 10
    return {"train_mask": place < 5, "val_mask": (place == 5) | (place == 6), "test_mask": place == 7}


def sizes(facts: Any) -> list[int]:
    return [split["count"] for split in facts["splits"].values()]


class Case(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name) / "out"

    def read_back(self, data: Any, **options: Any) -> Any:
        """What `gnn check` finds, once the export has been seen to train."""
        config = export(data, self.folder, **options)
        train = ["train", "--set", "train.max_steps=2", "--out", str(self.folder / "run"), "--device", "cpu"]
        for command in (train, ["check", "--json"]):
            done = subprocess.run([GNN, *command, str(config)], capture_output=True, text=True, check=False)
            self.assertEqual(done.returncode, 0, done.stderr + config.read_text())
        return json.loads(done.stdout)

    def column(self, file: str, name: str) -> list[str]:
        with (self.folder / file).open() as rows:
            return [row[name] for row in csv.DictReader(rows)]


class StandIn:
    """As much of a DGL graph as `export` asks of one, with NumPy arrays for tensors."""

    def __init__(self, counts: dict[str, int], pairs: dict[tuple[str, str, str], Any]) -> None:
        self.ntypes, self.canonical_etypes, self.num_nodes = list(counts), list(pairs), counts.get
        self.nodes = {name: SimpleNamespace(data={}) for name in counts}
        self.edges = StandInEdges(pairs)

    def num_edges(self, triple: tuple[str, str, str]) -> int:
        return len(self.edges(triple, "eid")[0])


class StandInEdges(dict[tuple[str, str, str], Any]):
    def __init__(self, pairs: dict[tuple[str, str, str], Any]) -> None:
        super().__init__({triple: SimpleNamespace(data={}) for triple in pairs})
        self.pairs = pairs

    def __call__(self, etype: tuple[str, str, str], order: str) -> Any:
        return self.pairs[etype]


class StandIns(Case):
    def test_a_heterograph_keeps_its_features_labels_and_masks(self) -> None:
        papers = np.arange(40)
        pairs = {
            ("paper", "cites", "paper"): (papers, (papers + 1) % 40),
            ("author", "writes", "paper"): (papers // 2, papers),
        }
        graph, x = StandIn({"author": 25, "paper": 40}, pairs), np.random.default_rng(0).random((40, 5))
        split = {
            "train_mask": papers < 20,
            "val_mask": (papers >= 20) & (papers < 28),
            "test_mask": papers >= 36,
        }
        graph.nodes["paper"].data.update(feat=x, label=papers % 3, **split)
        facts = self.read_back(graph)
        self.assertEqual((facts["task"], sizes(facts)), ("node", [20, 8, 4]))
        self.assertEqual([facts["nodes"]["author"][key] for key in ("count", "isolated")], [25, 5])
        self.assertTrue(np.array_equal(np.load(self.folder / "paper.npy"), x.astype("float32")))
        self.assertEqual(self.column("paper.csv", "label"), [str(label) for label in papers % 3])

    def test_labelled_graphs_keep_a_given_split(self) -> None:
        def chain(size: int) -> StandIn:
            return StandIn({"_N": size}, {("_N", "_E", "_N"): (np.arange(size - 1), np.arange(1, size))})

        splits = {"train": range(12), "valid": range(12, 17), "test": range(17, 20)}
        facts = self.read_back([(chain(size), size % 2) for size in range(3, 23)], splits=splits)
        self.assertEqual((facts["task"], sizes(facts)), ("graph", [12, 5, 3]))
        self.assertEqual(facts["relations"]["edge"]["edges"], sum(range(2, 22)))

    def test_a_given_link_split_is_kept(self) -> None:
        edges = np.stack([np.arange(50), (np.arange(50) * 7 + 1) % 50])
        graph = StandIn({"_N": 50}, {("_N", "_E", "_N"): tuple(edges)})
        splits = {"train": edges.T[:35], "valid": edges.T[35:45], "test": edges.T[45:]}
        facts = self.read_back(graph, splits=splits)
        self.assertEqual((facts["task"], sizes(facts)), ("link", [35, 10, 5]))


@needs("torch_geometric")
class PyG(Case):
    def test_nodes_keep_their_features_labels_and_masks(self) -> None:
        import torch
        from torch_geometric.data import Data

        x, y = torch.randn(40, 5), torch.arange(40) % 3
        facts = self.read_back(Data(x=x, y=y, edge_index=ring(40, both_ways=True), **masks(40)))
        self.assertEqual(sizes(facts), [20, 8, 4])
        self.assertEqual([facts["relations"]["edge"][key] for key in ("edges", "undirected")], [40, True])
        self.assertTrue(np.array_equal(np.load(self.folder / "node.npy"), x.numpy()))
        self.assertEqual(self.column("node.csv", "label"), [str(label) for label in y.tolist()])

    def test_a_bag_of_words_stays_sparse(self) -> None:
        import torch
        from torch_geometric.data import Data

        data = Data(x=torch.eye(100), y=torch.arange(100) % 2, edge_index=ring(100))
        self.read_back([data], names={"node": "paper", "x": "words"})
        self.assertEqual(self.column("paper.csv", "words"), [str(word) for word in range(100)])

    def test_a_heterograph_loses_only_its_reverse_relations(self) -> None:
        import torch
        from torch_geometric.data import HeteroData
        from torch_geometric.transforms import ToUndirected

        data = HeteroData()
        data["paper"].update({"x": torch.randn(40, 4), "y": torch.arange(40) % 2, **masks(40)})
        data["author"].num_nodes, data["venue"].num_nodes = 45, 4
        data["paper", "cites", "paper"].edge_index = ring(40)
        data["author", "writes", "paper"].edge_index = ring(40)
        data["paper", "in", "venue"].edge_index = torch.stack([torch.arange(40), torch.arange(40) % 4])
        facts = self.read_back(ToUndirected()(data))
        self.assertEqual(list(facts["relations"]), ["cites", "writes", "in"])
        self.assertEqual([facts["nodes"]["author"][key] for key in ("count", "isolated")], [45, 5])
        self.assertEqual(sizes(facts), [20, 8, 4])

    def test_labelled_graphs_keep_a_given_split(self) -> None:
        import torch
        from torch_geometric.data import Data

        def molecule(size: int) -> Any:
            atoms, bonds = torch.arange(size)[:, None] % 3, torch.ones(2 * size, 2)
            return Data(x=atoms, edge_index=ring(size, True), edge_attr=bonds, y=torch.tensor([size % 2]))

        splits = {"train": range(12), "valid": range(12, 17), "test": range(17, 20)}
        facts = self.read_back([molecule(size) for size in range(3, 23)], splits=splits)
        self.assertEqual((facts["task"], sizes(facts)), ("graph", [12, 5, 3]))
        self.assertEqual((facts["nodes"]["node"]["features"], facts["relations"]["edge"]["features"]), (3, 2))
        self.assertEqual(facts["relations"]["edge"]["edges"], sum(range(3, 23)))

    def test_a_random_link_split_is_kept(self) -> None:
        from torch_geometric.data import Data
        from torch_geometric.transforms import RandomLinkSplit

        data = Data(edge_index=ring(100, both_ways=True), num_nodes=100)
        parts = RandomLinkSplit(num_val=0.1, num_test=0.2, is_undirected=True)(data)
        facts = self.read_back(data, splits=dict(zip(("train", "valid", "test"), parts, strict=True)))
        self.assertEqual((facts["task"], sizes(facts)), ("link", [70, 10, 20]))
        self.assertEqual(facts["splits"]["test"]["linked"], 0)

    def test_overlapping_masks_and_a_used_folder_are_refused(self) -> None:
        import torch
        from torch_geometric.data import Data

        data = Data(y=torch.arange(40) % 2, edge_index=ring(40), num_nodes=40, **masks(40))
        export(data, self.folder)
        self.assertRaises(FileExistsError, export, data, self.folder)
        data.test_mask = data.train_mask
        self.assertRaisesRegex(ValueError, "in another too", export, data, self.folder / "other")


@needs("dgl")
class DGL(Case):
    def test_nodes_keep_their_labels_and_masks(self) -> None:
        import dgl
        import torch

        graph = dgl.graph(tuple(ring(40, both_ways=True)))
        graph.ndata.update({"feat": torch.randn(40, 5), "label": torch.randn(40), **masks(40)})
        facts = self.read_back(graph)
        self.assertEqual((facts["task"], sizes(facts)), ("node", [20, 8, 4]))
        mean = graph.ndata["label"][graph.ndata["test_mask"]].mean().item()
        self.assertAlmostEqual(facts["splits"]["test"]["means"]["label"], mean, places=5)

    def test_three_relations_keep_their_edge_masks(self) -> None:
        import dgl

        pairs = {name: ring(50) * step % 50 for name, step in (("a", 1), ("b", 3), ("c", 7))}
        graph = dgl.heterograph({("drug", name, "drug"): tuple(edges) for name, edges in pairs.items()})
        for name in pairs:
            graph.edges[name].data.update(masks(50))
        facts = self.read_back(graph)
        self.assertEqual((facts["task"], list(facts["relations"])), ("link", ["a", "b", "c"]))
        self.assertEqual(sizes(facts), [75, 30, 15])

    def test_edge_labels_make_an_edge_task(self) -> None:
        import dgl
        import torch

        relations = {
            ("user", "rates", "film"): tuple(ring(50)),
            ("film", "by", "user"): tuple(ring(50).flip(0)),
        }
        graph = dgl.heterograph(relations)
        graph.edges["rates"].data["label"] = torch.arange(50) / 10
        facts = self.read_back(graph)
        self.assertEqual((facts["task"], list(facts["relations"])), ("edge", ["rates"]))

    def test_pairs_of_graph_and_label_by_split(self) -> None:
        import dgl
        import torch

        def pairs(counts: range) -> list[Any]:
            return [(dgl.graph(tuple(ring(size))), torch.tensor(size % 2)) for size in counts]

        facts = self.read_back(
            {"train": pairs(range(3, 13)), "val": pairs(range(3, 7)), "test": pairs(range(3, 5))}
        )
        self.assertEqual((facts["task"], sizes(facts)), ("graph", [10, 4, 2]))
        self.assertEqual(facts["splits"]["train"]["classes"], {"0": 5, "1": 5})

    def test_a_batch_with_labels_apart(self) -> None:
        import dgl

        batch = dgl.batch([dgl.graph(tuple(ring(size))) for size in range(3, 23)])
        facts = self.read_back(batch, labels=[size % 2 for size in range(20)])
        self.assertEqual((facts["graphs"]["count"], facts["graphs"]["nodes"]["most"]), (20, 22))
