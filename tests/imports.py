"""Fails if Rust files import each other in a circle. Usage: python tests/imports.py [FOLDER..]

An import counts for the file that defines the name, so a `pub use` on the way is no link of a circle.
A file may use what the modules around it define, as a folder's `mod.rs` holds what its files share.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Name = tuple[str, ...]

COMMENT_OR_STRING = re.compile(r"""//[^\n]*|r(#+)".*?"\1|'\\?"'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
TESTS = re.compile(r"^#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)
USE = re.compile(r"^\s*(pub(?:\([\w ]+\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def expand(tree: str) -> Iterator[tuple[Name, str]]:
    """Gives each path of a `use` tree, with the name under which it is imported."""
    prefixes: list[list[str]] = [[]]
    path: list[str] = []
    alias = ""
    for token in re.findall(r"\bas \w+|\w+|[{},*]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = []
        elif token in ",}":
            if path:
                whole = tuple(part for part in prefixes[-1] + path if part != "self")
                yield whole, alias or whole[-1]
            path = []
            alias = ""
            if token == "}":
                prefixes.pop()
        elif token.startswith("as "):
            alias = token.removeprefix("as ")
        else:
            path.append(token)


class Crate:
    def __init__(self, source: Path) -> None:
        self.files: dict[Name, Path] = {}
        self.imports: dict[Name, list[Name]] = {}
        self.aliases: dict[Name, Name] = {}
        for file in sorted(source.rglob("*.rs")):
            module = file.relative_to(source).with_suffix("").parts
            if module[-1] in ("mod", "lib"):
                module = module[:-1]
            self.files[module] = file
        for module, file in self.files.items():
            self.read(module, file)

    def read(self, module: Name, file: Path) -> None:
        code = TESTS.sub("", COMMENT_OR_STRING.sub("", file.read_text()))
        self.imports[module] = []
        for is_public, tree in USE.findall(code):
            for path, name in expand(tree):
                self.aliases[(*module, name)] = self.from_root(module, path)
                if not is_public:
                    self.imports[module].append(self.from_root(module, path))
        for spelled in INLINE_PATH.findall(USE.sub("", code)):
            self.imports[module].append(self.from_root(module, tuple(spelled.split("::"))))

    def from_root(self, module: Name, path: Name) -> Name:
        if path[0] == "crate":
            return path[1:]
        if path[0] != "super" and (*module, path[0]) not in self.files:
            return ("another crate",)
        while path and path[0] == "super":
            module = module[:-1]
            path = path[1:]
        return module + path

    def home(self, path: Name) -> Name:
        """The module that defines what a path names."""
        length = 0
        while length < len(path) and path[: length + 1] in self.files:
            length += 1
        item = path[: length + 1]
        if length < len(path) and self.aliases.get(item, item) != item:
            return self.home(self.aliases[item] + path[length + 1 :])
        if path[:1] == ("another crate",):
            return ()
        return path[:length]

    def circles(self) -> Iterator[list[Path]]:
        links: dict[Name, set[Name]] = {}
        for module, paths in self.imports.items():
            homes = {self.home(path) for path in paths}
            links[module] = {home for home in homes if module[: len(home)] != home}
        while True:
            try:
                TopologicalSorter({module: sorted(homes) for module, homes in links.items()}).prepare()
                return
            except CycleError as error:
                circle = error.args[1][::-1]
                yield [self.files[module] for module in circle]
                links[circle[0]].remove(circle[1])


def main() -> int:
    roots = subprocess.check_output(["git", "ls-files", "*/src/lib.rs"], text=True).split()
    wanted = tuple(sys.argv[1:]) or ("",)
    status = 0
    for root in roots:
        for circle in Crate(Path(root).parent).circles():
            if any(str(file).startswith(wanted) for file in circle):
                print(" -> ".join(map(str, circle)))
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
