"""Area codes are text: they are found, and they come back unchanged."""

import io
import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

from dpplan import InputError, Plan, cli
from dpplan.stewardship.variance.example import simulated_counts
from dpplan.stewardship.variance.plan import VariancePlan

COUNTS = simulated_counts(12)[["published", "demonstration", "reference"]].astype(float)
TRACTS = ["0101.10", "0101.01", "0102.00", *(f"{number}.20" for number in range(9501, 9510))]
PADDED = [f"{number:05}" for number in range(9995, 10_007)]
NUMBERS = ["101.1", "101.10", "1E5", "12E3", "100000", "+7", "7", "15%", "1,234", "1234", "NA", "."]
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "txt": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "csv.gz": lambda table, path: table.to_csv(path, index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "dta": lambda table, path: table.to_stata(path, write_index=False),
    "sav": lambda table, path: pyreadstat.write_sav(table, path),
    "xpt": lambda table, path: pyreadstat.write_xport(table, path),
    "rds": lambda table, path: rdata.write_rds(path, table.astype({"area": object})),
}


def plan_for(table, folder, ending="csv", more=""):
    WRITERS[ending](table, folder / f"areas.{ending}")
    (folder / "plan.toml").write_text(f'kind = "variance"\nfile = "areas.{ending}"\n{more}')
    return folder / "plan.toml"


def result_of(table, folder, **options):
    return Plan.load(plan_for(table, folder, **options)).run()


@pytest.mark.parametrize("ending", WRITERS)
@pytest.mark.parametrize("codes", [TRACTS, PADDED, NUMBERS])
def test_codes_come_back_from_every_format(tmp_path, ending, codes):
    result = result_of(COUNTS.assign(area=codes), tmp_path, ending=ending)
    assert result.summary["area"].tolist() == codes and not result.file_notes


def test_codes_are_text_in_the_commands_table_and_in_json(tmp_path, capsys):
    plan = plan_for(COUNTS.assign(tract_id=TRACTS), tmp_path)
    assert cli.main(["run", str(plan), "--csv"]) == 0
    output, notes = capsys.readouterr()
    assert pd.read_csv(io.StringIO(output), dtype=str)["area"].tolist() == TRACTS
    assert 'those in "tract_id"' in notes
    rows = json.loads(Plan.load(plan).run().summary.to_json(orient="records"))
    assert [row["area"] for row in rows] == TRACTS


@pytest.mark.parametrize("name", ["tract_id", "TRACTCE20", "GEO_ID", "Census Tract", "muni_code"])
def test_codes_are_found_in_a_last_column(tmp_path, name):
    table = COUNTS.assign(county="003", id=np.arange(12) // 2, **{name: TRACTS})
    assert result_of(table, tmp_path).summary["area"].tolist() == TRACTS


def test_codes_of_any_name_are_found_in_the_first_column_or_where_the_plan_says(tmp_path):
    table = COUNTS.assign(Gebiet=TRACTS)
    assert result_of(table.iloc[:, ::-1], tmp_path).summary["area"].tolist() == TRACTS
    named = result_of(table, tmp_path, more='columns.area = "gebiet"')
    assert named.summary["area"].tolist() == TRACTS


def test_codes_that_repeat_or_are_missing_are_refused(tmp_path):
    with pytest.raises(InputError, match=r'"0101\.10" is repeated, in rows 1 and 4.*in "tract"'):
        result_of(COUNTS.assign(tract=TRACTS[:3] * 4).iloc[:, ::-1], tmp_path)
    with pytest.raises(InputError, match=r'"tract_id" is empty in 1 row.*row 12'):
        result_of(COUNTS.assign(tract_id=[*TRACTS[1:], None]), tmp_path)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (COUNTS, "none was found"),
        (COUNTS.assign(income=np.arange(12) / 7).iloc[:, ::-1], "none was found"),
        (COUNTS.assign(county=["001", "003"] * 6), '"county" is the same for several areas'),
    ],
)
def test_row_numbers_never_stand_in_silently(tmp_path, table, cause):
    result = result_of(table, tmp_path)
    assert result.summary["area"].tolist() == [str(row) for row in range(1, 13)]
    assert f"Row numbers stand in for area codes, since {cause}" in result.describe()


@pytest.mark.parametrize(
    ("codes", "kind", "first"),
    [(TRACTS, float, "101.1"), (TRACTS, np.float32, "101.1"), (PADDED, int, "9995")],
)
def test_codes_that_were_stored_as_numbers_are_pointed_out(codes, kind, first):
    table = COUNTS.assign(area=pd.Series(codes).astype(kind))
    result = VariancePlan(mean="published ~ 1").run(data=table)
    assert result.summary["area"][0] == first
    assert f"such as {first}, may have lost a zero" in result.describe()
