"""From LLVM's instructions to a function at an address, with the object code kept on disk.

The loops are written as instructions already, so Numba's compiler would add only time.
"""

import threading
from collections.abc import Callable
from functools import cache

import llvmlite.binding as llvm
from llvmlite import ir

from sapwood.kernels.caching import announce, processor, read_cached, write_cached

_LOCK = threading.Lock()
_ADDRESSES: dict[str, int] = {}


def _new_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target, (name, features) = llvm.Target.from_triple(llvm.get_process_triple()), processor()
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(name, features, 3, relocation, jit=True)


_machine = cache(_new_machine)


@cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine())  # which it owns


def _object_code(instructions: ir.Module) -> bytes:
    machine, module = _machine(), llvm.parse_assembly(str(instructions))
    module.triple, module.data_layout = llvm.get_process_triple(), str(machine.target_data)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _load(name: str, write: Callable[[], ir.Module]) -> int:
    if (code := read_cached(name)) is None:
        announce()
        write_cached(name, code := _object_code(write()))
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return _engine().get_function_address(name)


def address_of(name: str, write: Callable[[], ir.Module]) -> int:
    """The function of this name. Unless it is on disk, `write` gives a module that has it."""
    with _LOCK:
        if name not in _ADDRESSES:
            _ADDRESSES[name] = _load(name, write)
        return _ADDRESSES[name]
