"""The sections that every cross-validated classifier's report opens with."""

from oncokit.report.frame import Section
from oncokit.report.sections import performance_section, permutation_section
from oncokit.report.strata import strata_section
from oncokit.stats.estimate import metric_label
from oncokit.validate.study import Evaluation, Study


def validation_sections(study: Study, evaluation: Evaluation) -> list[Section]:
    predictions, seed = evaluation.predictions, study.protocol.seed
    sections = [performance_section(predictions, evaluation.metrics, seed)]
    if test := evaluation.permutations:
        label = metric_label(test.metric)
        sections.append(permutation_section(test.null, test.observed, test.p, label))
    return [*sections, strata_section(predictions, study.strata, seed=seed)]
