"""Check that includes point one way: to folders that docs/architecture.md lists earlier, and
never in a circle."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path


def problems_in(source: Path, order: list[str]) -> Iterator[str]:
    includes = {
        path.relative_to(source).as_posix(): re.findall(
            r'^#include "(\w+/.+)"', path.read_text(), re.M
        )
        for path in sorted(source.rglob("*"))
        if path.suffix in (".h", ".cc")
    }
    for file, included in includes.items():
        folder = file.partition("/")[0]
        if folder not in order:
            yield f"{file}: docs/architecture.md does not list its folder"
            continue
        for header in included:
            if header.partition("/")[0] not in order[: order.index(folder) + 1]:
                yield f"{file}: includes {header}, whose folder does not come before its own"
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        yield f"these include each other: {', '.join(error.args[1])}"


def main(root: Path) -> int:
    layout = (root / "docs/architecture.md").read_text().partition("## Source layout")[2]
    order = re.findall(r"^\| `(\w+)` \|", layout.partition("\n## ")[0], re.M)
    problems = list(problems_in(root / "src", order))
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
