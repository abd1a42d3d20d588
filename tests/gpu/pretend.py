"""A pretend CUDA device: tensors say cuda:0 and keep their values on the CPU. See docs/gpu.md.

`install` cannot be undone and uses private parts of torch, so it needs a process of its own.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader

from mmdial_fairseq.compat.startup import wrap

aten = torch.ops.aten
CUDA, CPU, META = torch.device("cuda", 0), torch.device("cpu"), torch.device("meta")
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
COPYING = {aten.copy_, aten._to_copy, aten._has_compatible_shallow_copy_type}
WAITING = {aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten.bincount}
WAITING |= {aten._unique2, aten.unique_dim, aten.unique_consecutive, aten.repeat_interleave}


@dataclass
class Tally:
    operations: Counter = field(default_factory=Counter)  # by name; views are free
    waits: Counter = field(default_factory=Counter)  # host synchronisations, by line
    formats: Counter = field(default_factory=Counter)  # of products and RNNs, as "lstm float32"


TALLIES = [Tally()]


@contextmanager
def counting():
    """What happens inside is counted here only."""
    TALLIES.append(Tally())
    try:
        yield TALLIES[-1]
    finally:
        TALLIES.pop()


def _wait():
    frame = sys._getframe()
    while frame.f_back and "fairseq" not in frame.f_globals.get("__name__", ""):
        frame = frame.f_back
    TALLIES[-1].waits[f"{frame.f_globals.get('__name__')}:{frame.f_lineno}"] += 1


def _note(name, dtype):
    TALLIES[-1].formats[f"{name} {str(dtype).removeprefix('torch.')}"] += 1


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    going_back = False

    @staticmethod
    def __new__(cls, held):
        # Autograd wants a real stream for a gradient that says cuda, so those in flight say meta.
        in_flight = cls.going_back and not hasattr(torch._C._current_autograd_node(), "variable")
        device = META if in_flight else CUDA
        layout = held.shape, held.stride(), held.storage_offset()
        if held.is_inference() == torch.is_inference_mode_enabled():
            self = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=device)
        else:
            with torch.inference_mode(held.is_inference()):
                self = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=device)
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})

    def backward(self):
        with patch.object(OnDevice, "going_back", True):
            super().backward()

    def tolist(self):
        _wait()
        return self.held.tolist()

    @property
    def data(self):
        return super().data

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.held = other.held

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __format__(self, spec):
        return format(self.cpu(), spec)

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        return self.detach().clone()


class _Factories(TorchDispatchMode):
    """Sees the operators that have no tensor of ours among their arguments."""

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})


def _map(change, values):
    if isinstance(values, torch.Tensor):
        return change(values)
    if isinstance(values, list | tuple):
        return type(values)([_map(change, value) for value in values])
    return values


@cache
def _is_composite(operator):
    kernel = "CompositeImplicitAutograd"
    name = operator.name()
    return torch._C._dispatch_has_kernel(name) and operator.has_kernel_for_dispatch_key(kernel)


def _run(operator, args, kwargs):
    ours, hosts, family = {}, [], operator.overloadpacket

    def unwrap(tensor):
        if isinstance(tensor, OnDevice):
            ours[id(tensor.held)] = tensor
            return tensor.held
        if tensor.dim():
            hosts.append(tensor)
        return tensor

    plain, options = _map(unwrap, args), {key: _map(unwrap, x) for key, x in kwargs.items()}
    if family is aten.to:  # in inference mode it arrives whole
        return _convert(operator, args, kwargs)
    target = kwargs.get("device")
    in_flight = target == META and OnDevice.going_back
    # A device that is given as a bare number belongs to the accelerator that `install` registers.
    stays = bool(in_flight or target.type in ("cuda", "pretend") if target else ours)
    if not ours and not stays:
        return operator(*args, **kwargs)
    if operator.namespace in ("mkldnn", "onednn"):
        raise RuntimeError(f"{operator} runs only on a CPU")
    if _is_composite(operator):
        with _Factories():
            return operator.decompose(*args, **kwargs)

    waits = family in WAITING
    if family in INDEXING:  # CUDA takes indices from the host, and must count what a mask picks
        indices = [index for index in args[1] if index is not None]
        waits = any(i.dtype == torch.bool or not isinstance(i, OnDevice) for i in indices)
        hosts = [tensor for tensor in hosts if not any(tensor is index for index in indices)]
        hosts += [] if isinstance(args[0], OnDevice) else [args[0]]
    if family in (aten.copy_, aten._to_copy):
        source = args[family is aten.copy_]
        stays = isinstance(args[0], OnDevice) if family is aten.copy_ else stays
        background = kwargs.get("non_blocking") or any(args[2:])
        waits = stays != isinstance(source, OnDevice) and not (stays and background)
    if ours and hosts and family not in COPYING:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")
    if waits:
        _wait()
    if not operator.is_view:
        TALLIES[-1].operations[operator.name()] += 1
    if family in (aten.mm, aten.addmm, aten.bmm, aten.convolution):
        _note("product", args[0].dtype)

    result = _compute(operator, plain, options | {"device": CPU} if target else options)
    if not stays:
        return result
    if operator._schema.is_mutable:
        return _map(lambda x: ours[id(x)] if id(x) in ours else OnDevice(x), result)
    return _map(OnDevice, result)


def _compute(operator, args, kwargs):
    """Only CUDA's softmax goes from float16 to float32 by itself."""
    if operator in (aten._softmax.default, aten._log_softmax.default) and args[2]:
        return operator(args[0].float(), args[1], False)
    if operator in (aten._softmax_backward_data.default, aten._log_softmax_backward_data.default):
        return operator(*args[:3], args[0].dtype).to(args[3])
    return operator(*args, **kwargs)


