"""The diagnosis and treatment page, its store, and retraining. Only `serve` needs the web extra."""

from oncokit.web.retraining import delete, export, restore, retrain, show
from oncokit.web.server import serve

__all__ = ["delete", "export", "restore", "retrain", "serve", "show"]
