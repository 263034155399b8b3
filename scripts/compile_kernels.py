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

# Debian's version has the instruction, but not yet the name that Khronos gives it.
INTEL_DOT = """
int __builtin_IB_dp4a_ss(int, int, int) __attribute__((const));
#define dot_4x8packed_ss_int(a, b) __builtin_IB_dp4a_ss(0, a, b)
"""


class BuildError(Exception):
    pass


def run(command: list[str | Path], **variables: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode != 0:
        raise BuildError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def needs_opencl_3(program: Path) -> bool:
    return bool(re.search("#define (DIALECT KHRONOS|INTEGER_DOT KHRONOS_DOT)", program.read_text()))


def intel(program: Path, chip: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, program.name)
        source.write_text(INTEL_DOT + program.read_text())
        command: list[str | Path] = ["ocloc", "compile", "-file", source, "-device", chip]
        if needs_opencl_3(program):
            command += ["-options", "-w -cl-std=CL3.0"]
        run(
            [*command, "-out_dir", folder],
            IGC_ShaderDumpEnable="1",
            IGC_DumpToCustomDir=f"{folder}/",
        )
        # After a spill it tries again with its loops rolled, and each try leaves a listing.
        paths = [path for path in Path(folder).iterdir() if path.suffix in (".asm", ".cos")]
        listings = [path.read_text() for path in paths]
    if not listings:
        raise BuildError(f"ocloc left no listing of {program}")
    sizes = re.findall(
        r"(?:spill size|private memory size|PrivateMemorySize=) (\d+)", "".join(listings)
    )
    return max(map(int, sizes), default=0)


def amd(program: Path, chip: str) -> int:
    options = "-cl-std=CL1.2 -target amdgcn-amd-amdhsa -nogpulib -O3 -S -o -"
    builtins = "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/amdgcn--amdhsa.bc"
    listing = run(["clang-15", f"-mcpu={chip}", *options.split(), *builtins.split(), program])
    return max(map(int, re.findall(r"; ScratchSize: (\d+)", listing)))


def nvidia(program: Path, chip: str) -> int:
    """LLVM stands in for the driver's front end, and NVIDIA's `ptxas` allocates the registers."""
    # That driver has the generic address space, in which arrays and pointers convert differently.
    clang = ["clang-15", "-target", "nvptx64-nvidia-nvcl", "-Dasm=__asm__", "-w"]
    run([*clang, "-cl-std=CL2.0", "-fsyntax-only", program])
    options = "-cl-std=CL1.2 -march=sm_75 -O3 -S -o -"
    builtins = "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/nvptx64--nvidiacl.bc"
    # The driver's `exp` stands on one instruction, and libclc's on a polynomial.
    quick_exp = "-Dexp(x)=__nvvm_ex2_approx_f((x) * M_LOG2E_F)"
    ptx = run([*clang, *options.split(), *builtins.split(), quick_exp, program])
    ptx = re.sub(r"\.version .*\n\.target \w+", f".version 8.7\n.target {chip}", ptx)
    # The driver takes more local memory than `ptxas` does. Its size changes no register.
    ptx = re.sub(r"(\.shared .*)\[([5-9]\d{4}|\d{6})\]", r"\1[49152]", ptx)
    if registers := re.search(r"#define REGISTERS (\d+)", program.read_text()):
        ptx = re.sub(r"(\.entry [^{]*)", rf"\1.maxnreg {registers[1]}\n", ptx)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "program.ptx")
        source.write_text(ptx.replace("//sm_90a ", ""))
        report = run(["ptxas", "-v", "-arch", chip, "-o", Path(folder, "program.cubin"), source])
    return max(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill stores)", report)))


def front_end(program: Path, extension: str) -> int:
    """For a GPU whose compiler cannot be had. It finds errors, but knows nothing of registers."""
    options = f"-cl-std=CL1.2 -target spir64 -fsyntax-only -w -D{extension}"
    run(["clang-15", *options.split(), "-include", "opencl-c.h", program])
    return 0


TARGETS: list[tuple[str, Compiler, str]] = [
    ("intel-gen9", intel, "skl"),
    ("intel-xe-lp", intel, "tgllp"),
    ("intel-arc", intel, "dg2"),
    ("amd-gcn", amd, "gfx900"),
    ("amd-rdna", amd, "gfx1030"),
    ("nvidia-turing", nvidia, "sm_75"),
    ("nvidia-ampere", nvidia, "sm_86"),
    ("nvidia-hopper", nvidia, "sm_90a"),
    ("nvidia-blackwell", nvidia, "sm_120"),
    ("mali", front_end, "cl_arm_integer_dot_product_int8"),
    ("adreno", front_end, "cl_khr_fp16"),
    ("apple", front_end, "cl_khr_fp64"),
    ("cautious", front_end, "cl_khr_fp64"),
]


def complaint(compiler: Compiler, program: Path, chip: str) -> str | None:
    try:
        # `#if` takes a name that a planner forgot to define for 0.
        run(["clang-15", "-E", "-Werror=undef", "-o", os.devnull, program])
        size = compiler(program, chip)
    except BuildError as error:
        return str(error)
    return f"{program.name} keeps {size} bytes in memory" if size else None


def check(folder: Path, compiler: Compiler, chip: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        planted = Path(scratch, "planted.cl")
        planted.write_text(PLANTED.replace("int i", "i") if compiler is front_end else PLANTED)
        expected = "undeclared identifier" if compiler is front_end else "bytes in memory"
        if expected not in (found := complaint(compiler, planted, chip) or ""):
            sys.exit(f"{folder.name}: the planted fault went unnoticed\n{found}")
    programs = sorted(folder.glob("*.cl"))
    if not programs:
        sys.exit(f"{folder} has no programs")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        complaints = list(pool.map(lambda program: complaint(compiler, program, chip), programs))
    verdict = "are valid" if compiler is front_end else f"stay in registers on {chip}"
    print(f"{folder.name}: {complaints.count(None)} of {len(programs)} programs {verdict}")
    for text in filter(None, complaints):
        print(f"  {text}")
    sys.stdout.flush()
    return not any(complaints)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    root = parser.parse_args().folder
    passed = [check(root / profile, compiler, chip) for profile, compiler, chip in TARGETS]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
