"""A pytest plugin that stands in for a GPU, as far down as is possible without one.

numba-cuda really types, compiles and links each kernel for sm_90, and really marshals its
arguments. The launch then runs that kernel's LLVM code on the CPU, one thread after another.
CuPy is replaced by arrays that, like its own, refuse to mix with NumPy's.
"""

import contextlib
import ctypes
import re
import sys
from types import ModuleType, SimpleNamespace

import llvmlite.binding as llvm
import numpy as np
from cuda.core._kernel_arg_handler import ParamHolder
from numba.cuda import codegen, dispatcher
from numba.cuda.cudadrv import devices, driver

BLOCKS, THREADS = 2, 3
_LIBM = ctypes.CDLL("libm.so.6")
_C_TYPES = {
    "i8": ctypes.c_int8,
    "i32": ctypes.c_int32,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}


class Array:
    def __init__(self, host):
        self._host = np.asarray(host)

    def __getattr__(self, name):
        if name not in ("shape", "ndim", "dtype", "itemsize", "nbytes", "fill"):
            raise AttributeError(name)
        return getattr(self._host, name)

    @property
    def __cuda_array_interface__(self):
        interface = self._host.__array_interface__
        address = interface["data"][0] if self._host.size else 0
        return interface | {"data": (address, False), "stream": 1}

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data)

    def __array__(self, *args, **kwargs):
        raise TypeError("implicit conversion to a NumPy array is not allowed")

    def __len__(self):
        return len(self._host)

    def __getitem__(self, index):
        return Array(self._host[_on_device(index)])

    def __setitem__(self, index, values):
        self._host[_on_device(index)] = _on_device(values)

    def __ne__(self, other):
        return Array(self._host != _on_device(other))

    def copy(self):
        return Array(self._host.copy())

    def view(self):
        return Array(self._host.view())


def _on_device(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array is not on the device")
    return value._host if isinstance(value, Array) else value


def _lifted(function):
    def lifted(*args, **kwargs):
        options = {name: _on_device(value) for name, value in kwargs.items()}
        return Array(function(*map(_on_device, args), **options))

    return lifted


class Stream:
    stack = []  # noqa: RUF012

    def __init__(self, non_blocking=False, ptr=0x5EED):
        self.ptr = ptr

    def __enter__(self):
        self.stack.append(self)

    def __exit__(self, *error):
        self.stack.pop()

    def synchronize(self):
        pass


Stream.stack.append(Stream(ptr=0))
cupy = sys.modules["cupy"] = ModuleType("cupy")
cupy.ndarray = Array
cupy.array = cupy.asarray = lambda a, **options: Array(np.array(getattr(a, "_host", a), **options))
cupy.asnumpy = lambda array: array._host.copy()
for _name in "copyto", "empty", "flatnonzero", "full", "zeros", "zeros_like":
    setattr(cupy, _name, _lifted(getattr(np, _name)))
cupy.cuda = SimpleNamespace(
    Device=contextlib.nullcontext,
    Stream=Stream,
    get_current_stream=lambda: Stream.stack[-1],
    runtime=SimpleNamespace(getDevice=lambda: 0, memGetInfo=lambda: (2**33, 2**33)),
)

_registers = dict.fromkeys(["tid", "ctaid", "ntid", "nctaid"])
for _name, _value in zip(_registers, (0, 0, THREADS, BLOCKS), strict=True):
    _registers[_name] = ctypes.c_int32(_value)


def _for_the_cpu(code):
    """Special registers become variables, and libdevice becomes the C library."""
    code = re.sub(r"^(target |!nvvm|@\"llvm\.used\").*", "", code, flags=re.MULTILINE)
    for name, register in _registers.items():
        intrinsic = f'@"llvm.nvvm.read.ptx.sreg.{name}.x"()'
        place = f"inttoptr (i64 {ctypes.addressof(register)} to ptr)"
        body = f"{{ %value = load i32, ptr {place} ret i32 %value }}"
        code = code.replace(f"declare i32 {intrinsic}", f"define internal i32 @{name}() {body}")
        code = code.replace(intrinsic, f"@{name}()")
    for theirs, ours in ("isnand", "__isnan"), ("isinfd", "__isinf"), ("isfinited", "__finite"):
        code = code.replace(f'"__nv_{theirs}"', f'"{ours}"')
    return code.replace('@"__nv_', '@"')


class Kernel:
    def __init__(self, library):
        assert ".target sm_90" in library.get_asm_str()
        assert library.get_cubin()
        module, *others = (llvm.parse_assembly(_for_the_cpu(code)) for code in library.llvm_strs)
        for other in others:
            module.link_in(other)
        for function in module.functions:
            if function.is_declaration and not function.name.startswith("llvm."):
                llvm.add_symbol(
                    function.name, ctypes.cast(_LIBM[function.name], ctypes.c_void_p).value
                )
        machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        self._parameters = [str(a.type) for a in module.get_function(library._entry_name).arguments]
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._address = self._engine.get_function_address(library._entry_name)

    def run(self, arguments):
        packed = ParamHolder(arguments)  # what cuda.core hands to cuLaunchKernel
        assert len(arguments) == len(self._parameters)
        kinds = [_C_TYPES.get(parameter, ctypes.c_int64) for parameter in self._parameters]
        places = (ctypes.c_void_p * len(kinds)).from_address(packed.ptr)
        arguments = [kind.from_address(place) for kind, place in zip(kinds, places, strict=True)]
        thread = ctypes.CFUNCTYPE(None, *kinds)(self._address)
        for index in np.random.default_rng(len(arguments)).permutation(BLOCKS * THREADS):
            _registers["ctaid"].value, _registers["tid"].value = divmod(index, THREADS)
            thread(*arguments)


def _get_cufunc(library):
    if not hasattr(library, "loaded"):
        module = SimpleNamespace(initialized=True)
        library.loaded = SimpleNamespace(kernel=Kernel(library), module=module)
    return library.loaded


def _launch(stream, config, kernel, *arguments):
    assert int(stream.handle) == Stream.stack[-1].ptr
    kernel.run(arguments)


_context = SimpleNamespace(
    device=SimpleNamespace(id=0, compute_capability=(9, 0)),
    create_external_stream=lambda ptr: driver.Context.create_external_stream(None, ptr),
)
devices._runtime.get_or_create_context = lambda number: _context
devices._runtime.ensure_context = contextlib.nullcontext
codegen.CUDACodeLibrary.get_cufunc = _get_cufunc
dispatcher.launch = _launch
