"""The routes: the page, and the JSON API that it calls."""

import json
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Form, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from oncokit import __version__
from oncokit.io.formats import Upload
from oncokit.io.model import Model
from oncokit.io.table import Table
from oncokit.web import guards, schemas
from oncokit.web.consultant import Consultant, FieldError
from oncokit.web.example import example_file
from oncokit.web.store import Sample, Store, StoreError, task_of

_REFUSALS: dict[int | str, dict[str, Any]] = {"4XX": {"model": schemas.Refusal}}


class Models:
    """Follows the store, so that a retraining, restore or deletion counts from the next request."""

    def __init__(self, models: Sequence[Model], store: Store) -> None:
        self.store = store
        self.origins = {task_of(model): store.adopt(model) for model in models}
        self._lock = threading.Lock()
        self._served: dict[str, tuple[int, str]] = {}

    def current(self) -> tuple[Consultant, dict[str, int]]:
        with self._lock:
            while (served := self._wanted()) != self._served:
                loaded = [self.store.model(number) for number, _ in served.values()]
                if all(loaded):  # else a deletion came in between
                    self._consultant, self._served = Consultant(*filter(None, loaded)), served
            return self._consultant, {task: number for task, (number, _) in served.items()}

    def _wanted(self) -> dict[str, tuple[int, str]]:
        serving = self.store.serving()
        return {task: serving[origin] for task, origin in self.origins.items()}


def create_app(
    models: Sequence[Model], store: Store, access: guards.Access, *, simulated: bool = False
) -> FastAPI:
    served = Models(models, store)
    first = served.current()[0]
    example = example_file(first)
    cancer = min(first.prognoser.regimens) if first.prognoser else None
    first.consult(first.read(Upload("example", example)), schemas.Details(cancer=cancer))  # warm-up
    templates = Environment(
        loader=PackageLoader("oncokit.web"), autoescape=True, undefined=StrictUndefined
    )
    app = FastAPIOffline(
        title="oncokit",
        version=__version__,
        description="Diagnosis and regimens from miRNA. For research use; not a medical device.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        # Any OpenTelemetry exporter in the process would otherwise be told of each request.
        telemetry=dict.fromkeys(["tracing", "metrics", "logs", "auto_configure"], False),
    )
    app.add_middleware(guards.Guard, access=access)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (FieldError, RequestValidationError, ValidationError, StoreError, HTTPException):
        app.add_exception_handler(kind, _refuse)

    def answer(source: Table | Upload, details: schemas.Details) -> schemas.Answer:
        consultant, versions = served.current()
        table = source if isinstance(source, Table) else consultant.read(source)
        found = consultant.consult(table, details)
        found.versions = versions
        if details.contribute:
            found.receipt = store.contribute(consultant.contribution(table, details, found))
        return found

    @app.get("/", include_in_schema=False)
    def page() -> HTMLResponse:
        about = describe()
        parts = ["diagnosis"] * bool(about.levels) + ["regimens"] * bool(about.cancers)
        title = f"{' and '.join(parts).capitalize()} from miRNA"
        return HTMLResponse(templates.get_template("page.html").render(about=about, title=title))

    @app.get("/example.csv", include_in_schema=False)
    def download_example() -> Response:
        return Response(example, media_type="text/csv")

    @app.get("/api/models")
    def describe() -> schemas.About:
        """The models in use, and the clinical fields, cancers and regimens that they know."""
        consultant, versions = served.current()
        diagnoser, prognoser = consultant.diagnoser, consultant.prognoser
        regimens = prognoser.regimens if prognoser else {}
        fields = prognoser.fields if prognoser else ()
        return schemas.About(
            versions=versions,
            simulated=simulated,
            levels=list(diagnoser.levels) if diagnoser else [],
            clinical=[schemas.ClinicalField(**vars(field)) for field in fields],
            cancers=list(regimens),
            regimens=sorted({name for seen in regimens.values() for name in seen}),
            upload_limit=guards.MOST_UPLOAD,
            unpacked_limit=guards.MOST_UNPACKED,
        )

    @app.post("/api/predict", responses=_REFUSALS)
    def predict(patient: schemas.Patient) -> schemas.Answer:
        """Diagnose one sample and rank its regimens, from counts in JSON."""
        try:
            return answer(Sample(patient.counts, {}).table(), patient)
        except FieldError as error:
            errors = {"counts" if name == "file" else name: m for name, m in error.errors.items()}
            raise FieldError(errors) from error

    @app.post("/api/upload", responses=_REFUSALS)
    def upload(
        file: UploadFile,
        clinical: Annotated[str, Form(description='JSON, such as {"age": 61}.')] = "{}",
        cancer: Annotated[str, Form()] = "",
        contribute: Annotated[bool, Form()] = False,
        treatment: Annotated[str, Form()] = "",
    ) -> schemas.Answer:
        """The same, from a delimited or GDC file of one sample, plain or gzip."""
        if len(data := file.file.read()) > guards.MOST_UPLOAD:
            raise HTTPException(413, guards.TOO_LARGE)
        try:
            fields = json.loads(clinical)
        except (ValueError, RecursionError) as error:
            raise FieldError({"clinical": 'Give a JSON object, such as {"age": 61}.'}) from error
        details = schemas.Details(
            clinical=fields, cancer=cancer, contribute=contribute, treatment=treatment
        )
        return answer(
            Upload(file.filename or "upload", data, guards.MOST_UNPACKED, text_only=True), details
        )

    @app.delete("/api/contributions/{receipt}", responses=_REFUSALS)
    def delete_contribution(receipt: str) -> dict[str, bool]:
        """Erase a contribution, from the store and from every model that was trained on it."""
        if not store.delete(receipt):
            raise HTTPException(404, "No contribution has this receipt. It may be deleted already.")
        return {"deleted": True}

    return app


def _refuse(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, FieldError):
        return JSONResponse({"errors": error.errors}, 422)
    if isinstance(error, RequestValidationError | ValidationError):
        errors = {}
        for fault in error.errors()[:10]:
            names = [part for part in fault["loc"] if part != "body" and isinstance(part, str)]
            errors[".".join(names[:2]) or "request"] = f"{fault['msg']}."
        return JSONResponse({"errors": errors}, 422)
    if isinstance(error, HTTPException):
        field = "receipt" if "receipt" in request.path_params else "request"
        field = "file" if error.status_code == 413 else field
        return guards.refusal(error.status_code, field, error.detail)
    return guards.refusal(503, "request", f"{error} Nothing was changed.")
