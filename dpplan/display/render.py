"""A document as PDF or HTML. Text reaches the templates as data, and never the disk."""

import base64
import json
import re
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import matplotlib
import typst

from dpplan.display.document import Block, Document, Picture, Table
from dpplan.display.formatting import MISSING

Format = Literal["pdf", "html"]

_NUMERIC = re.compile(rf"[<>≤≥±+\-−]?\s?[\d.][\d.,e+\-−%×±<() ]*✗?|{MISSING}|")


def _table(table: Table) -> dict[str, Any]:
    rows = table.cells.astype(object).fillna(MISSING).map(str).to_numpy().tolist()
    header = [str(name) for name in table.cells.columns]
    numeric = [all(_NUMERIC.fullmatch(row[i]) for row in rows) for i in range(len(header))]
    return {"header": header, "rows": rows, "numeric": numeric, "caption": table.caption}


def _content(block: Block) -> dict[str, Any]:
    if isinstance(block, Table):
        fields = _table(block)
    elif isinstance(block, Picture):
        fields = {"svg": block.svg, "title": block.figure.title, "caption": block.caption}
    else:
        fields = asdict(block)
    return {"kind": type(block).__name__.lower(), **fields}


def _template(name: str) -> str:
    return files("dpplan.display").joinpath(name).read_text(encoding="utf-8")


@cache
def _fonts() -> typst.Fonts:
    # DejaVu, which comes with matplotlib, has the signs that Typst's own fonts lack.
    return typst.Fonts(font_paths=[str(Path(matplotlib.get_data_path(), "fonts", "ttf"))])


def _pdf(content: dict[str, Any]) -> bytes:
    pdf = typst.compile(
        _template("report.typ").encode(),
        format="pdf",
        font_paths=_fonts(),
        sys_inputs={"report": json.dumps(content)},
    )
    assert isinstance(pdf, bytes)
    return pdf


def _html(content: dict[str, Any]) -> bytes:
    import jinja2  # a PDF needn't wait for it

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    return environment.from_string(_template("report.html")).render(content).encode()


def render(document: Document, format: Format) -> bytes:
    """The document as a PDF, or as one HTML file that fetches nothing."""
    blocks = [_content(block) for block in document.blocks]
    content = {"title": document.title, "subtitle": document.subtitle, "blocks": blocks}
    return _pdf(content) if format == "pdf" else _html(content)
