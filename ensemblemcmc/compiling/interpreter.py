"""A few functions of Python's C API for compiled code, to which an object is its `id`.

Those that return an object return a new reference, or 0 with an exception pending. All but
`take_gil` and `raise_pending` need the GIL.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

_OBJECT = types.intp

take_gil = types.ExternalFunction("PyGILState_Ensure", types.intc())
release_gil = types.ExternalFunction("PyGILState_Release", types.void(types.intc))
release = types.ExternalFunction("Py_DecRef", types.void(_OBJECT))  # ignores 0
check_signals = types.ExternalFunction("PyErr_CheckSignals", types.intc())
is_instance = types.ExternalFunction("PyObject_IsInstance", types.intc(_OBJECT, _OBJECT))
float_value = types.ExternalFunction("PyFloat_AsDouble", types.float64(_OBJECT))
get_item = types.ExternalFunction("PySequence_GetItem", _OBJECT(_OBJECT, types.intp))
get_slice = types.ExternalFunction("PySequence_GetSlice", _OBJECT(_OBJECT, types.intp, types.intp))
call_with = types.ExternalFunction("PyObject_CallOneArg", _OBJECT(_OBJECT, _OBJECT))
#: (function, address of the arguments, their count, 0)
call_with_many = types.ExternalFunction(
    "PyObject_Vectorcall", _OBJECT(_OBJECT, types.uintp, types.intp, _OBJECT)
)


@intrinsic
def raise_pending(_: Any) -> Any:
    """Let the exception that a failed call left pending propagate."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.call_conv.return_exc(builder)
        builder.position_at_end(builder.append_basic_block("unreachable"))
        return context.get_dummy_value()

    return types.none(), emit
