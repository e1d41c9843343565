"""A study's folder of results: tables, figures and a report."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from dpplan.display.document import (
    Block,
    Callout,
    Code,
    Document,
    Heading,
    Paragraph,
    Picture,
    Table,
)
from dpplan.display.export import to_csv
from dpplan.display.render import render
from dpplan.study.catalogue import SOURCES
from dpplan.study.exhibit import COMPARISON_KEY, GLOSSARY, ExhibitResult
from dpplan.study.result import StudyResult, cell_table
from dpplan.support.errors import InputError
from dpplan.support.saving import write_together, writing_to
from dpplan.support.version import __version__

RESUME_FOLDER = ".resume"
MAX_CHARTS = 120  # for one exhibit
_OUTPUTS = ("summary.csv", "published.csv", "report.html", "figures")


def claim_folder(folder: Path) -> Path:
    """Marks `folder` as a study's, unless that would cost someone's files. Gives its store."""
    store = folder / RESUME_FOLDER
    with writing_to(folder):
        if not store.is_dir() and (taken := [n for n in _OUTPUTS if (folder / n).exists()]):
            raise InputError(
                f"{folder} already holds {taken[0]}, which a study would replace, and no study "
                "has run there. Choose another folder."
            )
        store.mkdir(parents=True, exist_ok=True)
    return store


def _exhibit_blocks(shown: ExhibitResult) -> Iterator[Block]:
    exhibit = shown.exhibit
    yield Heading(exhibit.title)
    if shown.headline:
        yield Callout("", shown.headline, shown.tone)
    yield Paragraph(exhibit.setting, small=True)
    pictures = [Picture(panel.chart) for panel in shown.panels[:MAX_CHARTS]]
    if exhibit.tabulate:  # its chart is the result, and its findings only comment on it
        yield from pictures
        yield Table(exhibit.tabulate(shown.table))
    if shown.comparisons:
        yield Table(shown.comparison_table())
    if len(findings := shown.finding_table()):
        yield Table(findings)
    yield from map(Paragraph, filter(None, [*shown.own_findings, exhibit.note]))
    if not exhibit.tabulate:
        yield from pictures
    if len(shown.panels) > MAX_CHARTS:
        yield Paragraph(
            f"These are the first {MAX_CHARTS} of {len(shown.panels):,} charts. Choose fewer with "
            "[[charts]] in the study file, or draw your own from summary.csv."
        )


def document(result: StudyResult) -> Document:
    plan = result.plan
    blocks: list[Block] = [Callout("", warning, "caution") for warning in result.warnings]
    if plan.builtin:
        blocks.append(Paragraph(f"Source: {SOURCES[plan.builtin]}."))
    if len(result.exhibits) > 1:
        overview = [(shown.exhibit.title, shown.headline) for shown in result.exhibits]
        blocks.append(Table(pd.DataFrame(overview, columns=["Exhibit", "Result"])))
    if len(result.comparisons):
        blocks.append(Paragraph(COMPARISON_KEY, small=True))
    chart_keys = dict.fromkeys(shown.exhibit.chart_key for shown in result.exhibits)
    blocks.append(Paragraph(" ".join([GLOSSARY, *chart_keys]), small=True))
    blocks += [block for shown in result.exhibits for block in _exhibit_blocks(shown)]
    if not plan.builtin:
        blocks += [Heading("Cells"), Table(cell_table(result.table))]
    blocks += [Heading("The study file"), Code(plan.to_toml())]
    subtitle = f"{result.cell_count:,} cells, computed by dpplan {__version__}"
    return Document(result.title, subtitle, tuple(blocks))


def _figures(result: StudyResult, report: Document) -> dict[str, bytes]:
    """Each chart by its file's name. It is drawn once, for both the file and the report."""
    pictures = {id(each.figure): each for each in report.blocks if isinstance(each, Picture)}
    charts = {
        f"{shown.exhibit.name}-{number:02}-{_slug(panel.chart.title)}.svg": panel.chart
        for shown in result.exhibits
        for number, panel in enumerate(islice(shown.panels, MAX_CHARTS), start=1)
    }
    return {name: pictures[id(chart)].svg.encode() for name, chart in charts.items()}


def write_files(result: StudyResult, folder: Path) -> None:
    """Only what an earlier run wrote is removed, so a file that someone added stays."""
    listing, figures = claim_folder(folder) / "figures.txt", folder / "figures"
    report = document(result)
    drawn = _figures(result, report)
    published, comparisons = folder / "published.csv", to_csv(result.comparisons).encode()
    # In this order, the listing covers every figure present, and summary.csv marks a whole set.
    files: dict[Path, bytes | None] = {listing: "\n".join(drawn).encode()}
    with writing_to(folder):
        figures.mkdir(exist_ok=True)
        for name in listing.read_text().split() if listing.exists() else ():
            files[figures / Path(name).name] = None
        if len(result.comparisons):
            files[published] = comparisons
        elif published.is_file() and published.read_bytes().startswith(comparisons):
            files[published] = None  # it has our header, so a built-in study left it
    files |= {figures / name: svg for name, svg in drawn.items()}
    files[folder / "report.html"] = render(report, "html")
    files[folder / "summary.csv"] = to_csv(result.summary).encode()
    write_together(files)


def _slug(title: str) -> str:
    words = re.findall(r"[a-z0-9]+(?:\.[0-9]+)?", title.lower().replace("ε", "epsilon"))
    return "-".join(words)[:70]
