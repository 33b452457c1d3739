#!/usr/bin/env python3
"""Compiles CUDA C with NVRTC and prints the PTX. Arguments: FILE.cu [OPTION..], such as -arch=compute_75."""

import ctypes
import subprocess
import sys
from pathlib import Path


def load_nvrtc():
    tools = subprocess.run([Path(__file__).with_name("cuda_tools")], stdout=subprocess.PIPE, text=True)
    if tools.returncode != 0:
        sys.exit("could not install NVRTC")
    libraries = Path(tools.stdout.strip()) / "lib"
    # NVRTC opens its built-ins by name, which finds them only if they are loaded already.
    for builtins in libraries.glob("libnvrtc-builtins.so*"):
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(libraries / "libnvrtc.so.13"))


def text_of(program, get_size, get_text):
    size = ctypes.c_size_t()
    get_size(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    get_text(program, text)
    return text.value.decode()


def main(path, options):
    try:
        source = path.read_bytes()
    except OSError as error:
        sys.exit(f"could not read {path}: {error.strerror}")
    nvrtc = load_nvrtc()
    program = ctypes.c_void_p()
    if nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, path.name.encode(), 0, None, None) != 0:
        sys.exit("NVRTC could not start")
    arguments = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), arguments)
    sys.stderr.write(text_of(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
    if status != 0:
        sys.exit(f"NVRTC could not compile {path}")
    sys.stdout.write(text_of(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
