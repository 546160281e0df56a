"""`oncokit serve`: from model files to a listening server."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from oncokit.compute.threads import one_blas_thread
from oncokit.errors import UsageError
from oncokit.extras import require
from oncokit.io.model import Model
from oncokit.report.result import Result, model_of
from oncokit.web.store import DEFAULT, Store

Source = Model | Result | str | Path


def serve(
    models: Source | Sequence[Source] = (),
    *,
    demo: bool = False,
    host: str = "127.0.0.1",
    port: int = 8000,
    allow_host: Sequence[str] = (),
    token: str | None = None,
    store: str | Path | None = None,
) -> None:
    """Serve the page and its JSON API until interrupted.

    The options are those of `oncokit serve`. `token` defaults to ONCOKIT_TOKEN.
    """
    uvicorn, *_ = (
        require(name, "web", "oncokit serve")
        for name in ("uvicorn", "fastapi", "fastapi_offline", "python_multipart")
    )
    from oncokit.web.app import create_app
    from oncokit.web.consultant import Consultant
    from oncokit.web.example import demo_models
    from oncokit.web.guards import Access

    sources = [models] if isinstance(models, Source) else list(models)
    if demo == bool(sources):
        raise UsageError("Give the models to serve, or --demo, and not both.")
    access = Access(host, allow_host, token or os.environ.get("ONCOKIT_TOKEN") or None)
    with _listen(host, port) as listener:
        loaded = demo_models() if demo else [model_of(source) for source in sources]
        Consultant(*loaded)  # refuses the wrong models before a store is made
        store = store or ("oncokit-demo-store.db" if demo else DEFAULT)
        app = create_app(loaded, Store(store, create=True), access, simulated=demo)
        name = f"[{host}]" if ":" in host else host
        print(f"Opted-in samples and model versions go to {store}")
        print(f"Serving at http://{name}:{listener.getsockname()[1]}/ (Ctrl+C stops)", flush=True)
        # No access log: it would hold addresses, times and receipts.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, lifespan="off", ws="none"
        )
        with one_blas_thread(), suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {host}, port {port}: {error}. Try --port 0.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
