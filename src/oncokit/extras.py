"""Imports that wait until they are needed: extras, and a package's heavier modules."""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from oncokit.errors import UsageError


def on_first_use(package: str, homes: Mapping[str, str], name: str) -> Any:
    """For a package's `__getattr__`. `homes` gives the module of each name that it offers."""
    if name not in homes:
        raise AttributeError(f"module '{package}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say how to install it. `purpose` starts the sentence."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs {module}: run pip install '.[{extra}]' in oncokit's folder."
        ) from error
