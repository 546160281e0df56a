"""Libraries that come with an extra."""

import importlib
from types import ModuleType

from oncokit.errors import UsageError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say how to install it. `purpose` starts the sentence."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs {module}: run pip install '.[{extra}]' in oncokit's folder."
        ) from error
