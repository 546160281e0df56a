"""One package per paper, found by name. docs/architecture.md says what each must offer."""

import importlib
import pkgutil
from types import ModuleType

from oncokit.errors import UsageError


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]


def load(name: str) -> ModuleType:
    if name not in names():
        raise UsageError(f"There is no assay '{name}'. Choose from {', '.join(names())}.")
    return importlib.import_module(f"{__name__}.{name}")
