"""Builds data/packages/ from Debian's package index, read from standard input.

apt-cache dumpavail | python3 scripts/example_data.py
"""

import csv
import math
import re
import sys
from collections import Counter
from collections.abc import Iterable
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "data" / "packages"
RELATIONS = {"depends": ["Pre-Depends", "Depends"], "recommends": ["Recommends"], "suggests": ["Suggests"]}
DESKTOPS = ["cinnamon", "gnome", "kde", "lxde", "lxqt", "mate", "xfce"]
FEWEST_NEIGHBOURS = 2

Edge = tuple[str, str]


def edges(packages: dict[str, Message], fields: list[str]) -> set[Edge]:
    """Each alternative counts as an edge. Virtual packages have no entry, and are left out."""
    return {
        (src, dst)
        for src, package in packages.items()
        for field in fields
        for dst in re.findall(r"(?:^|[,|])\s*([a-z0-9+.-]+)", package.get(field, ""))
        if dst in packages and dst != src
    }


def reached(start: set[str], links: set[Edge]) -> set[str]:
    while new := {dst for src, dst in links if src in start} - start:
        start = start | new
    return start


def core(names: set[str], links: set[Edge]) -> set[str]:
    """The largest subset in which every package has enough neighbours."""
    pairs = links | {(dst, src) for src, dst in links}
    while True:
        pairs = {pair for pair in pairs if names.issuperset(pair)}
        degrees = Counter(src for src, _ in pairs)
        kept = {name for name in names if degrees[name] >= FEWEST_NEIGHBOURS}
        if kept == names:
            return names
        names = kept


def words(package: Message) -> set[str]:
    summary = package["Description"].partition("\n")[0]
    return set(re.findall(r"[a-z]{2,}", f"{package['Package']} {summary}".lower()))


def write(name: str, header: list[str], rows: Iterable[tuple[str, ...]]) -> None:
    with (FOLDER / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *sorted(rows)])


def main() -> None:
    entries = map(HeaderParser().parsestr, sys.stdin.read().split("\n\n"))
    packages = {entry["Package"]: entry for entry in entries if "Package" in entry}
    relations = {name: edges(packages, fields) for name, fields in RELATIONS.items()}
    start = {f"task-{desktop}-desktop" for desktop in DESKTOPS}
    installed = reached(start, relations["depends"] | relations["recommends"])
    names = core(installed, set().union(*relations.values()))
    if not names:
        sys.exit("error: the input has none of Debian's desktop tasks\nhint: run `apt-get update` first")

    uses = Counter(word for name in names for word in words(packages[name]))

    def row(package: Message) -> tuple[str, ...]:
        size = package["Installed-Size"]
        log_size = f"{math.log1p(int(size)):.2f}" if size else ""
        shared = " ".join(sorted(word for word in words(package) if uses[word] > 1))
        return package["Package"], package["Section"], package["Priority"], log_size, shared

    FOLDER.mkdir(parents=True, exist_ok=True)
    columns = ["id", "section", "priority", "log_kb", "words"]
    write("package", columns, (row(packages[name]) for name in names))
    for name, pairs in relations.items():
        write(name, ["src", "dst"], filter(names.issuperset, pairs))


if __name__ == "__main__":
    main()
