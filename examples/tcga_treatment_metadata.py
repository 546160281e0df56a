"""Build the metadata for `oncokit mirna prognosis` from TCGA's clinical tables.

CLINICAL is a folder with patients.tsv.gz, drugs.tsv.gz, radiations.tsv.gz and follow_ups.tsv.gz,
under the column names of TCGA's clinical XML. If the TCGA-CDR workbook lies there too, it adds ages
and new tumour events that those tables lack. SAMPLES lists the miRNA samples' barcodes in its first
column.

The outcome is the tumour status at the last contact, which must be on day 300 or later. A drug
given after a recurrence gives that outcome away, so a regimen holds only what started before day
300 and before any new tumour event.
"""

import argparse
from pathlib import Path

import pandas as pd

DAY = 300
PATIENT = "bcr_patient_barcode"
PRIMARY = ("01", "03")  # sample types in a barcode; a recurrent tumour would tell the outcome too
RADIATION = {
    "internal": "radiation, brachytherapy",
    "implants": "radiation, brachytherapy",
    "systemic": "radiation, radioisotope",
    "radioisotopes": "radiation, radioisotope",
}


def days(table: pd.DataFrame, pattern: str) -> pd.DataFrame:
    return table.filter(regex=pattern).apply(pd.to_numeric, errors="coerce")


def outcomes(patients: pd.DataFrame, visits: pd.DataFrame) -> pd.Series:
    """The last known status, where it is late enough. If forms of one day differ, tumour wins."""
    forms = pd.concat([patients, visits])
    day = days(forms, "^days_to_(death|last_followup)$").max(axis=1)
    forms = pd.DataFrame({"day": day, "status": forms["person_neoplasm_cancer_status"]}).dropna()
    last = forms.sort_values(["day", "status"]).groupby(PATIENT).last()
    names = {"tumor free": "remission", "with tumor": "tumour"}
    return last.loc[last["day"] >= DAY, "status"].map(names).dropna()


def treatments(drugs: pd.DataFrame, radiations: pd.DataFrame) -> pd.DataFrame:
    """A row for each record: its text, its start, and whether it treated a new tumour event."""
    kind = drugs["therapy_types.therapy_type"].replace("other, specify", "other").fillna("other")
    name = (
        drugs["drug_name"].str.replace(";", ",").mask(lambda n: n.str.endswith(", nos", na=False))
    )
    records = pd.concat(
        [
            drugs.assign(text=(kind + ", " + name).fillna(kind)),
            radiations.assign(text=radiations["radiation_type"].map(RADIATION).fillna("radiation")),
        ]
    )
    reason = records["regimen_indication"].fillna("") + records["anatomic_treatment_site"].fillna(
        ""
    )
    return pd.DataFrame(
        {
            "text": records["text"],
            "start": days(records, "^days_to_.*_therapy_start$").min(axis=1),
            "salvage": reason.str.contains("recurrence|progression"),
        }
    )


def first_events(visits: pd.DataFrame, records: pd.DataFrame, cdr: pd.DataFrame) -> pd.Series:
    """The day of each patient's first new tumour event: NaN if it has none, no row if none came."""
    dated = days(visits, "days_to_new_tumor_event").min(axis=1)
    reported = (visits.filter(regex=r"(^|\.)new_tumor_event_after") == "yes").any(axis=1)
    events = [
        dated[reported | dated.notna()],
        records.loc[records["salvage"], "start"],
        days(cdr, "^new_tumor_event_dx_days_to$").min(axis=1).dropna(),
    ]
    return pd.concat([each for each in events if len(each)]).groupby(level=0).min()


def build(clinical: Path, barcodes: pd.Series) -> tuple[pd.DataFrame, dict[str, int]]:
    """The metadata, and a count for each step."""
    patients, drugs, radiations, visits = (
        pd.read_csv(clinical / f"{name}.tsv.gz", sep="\t", dtype=str, index_col=PATIENT)
        for name in ("patients", "drugs", "radiations", "follow_ups")
    )
    books = sorted(clinical.glob("TCGA-CDR*.xlsx"))
    cdr = pd.read_excel(books[0], index_col=PATIENT, engine="calamine") if books else patients
    records = treatments(drugs, radiations)
    events = first_events(visits, records, cdr)
    event = events.reindex(records.index).to_numpy()
    undated = records["start"].isna()
    unordered = ~undated & records.index.isin(events.index[events.isna()])
    after_event = records["start"] >= event
    late = (records["start"] >= DAY) & ~after_event & ~unordered
    early = records[~(undated | unordered | after_event | late)]
    regimens = early.groupby(PATIENT)["text"].agg(lambda texts: "; ".join(sorted(set(texts))))

    primary = barcodes[barcodes.str[13:15].isin(PRIMARY)].sort_values()
    sample = primary.groupby(primary.str[:12]).first()
    outcome = outcomes(patients, visits)
    followed = regimens.index.intersection(outcome.index)
    kept = patients.loc[followed.intersection(sample.index).intersection(patients.index)]
    age = "^age_at_initial_pathologic_diagnosis$"
    ages = days(kept, age).max(axis=1).fillna(days(cdr, age).max(axis=1))
    stage = kept["pathologic_stage"].fillna(kept["clinical_stage"])
    columns = {
        "sample": sample,
        "patient": kept.index.to_series(),
        "cancer": kept["cancer_type"],
        "age": ages.astype("Int64"),
        "sex": kept["gender"],
        "race": kept["race"],
        "stage": stage.str.extract(r"^stage (iv|i{1,3})", expand=False).str.upper(),
        "treatment": regimens,
        "outcome": outcome,
    }
    counts = {
        "drug and radiation records": len(records),
        "  left out: no start date": undated.sum(),
        "  left out: the patient had a new tumour event with no date": unordered.sum(),
        "  left out: started on or after a new tumour event": after_event.sum(),
        f"  left out: started on day {DAY} or later": late.sum(),
        "patients with a regimen": len(regimens),
        f"  and a tumour status on day {DAY} or later": len(followed),
        "  and a miRNA profile of the primary tumour": len(kept),
    }
    return pd.DataFrame(columns, index=kept.index).sort_values("sample"), counts


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clinical", metavar="CLINICAL", type=Path)
    parser.add_argument("samples", metavar="SAMPLES", type=Path)
    parser.add_argument("--out", type=Path, default=Path("tcga-treatment.tsv"))
    options = parser.parse_args()
    try:
        barcodes = pd.read_csv(options.samples, sep="\t", usecols=[0], dtype=str).iloc[:, 0]
        metadata, counts = build(options.clinical, barcodes)
        metadata.to_csv(options.out, sep="\t", index=False, mode="x")
    except OSError as error:
        parser.exit(1, f"Error: {error}\n")
    except KeyError as error:
        parser.exit(1, f"Error: a table in {options.clinical} has no column {error}.\n")
    for step, count in counts.items():
        print(f"{count:7,}  {step}")
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
