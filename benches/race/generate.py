"""Writes the tables of the workloads in this folder to target/race/. It needs only Python."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from random import Random

OUT = Path(__file__).resolve().parents[2] / "target/race"
CLASSES = 7


@dataclass
class Graph:
    nodes: int
    edges: int
    # A destination is a uniform draw to this power: 1 gives even degrees, and more gives hubs.
    skew: int
    relations: int = 1
    features: int = 0


GRAPHS = {
    "deep": Graph(nodes=50_000, edges=400_000, skew=3, features=37),
    "heads": Graph(nodes=20_000, edges=120_000, skew=1, features=50),
    "hubs": Graph(nodes=30_000, edges=150_000, skew=8),
    "relations": Graph(nodes=6_000, edges=80_000, skew=2, relations=120),
}


def write_table(path: Path, header: str, rows: Iterable[str]) -> None:
    path.write_text("\n".join([header, *rows, ""]))


def write_matrix(path: Path, values: Iterable[float], shape: tuple[int, int]) -> None:
    header = str({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(117) + "\n"
    path.write_bytes(b"\x93NUMPY\x01\x00\x76\x00" + header.encode() + array("f", values).tobytes())


def write(folder: Path, graph: Graph) -> None:
    random = Random(0)

    def pick(count: int, skew: int) -> int:
        return int(count * random.random() ** skew)

    # One edge to a pair of nodes, since gnn merges repeats and other libraries do not.
    rows: dict[frozenset[int], str] = {}
    names = random.sample(range(graph.nodes), graph.nodes)
    while len(rows) < graph.edges:
        src, dst = names[pick(graph.nodes, 1)], names[pick(graph.nodes, graph.skew)]
        if src != dst:
            rows[frozenset((src, dst))] = f"n{src},r{pick(graph.relations, 3)},n{dst}"
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder / "edges.csv", "src,relation,dst", rows.values())
    write_table(folder / "nodes.csv", "id,label", (f"n{n},c{n % CLASSES}" for n in range(graph.nodes)))
    if graph.features:
        cells = ((n, column) for n in range(graph.nodes) for column in range(graph.features))
        values = (random.uniform(-1, 1) + 0.3 * (column % CLASSES == n % CLASSES) for n, column in cells)
        write_matrix(folder / "features.npy", values, (graph.nodes, graph.features))


if __name__ == "__main__":
    for name, graph in GRAPHS.items():
        write(OUT / name, graph)