def _convert(operator, args, kwargs):
    given = dict(zip((a.name for a in operator._schema.arguments), args, strict=False)) | kwargs
    x = given["self"]
    like = given.get("other", x)
    dtype, device = given.get("dtype") or like.dtype, given.get("device") or like.device
    layout = given.get("memory_format") or torch.preserve_format
    same = (dtype, device.type, layout) == (x.dtype, x.device.type, torch.preserve_format)
    if same and not given.get("copy"):
        return x
    options = {"dtype": dtype, "device": device, "memory_format": layout}
    return _run(aten._to_copy.default, (x,), options | {"non_blocking": given.get("non_blocking")})


def _rnn(name, original, x, state, weights, *rest):
    """Stands for cuDNN, whose RNNs compute in float16 under any autocast."""
    if not x.is_cuda:
        return original(x, state, weights, *rest)
    autocast = torch.is_autocast_enabled("cuda")
    assert autocast or x.dtype == weights[0].dtype, "the input and the weights differ in type"
    dtype = torch.half if autocast else x.dtype
    _note(name, dtype)
    return _fused(name, dtype, lambda *inputs: original(*inputs, *rest), x, state, weights)


def _attention(original, query, key, value, attn_mask=None, *rest, **options):
    """Stands for the fused kernel: it asks as much of its inputs, and lays its result out alike."""
    if not query.is_cuda:
        return original(query, key, value, attn_mask, *rest, **options)
    autocast = torch.is_autocast_enabled("cuda")
    dtype = torch.get_autocast_dtype("cuda") if autocast else query.dtype
    inputs = query, key, value, attn_mask
    assert autocast or all(x is None or x.dtype in (dtype, torch.bool) for x in inputs)
    assert query.stride(-1) == key.stride(-1) == value.stride(-1) == 1

    def attend(*inputs):
        return original(*inputs, *rest, **options).transpose(1, 2).contiguous()

    return _fused("attention", dtype, attend, *inputs).transpose(1, 2)


def _fused(name, dtype, compute, *inputs):
    """One operation, whose inputs and results are rounded to `dtype`."""

    def lower(x):
        if not x.is_cuda:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        return x.to(dtype).cpu().float() if x.is_floating_point() else x.cpu()

    TALLIES[-1].operations[name] += 1
    with counting():
        return _map(lambda x: x.to(CUDA, dtype), compute(*_map(lower, inputs)))


def _move_module(original, *args, **options):
    """`.cuda()` must keep each parameter the same object, as it does on a real device."""
    with patch("torch.__future__._swap_module_params_on_conversion", True):
        return original(*args, **options)


def _spawn(original, fn, args, nprocs, **options):
    return original(partial(_rank, fn, nprocs), args, nprocs, **options)


def _rank(main, count, *args):
    install(count)
    main(*args)


def install(count=1):
    """Call it after importing fairseq. Each of `count` devices says that it is the first."""
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    # With another accelerator registered, autograd asks CUDA's driver for nothing.
    torch.utils.backend_registration._setup_privateuseone_for_python_backend(rename="pretend")
    torch._C._set_cudnn_enabled(False)
    torch.autograd.set_multithreading_enabled(False)
    nothing = "_lazy_init empty_cache reset_peak_memory_stats set_device synchronize set_rng_state"
    answers = dict.fromkeys([*nothing.split(), "manual_seed", "manual_seed_all"]) | {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": count,
        "current_device": 0,
        "max_memory_allocated": 0,
        "get_rng_state": torch.zeros(1),
        "get_device_capability": (9, 0),
        "get_device_properties": SimpleNamespace(name="pretend", major=9, minor=0, total_memory=1),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.DoubleTensor = partial(torch.empty, dtype=torch.double, device=CUDA)
    torch.cuda.ByteTensor = partial(torch.empty, dtype=torch.uint8, device=CUDA)
    torch.Tensor.pin_memory = torch.Tensor.clone
    torch.nn.RNNBase.flatten_parameters = lambda self: None
    wrap(
        DataLoader, "__init__", lambda init, *args, **kw: init(*args, **kw | {"pin_memory": False})
    )
    for name in ("lstm", "gru"):
        wrap(torch._VF, name, partial(_rnn, name))
    wrap(F, "scaled_dot_product_attention", _attention)
    wrap(torch.nn.Module, "_apply", _move_module)
    wrap(torch.multiprocessing, "spawn", _spawn)
    _Factories().__enter__()
