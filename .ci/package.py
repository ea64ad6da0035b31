"""Builds the wheel and the plain archive for this machine's system and processor, into dist/.

Both hold a `jsonmill` command with every optional plugin built in, and the wheel also the Python package. Maturin packs
either a command or a package, so one Cargo command builds both here, and `wheel` packs them.

It needs Rust, a C compiler, make, perl and the packages in package-requirements.txt; on Windows, CMake in place of make.
"""

import argparse
import importlib.util
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
PYTHON_CRATE = PROJECT / "host/python"
LICENSES = [PROJECT / "LICENSE-APACHE", PROJECT / "LICENSE-MIT"]
FEATURES = "jsonmill/all-plugins,jsonmill-python/extension"

# As the feature of pyo3 in host/python/Cargo.toml.
PYTHON_TAG = "cp310-abi3"
# That of RHEL 8 and Debian 10.
OLDEST_GLIBC = (2, 28)
GLIBC_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|util)\.so\.\d|ld-linux-.*")
# The first that runs on Apple's processors.
OLDEST_MACOS = "11.0"

# The command's name, and the Python module's as Cargo writes it and as Python looks for it.
if sys.platform == "win32":
    COMMAND, CARGO_MODULE, PYTHON_MODULE = "jsonmill.exe", "_native.dll", "_native.pyd"
elif sys.platform == "darwin":
    COMMAND, CARGO_MODULE, PYTHON_MODULE = "jsonmill", "lib_native.dylib", "_native.abi3.so"
else:
    COMMAND, CARGO_MODULE, PYTHON_MODULE = "jsonmill", "lib_native.so", "_native.abi3.so"


@dataclass
class Build:
    # Where Cargo has put the command and the module.
    folder: Path
    # Says, in a wheel's terms, which systems can run them.
    platform_tag: str


def run(*command: str | Path, variables: dict[str, str] | None = None) -> None:
    subprocess.run(command, cwd=PROJECT, env=os.environ | (variables or {}), check=True)


def output_of(*command: str | Path, folder: Path = PROJECT) -> str:
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def target_folder() -> Path:
    return Path(json.loads(output_of("cargo", "metadata", "--format-version=1", "--no-deps"))["target_directory"])


def tag_of_this_machine() -> str:
    return re.sub(r"[-.]", "_", sysconfig.get_platform())


def build_debug() -> Build:
    """With the system's linker, OpenSSL and zlib. It reuses the dependencies that `cargo test --workspace` builds."""
    run("cargo", "build", "--locked", "--workspace", "--features", FEATURES)
    return Build(target_folder() / "debug", tag_of_this_machine())


def build_release() -> Build:
    options = ["--locked", "--release", "--package=jsonmill", "--package=jsonmill-python"]
    options += ["--features", f"{FEATURES},jsonmill/vendored"]
    variables = {"PYO3_PYTHON": sys.executable}
    machine = platform.machine()

    if sys.platform == "win32":
        run("cargo", "build", *options, variables=variables)
        return Build(target_folder() / "release", tag_of_this_machine())

    # librdkafka would spend time on debug information, which is not kept.
    variables["CFLAGS"] = "-g0"
    if sys.platform == "darwin":
        variables["MACOSX_DEPLOYMENT_TARGET"] = OLDEST_MACOS
        run("cargo", "build", *options, variables=variables)
        return Build(target_folder() / "release", f"macosx_{OLDEST_MACOS.replace('.', '_')}_{machine}")

    # Zig has the headers and symbols of every glibc, so any Linux can build for an old one.
    major, minor = OLDEST_GLIBC
    target = f"{machine}-unknown-linux-gnu"
    # cargo-zigbuild would start Python for each C file to find this, and doesn't set the CC that librdkafka reads.
    variables["CARGO_ZIGBUILD_ZIG_COMMAND"] = str(zig_program())
    variables["CC"] = f"cargo-zigbuild zig cc -- -target {machine}-linux-gnu.{major}.{minor}"
    run("cargo", "zigbuild", *options, f"--target={target}.{major}.{minor}", variables=variables)
    return Build(target_folder() / target / "release", f"manylinux_{major}_{minor}_{machine}")


