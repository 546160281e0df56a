"""What the JSON API takes and gives. These classes also make its OpenAPI page."""

from pydantic import BaseModel, ConfigDict, Field, StrictBool


class Details(BaseModel):
    """What is known of a patient beside the profile."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    clinical: dict[str, str | float | None] = Field(default={}, description="See `/api/models`.")
    cancer: str | None = Field(
        default=None, max_length=200, description="Whose regimens to rank. Default: as diagnosed."
    )
    contribute: StrictBool = Field(default=False, description="Keep this sample for retraining.")
    treatment: str | None = Field(
        default=None, description="The regimen received, for a contribution."
    )


class Patient(Details):
    counts: dict[str, float | None] = Field(min_length=1, description="Null is not measured.")


class Call(BaseModel):
    name: str
    probability: float


class Level(BaseModel):
    name: str
    likeliest: list[Call]


class Diagnosis(BaseModel):
    cancer: str | None = Field(description="Null for a sample unlike anything in training.")
    summary: str
    levels: list[Level] = Field(description="Down the tree, from coarse to fine.")


class Regimen(BaseModel):
    regimen: str
    probability: float = Field(description="Of remission; `low` and `high` are its 95% interval.")
    low: float
    high: float
    patients: int = Field(description="Training patients with this cancer and regimen.")
    below_first: bool = Field(description="Whether it can be told apart from the first.")


class Ranking(BaseModel):
    cancer: str | None
    summary: str
    caveat: str = ""
    regimens: list[Regimen] = []


class Answer(BaseModel):
    diagnosis: Diagnosis | None = Field(description="Null without a diagnosis model.")
    ranking: Ranking | None = Field(description="Null without a prognosis model.")
    warnings: list[str]
    notes: list[str]
    versions: dict[str, int] = Field(
        default={}, description="The store's number of each model used."
    )
    receipt: str | None = Field(
        default=None, description="Deletes the contribution, if one was made."
    )
    notice: str = "For research use only. oncokit is not a medical device."


class ClinicalField(BaseModel):
    name: str
    levels: list[str] = Field(description="Empty for a number, which ran from `low` to `high`.")
    low: float
    high: float


class About(BaseModel):
    versions: dict[str, int]
    simulated: bool
    levels: list[str]
    clinical: list[ClinicalField]
    cancers: list[str]
    regimens: list[str]
    upload_limit: int
    unpacked_limit: int


class Refusal(BaseModel):
    errors: dict[str, str] = Field(description="A message for each field at fault.")
