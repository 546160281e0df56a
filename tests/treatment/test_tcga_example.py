import runpy
from pathlib import Path

import pandas as pd

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "examples/tcga_treatment_metadata.py"))
STATUS = "person_neoplasm_cancer_status"


def test_regimens_hold_only_what_came_before_day_300_and_any_event(tmp_path):
    def write(name, columns, rows, **same):
        frame = pd.DataFrame([row.split(",") for row in rows], columns=["who", *columns])
        frame.index = pd.Index("TCGA-00-000" + frame.pop("who"), name="bcr_patient_barcode")
        frame.assign(**same).to_csv(tmp_path / f"{name}.tsv.gz", sep="\t")

    write(
        "patients", ["days_to_last_followup", STATUS],
        [f"{who},100,tumor free" for who in "ABCDEF"],
        cancer_type="OV", gender="female", race="", pathologic_stage="",
        clinical_stage="stage iiic", age_at_initial_pathologic_diagnosis="60",
    )  # fmt: skip
    write(
        "follow_ups",
        ["days_to_last_followup", STATUS, "new_tumor_event_after_initial_treatment",
         "new_tumor_events.new_tumor_event.days_to_new_tumor_event_after_initial_treatment"],
        ["A,300,tumor free,no,", "B,900,with tumor,yes,120", "B,400,tumor free,,",
         "C,299,tumor free,no,", "D,500,with tumor,yes,", "E,500,with tumor,no,",
         "F,500,tumor free,no,"],
    )  # fmt: skip
    write(
        "drugs", ["drug_name", "days_to_drug_therapy_start", "regimen_indication"],
        ["A,early,299,", "A,late,300,", "A,undated,,", "B,before,119,", "B,after,120,",
         "C,short,10,", "D,unordered,10,", "E,first,10,adjuvant", "E,salvage,90,progression",
         "E,later,95,", "F,recurrent sample,10,"],
        **{"therapy_types.therapy_type": "chemotherapy"},
    )  # fmt: skip
    write(
        "radiations", ["radiation_type", "days_to_radiation_therapy_start"],
        ["A,external,40", "B,external,200"], anatomic_treatment_site="", regimen_indication="",
    )  # fmt: skip
    barcodes = [f"TCGA-00-000{who}-01A" for who in "ABCDE"] + [
        "TCGA-00-000F-02A",
        "TCGA-00-000A-11A",
    ]
    metadata, counts = SCRIPT["build"](tmp_path, pd.Series(barcodes))
    assert metadata[["sample", "stage", "treatment", "outcome"]].to_numpy().tolist() == [
        ["TCGA-00-000A-01A", "III", "chemotherapy, early; radiation", "remission"],
        ["TCGA-00-000B-01A", "III", "chemotherapy, before", "tumour"],
        ["TCGA-00-000E-01A", "III", "chemotherapy, first", "tumour"],
    ]
    assert list(counts.values()) == [13, 1, 1, 4, 1, 5, 4, 3]
