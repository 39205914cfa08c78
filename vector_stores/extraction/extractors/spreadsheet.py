"""XLSX, XLSB, XLS and ODS: each sheet is a table under its name."""

import datetime

from python_calamine import CalamineError, CalamineWorkbook, PasswordError

from vector_stores.extraction.builder import Builder
from vector_stores.extraction.document import needs_password, over_limit
from vector_stores.extraction.source import Source


def read(source: Source, out: Builder) -> None:
    try:
        # From a file object, since with a path calamine would trust the extension.
        with source.path.open("rb") as file:
            _write(CalamineWorkbook.from_filelike(file), out)
    except PasswordError:
        raise needs_password() from None
    except CalamineError as error:
        if "Cell limit" not in str(error):
            raise
        remedy = "Delete stray cells far from the data, or split the sheet."
        raise over_limit("100,000,000 cells in a sheet's used range", remedy) from None


def _write(workbook: CalamineWorkbook, out: Builder) -> None:
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.start is None:
            continue
        out.heading(1, name)
        out.table(map(_text, row) for row in sheet.iter_rows() if row.count("") < len(row))


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e20:
            return str(int(value))  # a long account number is searched for by its digits
        return f"{value:.15g}"  # a spreadsheet's own precision: 0.1 + 0.2 shows as 0.3
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
