#!/usr/bin/env python3
"""Rebuilds the PTX beside each kernel source, with no CUDA toolkit.

NVRTC and ptxas come from NVIDIA's wheels, which this installs under target/ with pip.
"""

import argparse
import ctypes
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KERNELS = Path(__file__).resolve().parent
# NVRTC's version sets the PTX version, and with it the oldest driver: see OLDEST_DRIVER in
# src/ops/cuda/survey.rs. ptxas is the oldest that knows sm_90.
NVRTC = "nvidia-cuda-nvrtc-cu11==11.7.99"
PTXAS = "nvidia-cuda-nvcc-cu12==12.0.140"
CARDS = (70, 80, 90)


def install(wheel: str) -> Path:
    folder = KERNELS.parent / "target" / "cuda-tools" / wheel.replace("==", "-")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            staged = Path(scratch) / "wheel"
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--target", str(staged), wheel], check=True)
            staged.rename(folder)
    return folder


def load_nvrtc() -> ctypes.CDLL:
    folder = install(NVRTC)
    # NVRTC opens this one by name, which works once it is in the process.
    ctypes.CDLL(str(next(folder.rglob("libnvrtc-builtins.so*"))), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(next(folder.rglob("libnvrtc.so*"))))


def strings(items: list[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(items))(*items)


def compile_ptx(nvrtc: ctypes.CDLL, source: Path, arch: int) -> str:
    headers = sorted(KERNELS.glob("*.cuh"))
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        source.read_bytes(),
        source.name.encode(),
        len(headers),
        strings([header.read_bytes() for header in headers]),
        strings([header.name.encode() for header in headers]),
    )

    def text(part: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{part}")(program, buffer)
        return buffer.value.decode()

    options = [f"--gpu-architecture=compute_{arch}".encode(), b"--std=c++17", b"-default-device"]
    failed = nvrtc.nvrtcCompileProgram(program, len(options), strings(options))
    if failed or text("ProgramLog").strip():
        sys.exit(text("ProgramLog"))
    return text("PTX")


def assemble(ptxas: Path, ptx: Path, card: int, verbose: bool) -> list[str]:
    """What is wrong with `ptx` on one card."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(ptxas), f"-arch=sm_{card}", "-v", "-o", f"{scratch}/out", str(ptx)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        return [f"{ptx.name}: ptxas refuses it for sm_{card}:\n{done.stderr}"]
    faults = []
    usage = r"properties for (\w+)\s+(\d+) bytes stack frame.*?Used (\d+) registers"
    for kernel, stack, registers in re.findall(usage, done.stderr, re.DOTALL):
        if verbose:
            print(f"sm_{card}  {kernel:28} {registers:>3} registers")
        if stack != "0":
            faults.append(f"{ptx.name}: {kernel} spills {stack} bytes on sm_{card}")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if the PTX is stale")
    parser.add_argument("-v", "--verbose", action="store_true", help="list each kernel's registers")
    arguments = parser.parse_args()
    nvrtc, ptxas = load_nvrtc(), next(install(PTXAS).rglob("ptxas"))

    faults: list[str] = []
    jobs: list[tuple[Path, int]] = []
    for source in sorted(KERNELS.glob("*.cu")):
        # A source that asks for the architecture gets a second PTX, for the tensor cores.
        builds = {70: CARDS[:1], 80: CARDS[1:]} if b"__CUDA_ARCH__" in source.read_bytes() else {70: CARDS}
        for arch, cards in builds.items():
            path = source.with_suffix(f".sm{arch}.ptx")
            ptx = compile_ptx(nvrtc, source, arch)
            if re.search(r"\b(atom|red)\.\S*f(16|32|64)", ptx):
                faults.append(f"{source.name}: a float atomic would make results depend on timing")
            if not path.exists() or path.read_text() != ptx:
                if arguments.check:
                    faults.append(f"{path.name} is stale: run kernels/build.py")
                    continue
                path.write_text(ptx)
            jobs += [(path, card) for card in cards]
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda job: assemble(ptxas, job[0], job[1], arguments.verbose), jobs):
            faults += found
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
