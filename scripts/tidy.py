"""Run clang-tidy in parallel on all that a build compiles but what has passed unchanged.

A file's inputs are clang-tidy's version and configuration, the compile command, and the content of
every file that the preprocessor reads for it.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = "clang-tidy-19"


@functools.cache
def digest_of(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes().replace(bytes(Path.cwd()), b"")).digest()


class Tidy:
    def __init__(self, build: Path, passed: Path) -> None:
        self.build = build
        self.passed = passed
        self.version = subprocess.check_output([CLANG_TIDY, "--version"])
        database = json.loads((build / "compile_commands.json").read_text())
        self.commands: dict[Path, str] = {
            Path(entry["file"]).resolve(): entry["command"]
            for entry in database
            if not entry["file"].endswith(".S")
        }

    def fingerprint(self, source: Path) -> str | None:
        """Return a hash of the file's inputs, or None if they cannot be listed."""
        command = self.commands[source]
        words = shlex.split(command)
        output = words.index("-o")
        del words[output : output + 2]
        rule = subprocess.run([*words, "-M"], cwd=self.build, capture_output=True, text=True)
        if rule.returncode != 0:
            return None
        names = re.findall(r"(?:\\ |[^\s\\])+", rule.stdout)[1:]
        inputs = [self.build / name.replace("\\ ", " ") for name in names]
        inputs += [path for folder in source.parents if (path := folder / ".clang-tidy").exists()]

        # Without the checkout's own path, so that a result holds for other clones too.
        digest = hashlib.sha256(self.version + command.replace(str(Path.cwd()), "").encode())
        for path in inputs:
            digest.update(digest_of(path))
        return digest.hexdigest()

    def check(self, source: Path) -> str:
        """Return "unchanged", "passed" or "failed"."""
        fingerprint = self.fingerprint(source)
        if fingerprint and (self.passed / fingerprint).exists():
            return "unchanged"
        result = subprocess.run(
            [CLANG_TIDY, "--quiet", "-p", self.build, source], capture_output=True, text=True
        )
        if result.returncode != 0:
            print(f"{source}:\n{result.stdout}{result.stderr}", flush=True)
            return "failed"
        if fingerprint:
            (self.passed / fingerprint).touch()
        return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="has compile_commands.json")
    parser.add_argument("--passed", type=Path, required=True, help="where passes are recorded")
    args = parser.parse_args()

    tidy = Tidy(args.build.resolve(), args.passed)
    args.passed.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(tidy.check, tidy.commands))
    print(", ".join(f"{word}: {results.count(word)}" for word in ("passed", "unchanged", "failed")))
    return 1 if "failed" in results else 0


if __name__ == "__main__":
    sys.exit(main())
