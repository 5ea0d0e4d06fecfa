"""Check that includes point one way, by the table in docs/architecture.md: to folders that it lists
earlier, never into another target's folder, and never in a circle."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Beside its own files, these may include what is in a target's folder.
KNOW_TARGETS = ("targets/registry.cc", "cli/operator.cc", "programs/")


def problems_in(source: Path, order: list[str]) -> Iterator[str]:
    includes = {
        path.relative_to(source).as_posix(): re.findall(
            r'^#include "(\w+/.+)"', path.read_text(), re.M
        )
        for path in sorted(source.rglob("*"))
        if path.suffix in (".h", ".cc")
    }
    targets = {
        f"targets/{path.name.removesuffix('_driver.h')}/" for path in source.rglob("*_driver.h")
    }

    def place_of(file: str) -> int | None:
        stem = file.rpartition(".")[0] + "/"
        parts = [part for part in order if stem.startswith(part + "/")]
        return order.index(max(parts, key=len)) if parts else None

    for file, included in includes.items():
        place = place_of(file)
        if place is None:
            yield f"{file}: docs/architecture.md does not list its folder"
            continue
        for header in included:
            if (place_of(header) or 0) > place:
                yield f"{file}: includes {header}, whose folder does not come before its own"
            for target in targets:
                if header.startswith(target) and not file.startswith((target, *KNOW_TARGETS)):
                    yield f"{file}: includes {header}, and should ask that target's Driver"
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        yield f"these include each other: {', '.join(error.args[1])}"


def main(root: Path) -> int:
    layout = (root / "docs/architecture.md").read_text().partition("## Source layout")[2]
    order = re.findall(r"^\| `([\w/]+)` \|", layout.partition("\n## ")[0], re.M)
    problems = list(problems_in(root / "src", order))
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
