"""A channel's slower half. Requests themselves pass through the extension alone."""

from __future__ import annotations

from contextlib import contextmanager
from math import prod
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping, Sequence, Tuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._dispatcher import Dispatcher
from ._errors import InvalidArgumentError, ModelError
from ._frames import is_frame
from ._tensors import DYNAMIC, Inputs, Outputs, RawTensor, TensorInfo, by_name, convert
from ._translator import Translator

if TYPE_CHECKING:
    from typing_extensions import Self

Shape = Tuple[int, ...]
Shapes = Mapping[str, Sequence[int]]

# Room for both a wide and a tall input can be far more than either needs.
MAX_SPARE_FACTOR = 8
MIN_GUESSED_BYTES = 1 << 16


def _grown_shape(largest: Shape, needed: Shape) -> Shape:
    """Doubling keeps the moves of a steadily growing input few."""
    roomy = tuple(old if new <= old else max(new, 2 * old) for old, new in zip(largest, needed))
    if prod(roomy) > MAX_SPARE_FACTOR * max(prod(largest), prod(needed)):
        return tuple(max(size, 1) for size in needed)
    return roomy


def _grown_outputs(outputs: list[RawTensor], needed: list[int]) -> list[RawTensor]:
    """A run can fail before it knows which output is too large; then they all grow."""
    if not any(shape is None or DYNAMIC in shape for _, _, shape, _ in outputs):
        raise ModelError("an output is larger than the shape that the model declares for it")
    pairs = list(zip(outputs, needed))
    is_known = any(size > room for (*_, room), size in pairs)
    return [
        (name, number, shape, max(room, 2 * size if is_known else 4 * room + MIN_GUESSED_BYTES))
        for (name, number, shape, room), size in pairs
    ]


def _stack_rows(tensor: TensorInfo, value: object) -> NDArray[Any]:
    """Past values of an input, as an array with one more axis than the input: time, in front."""
    array = convert(value, tensor.name, tensor.dtype)
    shape = tensor.shape or ()
    if array.ndim == len(shape) + 1:
        return array
    row = [size or 1 for size in shape]
    if array.ndim == len(row):  # joined along an axis of length 1, as in the model's own window
        joined = [axis for axis, size in enumerate(row) if array.shape[axis] != size]
        if not joined:
            return array[np.newaxis]
        if len(joined) == 1 and row[joined[0]] == 1:
            array = np.ascontiguousarray(np.moveaxis(array, joined[0], 0))
            return array.reshape(len(array), *row)
    if array.ndim and [*array.shape[1:]] == [size for size in row if size != 1]:
        return array.reshape(len(array), *row)
    raise InvalidArgumentError(
        f'input "{tensor.name}" is {[*shape]} in the model, so {[*array.shape]} is not rows of it'
    )


class Channel(_core.Channel):
    """A ring to one model, from Client.open(). One thread at a time can use it."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]

    def __init__(
        self,
        open_ring: Callable[[list[RawTensor], list[RawTensor]], _core.Ring],
        shapes: Shapes,
        describe: Callable[[], Mapping[str, Any]],
    ) -> None:
        ring = open_ring([], [])
        super().__init__(ring)
        self._open_ring = open_ring
        self._shapes = dict(shapes)
        self._keys = ring.key_count()
        self._dispatcher = Dispatcher(ring.has_state())
        inputs, outputs = ring.tensors()
        self.inputs = tuple(map(TensorInfo._from_raw, inputs))
        self._translator = Translator(describe, self.inputs, ring.has_state())
        self.outputs = self._translator.describe_outputs([*map(TensorInfo._from_raw, outputs)])
        if any(tensor.dtype.kind == "O" for tensor in self.outputs):
            self._finish = self._translator.finish
        if shapes:
            self.acquire().release()

    def _encode(self, inputs: object) -> tuple[object, object]:
        """The extension asks for arrays in place of any frames, and what finishes their answer."""
        if is_frame(inputs) or any(map(is_frame, by_name(inputs).values())):
            return self._translator.encode(inputs)
        return inputs, self._finish

    def _reopen(self, old: _core.Ring, shapes: list[Shape], needed: list[int] | None) -> _core.Ring:
        """The extension asks for a ring with room for these inputs and these bytes of outputs."""
        inputs, outputs = old.tensors()
        grown: list[RawTensor] = [
            (name, number, _grown_shape(largest, shape), 0)
            for (name, number, _, _), largest, shape in zip(inputs, old.largest_shapes(), shapes)
        ]
        return self._open_ring(grown, _grown_outputs(outputs, needed) if needed else outputs)

    def acquire(self, shapes: Shapes | None = None) -> _core.Request:
        """Lends a slot, whose inputs the caller writes in place.

        A dynamic input has the shape given here, else that given at open, else dimensions of 1.
        """
        return self._acquire({**self._shapes, **shapes} if shapes else self._shapes)

    async def run_async(
        self, inputs: Inputs, *, key: int = 0, deadline: float | None = None
    ) -> Outputs:
        """run() for asyncio. Tasks can share a channel; their requests run in order."""
        return await self._dispatcher.run(self, inputs, key, deadline)

    def reset_state(self, key: int | None = None) -> None:
        """Zeroes the state and the window of one key, or of all."""
        self._reset_state(key)

    def read_state(self, key: int | None = None) -> bytes:
        """The record of one key, or those of all, after the requests submitted so far."""
        return self._transfer_state(key)

    def write_state(self, records: bytes | bytearray | memoryview, key: int | None = None) -> None:
        """Continues from what read_state() gave."""
        self._transfer_state(key, records)

    def warm_state(self, inputs: Inputs, key: int | None = None) -> None:
        """Advances a state or a window as requests with these past rows would, oldest first.

        For an input of shape (1, 1, 8), 50 rows are (50, 8), (1, 50, 8) or (50, 1, 1, 8). A channel
        with several keys needs the `key`. If a row fails, the key stays as it was.
        """
        if key is None and self._keys > 1:
            raise InvalidArgumentError(f"the channel has {self._keys} keys; name one")
        given = by_name(self._encode(inputs)[0])
        names = [tensor.name for tensor in self.inputs]
        if not given or given.keys() != {*names}:
            raise InvalidArgumentError(f"the model's inputs are {names}, not {[*given]}")
        rows = {tensor.name: _stack_rows(tensor, given[tensor.name]) for tensor in self.inputs}
        counts = {name: len(array) for name, array in rows.items()}
        if len({*counts.values()}) > 1:
            raise InvalidArgumentError(f"the inputs differ in their number of rows: {counts}")
        shapes = {name: array.shape[1:] for name, array in rows.items()}
        self._warm_state(key or 0, shapes, [*rows.values()], counts[names[0]])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def tick(*channels: Channel) -> Iterator[None]:
    """Within it, these channels never mix the old and new generations of an update_together().

    It makes no control call. Collect the answers before leaving it.
    """
    try:
        epoch = None
        for channel in channels:
            epoch = channel._hold_epoch(epoch) or None  # an embedded channel has none
        yield
    finally:
        for channel in channels:
            channel._hold_epoch(0)
