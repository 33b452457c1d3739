"""Runs StableHLO that overdub has exported, on XLA.

A job is a folder with program.mlir and argument0.npy, argument1.npy and so on. Its results are written there as
result0.npy and so on. If a check in the program fails, the message is printed, the job gets no results, and the exit
status is 1.

For several processes, start this once in each, with the same jobs, --processes and --coordinator. Each reads the parts
of the arguments that its devices hold, and process 0 writes the results.
"""

import argparse
import re
import sys
from pathlib import Path

import jax
import jax.extend.backend
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

VERSION = "// overdub-stablehlo 1"
TYPES = {"bool": "bool", "char": "uint32", "f32": "float32", "f64": "float64"}
TYPES |= {f"{short}{bits}": f"{long}{bits}" for short, long in (("i", "int"), ("u", "uint")) for bits in (8, 16, 32, 64)}


class Failure(Exception):
    """A job can't run, or its program failed."""


class Job:
    """A folder, and what the comments at the top of its program say."""

    def __init__(self, folder):
        self.folder = folder
        self.text = (folder / "program.mlir").read_text(encoding="utf-8")
        lines = self.text.split("\nmodule ", 1)[0].split("\n")
        if lines[0] != VERSION:
            raise Failure(f"program.mlir doesn't start with `{VERSION}`")
        self.devices, self.arguments, self.results, self.checks = 1, [], [], []
        for line in lines[1:]:
            if array := re.fullmatch(r"// (argument|result) (\w+)\[([\d, ]*)\](?: split (\d+))?", line):
                role, dtype, shape, axis = array.groups()
                spec = PartitionSpec(*[None] * int(axis), "devices") if axis else PartitionSpec()
                layout = (TYPES.get(dtype), tuple(map(int, re.findall(r"\d+", shape))), spec)
                (self.arguments if role == "argument" else self.results).append(layout)
            elif devices := re.fullmatch(r"// devices ([1-9]\d*)", line):
                self.devices = int(devices[1])
            elif line.startswith("// check "):
                self.checks.append(line.removeprefix("// check "))
            else:
                raise Failure(f"program.mlir has a line that makes no sense in its header: {line[:80]}")

    def argument(self, place, mesh):
        dtype, shape, spec = self.arguments[place]
        path = self.folder / f"argument{place}.npy"
        array = np.load(path, mmap_mode="r" if all(shape) else None)
        if (array.dtype.name, array.shape) != (dtype, shape):
            raise Failure(f"{path.name} holds {array.dtype}{array.shape}, but the program takes {dtype}{shape}")
        return jax.make_array_from_callback(shape, NamedSharding(mesh, spec), lambda part: np.array(array[part]))

    def run(self):
        if jax.process_index() == 0:
            for stale in self.folder.glob("result*.npy"):
                if re.fullmatch(r"result\d+", stale.stem):
                    stale.unlink()
        if self.devices > jax.device_count() or jax.process_count() > 1 and self.devices != jax.device_count():
            raise Failure(f"it is exported for {self.devices} devices, but there are {jax.device_count()}")
        devices = jax.devices()[: self.devices]
        mesh = Mesh(np.array(devices), ("devices",))
        options = jax.extend.backend.get_compile_options(
            num_replicas=1, num_partitions=len(devices), device_assignment=np.array([devices])
        )
        options.executable_build_options.use_spmd_partitioning = len(devices) > 1
        options.executable_build_options.use_shardy_partitioner = len(devices) > 1
        program = jax.extend.backend.get_backend().compile_and_load(self.text, devices, options)
        arguments = [self.argument(place, mesh) for place in range(len(self.arguments))]
        parts = program.execute_sharded(arguments).disassemble_into_single_device_arrays()
        if self.checks and (failed := int(parts[-1][0])):
            raise Failure(self.checks[failed - 1])
        for place, ((_, shape, spec), own) in enumerate(zip(self.results, parts)):
            if spec != PartitionSpec():
                divided = jax.make_array_from_single_device_arrays(shape, NamedSharding(mesh, spec), own)
                own = [jax.device_put(divided, NamedSharding(mesh, PartitionSpec())).addressable_data(0)]
            if jax.process_index() == 0:
                np.save(self.folder / f"result{place}.npy", np.array(own[0], order="C"))


def join(options):
    """Meets the other processes. Nothing listens on any address but those that were given."""
    jax.distributed.initialize(
        coordinator_address=options.coordinator,
        coordinator_bind_address=options.coordinator,
        num_processes=options.processes,
        process_id=options.process,
        cluster_detection_method="deactivate",
    )
    if options.cpu_devices:
        # jax has no setting for the address of its collectives between CPUs, which would be the host name's.
        from jax._src import distributed, xla_bridge
        from jaxlib import _jax

        collectives = _jax.make_gloo_tcp_collectives(distributed.global_state.client, hostname=options.address)
        xla_bridge.register_backend_factory("cpu", lambda: xla_bridge.make_cpu_client(collectives), fail_quietly=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--cpu-devices", type=int, metavar="N", help="run on this many CPU devices in each process")
    parser.add_argument("--processes", type=int, default=1, metavar="N")
    parser.add_argument("--process", type=int, default=0, metavar="I", help="the number of this one, from 0")
    parser.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    parser.add_argument("--address", default="127.0.0.1", help="where this process listens for CPU collectives")
    options = parser.parse_args()
    if not 0 <= options.process < options.processes or options.processes > 1 and not options.coordinator:
        parser.error("several processes need --coordinator, and --process must be below --processes")
    if options.cpu_devices is not None and options.cpu_devices < 1:
        parser.error("--cpu-devices must be at least 1")
    jax.config.update("jax_enable_x64", True)
    if options.cpu_devices:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", options.cpu_devices)
    if options.processes > 1:
        join(options)
    status = 0
    for folder in options.jobs:
        try:
            Job(folder).run()
        except (Failure, OSError, EOFError, ValueError, RuntimeError) as error:
            print(f"error: {folder}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
