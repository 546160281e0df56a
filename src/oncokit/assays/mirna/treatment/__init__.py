"""Prognosis and treatment ranking, after "MicroRNA based Pan-Cancer Diagnosis and Treatment
Recommendation"."""

from oncokit.assays.mirna.treatment.recommendation import predict, recommend
from oncokit.assays.mirna.treatment.simulate import demo
from oncokit.assays.mirna.treatment.training import prognosis

__all__ = ["demo", "predict", "prognosis", "recommend"]
