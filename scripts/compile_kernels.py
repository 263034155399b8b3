"""Compiles OpenCL programs for GPUs that are not at hand, and fails on an error or a spill.

FOLDER has a folder of programs for each profile. `scripts/check-kernels` writes it, and
installs the compilers.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# A compiler takes a program and a chip, and gives the bytes that did not stay in registers.
Compiler = Callable[[Path, str], int]

# Its sums are indexed at run time, so no compiler can keep them in registers.
PLANTED = """
kernel void planted(global float* x, global const int* at) {
    float sums[2048] = {0};
    for (int i = 0; i < at[0]; i++) sums[at[i]] += x[i];
    x[get_global_id(0)] = sums[at[get_global_id(0)]];
}
"""


def run(command: list[str | Path], **variables: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def intel(program: Path, chip: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        command: list[str | Path] = ["ocloc", "compile", "-file", program, "-device", chip]
        run(
            [*command, "-out_dir", folder],
            IGC_ShaderDumpEnable="1",
            IGC_DumpToCustomDir=f"{folder}/",
        )
        # After a spill it tries again with its loops rolled, and each try leaves a listing.
        paths = [path for path in Path(folder).iterdir() if path.suffix in (".asm", ".cos")]
        listings = [path.read_text() for path in paths]
    if not listings:
        sys.exit(f"ocloc left no listing of {program}")
    sizes = re.findall(
        r"(?:spill size|private memory size|PrivateMemorySize=) (\d+)", "".join(listings)
    )
    return max(map(int, sizes), default=0)


def amd(program: Path, chip: str) -> int:
    options = "-cl-std=CL1.2 -target amdgcn-amd-amdhsa -nogpulib -O3 -S -o -"
    builtins = "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/amdgcn--amdhsa.bc"
    listing = run(["clang-15", f"-mcpu={chip}", *options.split(), *builtins.split(), program])
    return max(map(int, re.findall(r"; ScratchSize: (\d+)", listing)))


TARGETS: list[tuple[str, Compiler, str]] = [
    ("intel", intel, "skl"),
    ("intel", intel, "tgllp"),
    ("intel", intel, "dg2"),
    ("amd-gcn", amd, "gfx900"),
    ("amd-rdna", amd, "gfx1030"),
]


def check(folder: Path, compiler: Compiler, chip: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        planted = Path(scratch, "planted.cl")
        planted.write_text(PLANTED)
        if compiler(planted, chip) == 0:
            sys.exit(f"{chip}: the planted spill went unnoticed")
    programs = sorted(folder.glob("*.cl"))
    if not programs:
        sys.exit(f"{folder} has no programs")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sizes = list(pool.map(lambda program: compiler(program, chip), programs))
    print(f"{chip}: {sizes.count(0)} of {len(programs)} programs stay in registers", flush=True)
    for program, size in zip(programs, sizes, strict=True):
        if size:
            print(f"  {program.name} keeps {size} bytes in memory")
    return not any(sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    root = parser.parse_args().folder
    passed = [check(root / profile, compiler, chip) for profile, compiler, chip in TARGETS]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
