"""Load forecasts and rebalancing advice. Data and a time go in, values come out; there is no I/O."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loadsel.advisor import Advisor
    from loadsel.errors import InputError
    from loadsel.replay.backtest import backtest

__all__ = ["Advisor", "InputError", "backtest"]
_MODULES = {"Advisor": "advisor", "InputError": "errors", "backtest": "replay.backtest"}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command line's help need not wait for numpy."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