def zig_program() -> Path:
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        sys.exit("Zig is missing; run `pip install -r .ci/package-requirements.txt`")
    return Path(package.origin).with_name("zig")


def check_needs_only_old_glibc(program: Path) -> None:
    headers = output_of("objdump", "--private-headers", program)
    for library in re.findall(r"NEEDED\s+(\S+)", headers):
        if not GLIBC_LIBRARIES.fullmatch(library):
            sys.exit(f"{program} needs {library}, which is no part of glibc")
    newest = max((int(major), int(minor)) for major, minor in re.findall(r"GLIBC_(\d+)\.(\d+)", headers))
    if newest > OLDEST_GLIBC:
        sys.exit(f"{program} needs glibc {newest[0]}.{newest[1]}")


def check_needs_only_macos(program: Path) -> None:
    # The first line is the file's name, and a library lists itself too.
    for line in output_of("otool", "-L", program).splitlines()[1:]:
        library = line.split()[0]
        if not library.startswith(("/usr/lib/", "/System/")) and Path(library).name != program.name:
            sys.exit(f"{program} needs {library}, which is no part of macOS")


def check_is_portable(build: Build) -> None:
    for name in (COMMAND, CARGO_MODULE):
        if sys.platform == "linux":
            check_needs_only_old_glibc(build.folder / name)
        elif sys.platform == "darwin":
            check_needs_only_macos(build.folder / name)


def write_metadata(contents: Path, platform_tag: str) -> str:
    """Writes the wheel's .dist-info folder. Gives the name and version, as in `jsonmill-1.2.0`."""
    manifest = PYTHON_CRATE / "Cargo.toml"
    output_of("maturin", "pep517", "write-dist-info", "--manifest-path", manifest, "--metadata-directory", contents)
    (metadata,) = contents.glob("*.dist-info")
    lines = ["Wheel-Version: 1.0", "Generator: jsonmill", "Root-Is-Purelib: false", f"Tag: {PYTHON_TAG}-{platform_tag}"]
    (metadata / "WHEEL").write_text("\n".join(lines) + "\n")
    copy_into(metadata / "licenses", LICENSES)
    return metadata.stem


def copy_into(folder: Path, files: list[Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)


def pack_wheel(build: Build, scratch: Path, destination: Path) -> str:
    """Gives the name and version."""
    contents = scratch / "wheel"
    package = contents / "jsonmill"
    shutil.copytree(PYTHON_CRATE / "jsonmill", package, ignore=shutil.ignore_patterns("__pycache__", "*.so", "*.pyd"))
    # Only Python can load it, so it must not stay in a folder that is searched for plugins. Cargo keeps a copy.
    shutil.move(build.folder / CARGO_MODULE, package / PYTHON_MODULE)
    release = write_metadata(contents, build.platform_tag)
    # An installer puts these on the PATH as they are, so the command starts no Python.
    scripts = contents / f"{release}.data/scripts"
    copy_into(scripts, [build.folder / COMMAND])

    output_of(scripts / COMMAND, "--version")
    output_of(sys.executable, "-B", "-c", "import jsonmill._native", folder=contents)
    run(sys.executable, "-m", "wheel", "pack", contents, "--dest-dir", destination)
    return release


def pack_archive(build: Build, release: str, scratch: Path, destination: Path) -> None:
    name = f"{release}-{build.platform_tag}"
    copy_into(scratch / name, [build.folder / COMMAND, PROJECT / "README.md", PROJECT / "CHANGELOG.md", *LICENSES])
    kind = "zip" if sys.platform == "win32" else "gztar"
    print("Packed", shutil.make_archive(str(destination / name), kind, root_dir=scratch, base_dir=name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--debug", action="store_true", help="build quickly, for tests on this machine only")
    parser.add_argument("--out", type=Path, default=PROJECT / "dist", help="the folder to write to")
    arguments = parser.parse_args()
    destination = arguments.out.resolve()
    destination.mkdir(parents=True, exist_ok=True)

    if arguments.debug:
        build = build_debug()
    else:
        build = build_release()
        check_is_portable(build)
    with tempfile.TemporaryDirectory() as scratch:
        release = pack_wheel(build, Path(scratch), destination)
        pack_archive(build, release, Path(scratch), destination)


if __name__ == "__main__":
    main()
