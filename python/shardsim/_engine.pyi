"""The extension module, built from python/binding."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

__version__: str

class Error(Exception):
    """The base of shardsim's own errors."""

class Refusal(Error):
    """A call cannot run as written. A kernel or a rule raises it to say so."""

class InvalidInput(Error, ValueError):
    """Text or a definition that makes no sense."""

class Tensor:
    """An immutable tensor, or its shape and dtype alone."""

    def __init__(
        self, shape: Sequence[int], dtype: object = "float32", strides: Sequence[int] | None = None
    ) -> None: ...
    @staticmethod
    def from_dlpack(source: Any) -> Tensor: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    def to(self, dtype: object) -> Tensor: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class Symbol:
    """A dtype or another `torch.` constant among a call's arguments."""

    name: str
    def __init__(self, name: str) -> None: ...

class LocalStep:
    """One rank's part of a call. `arguments` have global shapes and no values."""

    arguments: list[Any]
    inputs: list[list[str]]
    outputs: list[list[str]]
    rank: int
    pieces: list[Tensor]

# A callback gets one value for each argument of the schema; a kernel also gets a key to seed random values with.
_Kernel: TypeAlias = Callable[[list[Any], int], Sequence[Tensor | None]]
_Rules: TypeAlias = Callable[[list[Any]], list[str]]
# From where the inputs lie, to where they must and where the outputs then do.
_Lying: TypeAlias = Sequence[Sequence[str]]
_Strategy: TypeAlias = Callable[[list[Any], list[list[str]]], tuple[_Lying, _Lying]]

class Registry:
    def define(
        self,
        schema: str,
        *,
        shapes: _Kernel,
        kernel: _Kernel,
        rules: _Rules | None = None,
        strategy: _Strategy | None = None,
        local_step: Callable[[LocalStep], Sequence[Tensor | None]] | None = None,
        samples: Callable[[int], dict[str, Any]] | None = None,
        random: bool = False,
        data_dependent_shape: bool = False,
        numbers_as_tensors: bool = False,
    ) -> None: ...
    def replace_strategy(
        self, name: str, rules: list[str] | _Rules | None = None, strategy: _Strategy | None = None
    ) -> None: ...

def describe_schema(text: str) -> tuple[str, list[tuple[str, bool, bool]]]: ...
def built_in_schema(name: str) -> str: ...
def built_in_traits(name: str) -> dict[str, bool] | None: ...

# A path; or a file name, and the text that stands for the file.
Source: TypeAlias = tuple[bytes, str | None]

# The keywords of `Report`, and the keys of a command's outcomes, stand in binding/commands.cpp.
def run_command(
    registry: Registry,
    arguments: list[bytes],
    sources: list[Source],
    spread: bool,
    unchecked: dict[bytes, list[tuple[str, str]]],
) -> list[dict[str, Any]]: ...

class Report:
    def __init__(self, **options: Any) -> None: ...
    def add(self, **outcome: Any) -> bool: ...
    def finish(self) -> int: ...

def launched_by_mpi() -> bool: ...
def is_one_of_launched_copies() -> bool: ...

# Any value, those in a range, or exactly these.
Domain: TypeAlias = tuple[float, float] | Tensor | None
# Placements, the whole tensor, and each rank's piece.
Held: TypeAlias = tuple[list[str], Tensor, list[Tensor]]

def check_rule(
    registry: Registry,
    name: str,
    tensors: list[Tensor],
    domains: list[Domain],
    rule: str,
    mesh: Sequence[int],
    trials: int,
    seed: int,
    shrink: bool,
) -> tuple[str, str, list[Held]]: ...
def split(whole: Tensor, mesh: Sequence[int], placements: Sequence[str], seed: int) -> list[Tensor]: ...
def local_shapes(shape: Sequence[int], mesh: Sequence[int], placements: Sequence[str]) -> list[list[int]]: ...
def fit_placements(text: str, tensor: Tensor, mesh: Sequence[int]) -> list[str]: ...
def sample_calls(name: str, count: int, seed: int) -> list[list[Any]]: ...
def write_file(path: str, text: str) -> None: ...
def check_writable(path: str) -> None: ...

_Place = tuple[str, int, int, str, str]

class Completion:
    ticket: int
    source: int
    def copy_out(self, address: int, offset: int, count: int) -> None: ...

class Link:
    socket: int
    launch: int
    rank: int
    is_dismissed: bool
    def add_group(self, ranks: list[int], name: str) -> int: ...
    def post(self, *call: object) -> int: ...
    def wait(self, ticket: int, place: _Place) -> None: ...
    def poll(self) -> None: ...
    def take_completions(self) -> list[Completion]: ...
    def tell(self, message: bytes) -> None: ...
    def ask(self, message: bytes) -> bytes: ...
    def store(self, op: str, key: str, value: bytes, expected: bytes, place: _Place) -> bytes: ...
    def end(self, how: str, message: str, traceback: str, place: _Place) -> NoReturn: ...

def host_ranks(launches: object, sizes: list[int], timeout: float, scratch: str, alone: bool) -> Any: ...
def stack_signal() -> int: ...
def job_process() -> int: ...
def broadcast_number(number: int) -> int: ...
def format_bytes(count: int) -> str: ...
def labelled_lines(rows: list[tuple[str, str]]) -> str: ...
