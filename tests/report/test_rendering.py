import shutil
import subprocess
import xml.etree.ElementTree as ET
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from dpplan.display.charts.printed import to_svg
from dpplan.display.charts.spec import Axis, Band, Chart, Rule, Series, Tile, TileKind, TileMap
from dpplan.display.document import (
    Callout,
    Code,
    Document,
    Facts,
    Heading,
    Paragraph,
    Picture,
    Table,
)
from dpplan.display.render import render
from tests.report.reading import Html, Pdf, squeezed

MARKUP = '<img src=x onerror=a()> #read("/x") $\\frac{a$ *b* @c // d {{ 7*7 }} -- "é" ]'
LONG = "W" * 150
A4_WIDTH, MARGIN = 595.3, 56.7  # points


def chart(text, y=(1, 2), log=False):
    series = (Series(text, [1, 10], y), Series(text, [1, 10], y, "points", y, y))
    guides = (Rule("x", 2, text), Rule("y", 1.5, text)), (Band(3, 5, text),)
    return Chart(text, Axis(text, log=log), Axis(text, log=log), series, *guides)


def everywhere(text):
    blocks = (
        Heading(text),
        Paragraph(text),
        Callout(text, text, "bad"),
        Facts(((text, text),)),
        Table(pd.DataFrame({text: [text]}), text),
        Picture(chart(text), text),
        Code(text),
    )
    return Document(text, text, blocks)


def test_text_stays_text_in_every_place_of_a_pdf():
    pdf = Pdf(render(everywhere(MARKUP), "pdf"))
    assert "".join(pdf.pages).count(squeezed(MARKUP)) == 13


def test_text_stays_text_in_html_which_fetches_nothing():
    content = render(everywhere(MARKUP), "html")
    html, plain = Html(content), Html(render(everywhere("plain"), "html"))
    assert html.text.count(MARKUP) == 14  # with the window's title
    assert html.tags == plain.tags
    assert [address[:5] for address in html.addresses] == ["data:"]
    assert b"url(" not in content
    assert b"@import" not in content


@pytest.mark.parametrize("text", ["", " ", "\x00\x0b\x1b\n\t\ufffe-->", "数据 😀 עברית e\u0301"])
def test_no_text_breaks_a_report(text):
    assert Pdf(render(everywhere(text), "pdf")).says("Page 1")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler")
def test_long_words_and_wide_tables_stay_within_the_margins():
    wide = pd.DataFrame({f"column_{i}": [f"{i}23,456.789 ± 0.0012"] * 70 for i in range(25)})
    wide.insert(0, "Term", [f"{LONG[:60]}[{row}]" for row in range(70)])
    blocks = (*everywhere(LONG).blocks, Table(wide), Code(f"a = 1\n\nb = '{LONG}'"))
    pdf = render(Document(LONG, LONG, blocks), "pdf")
    layout = subprocess.run(["pdftotext", "-bbox", "-", "-"], input=pdf, capture_output=True)
    words = ET.fromstring(layout.stdout).findall(".//{*}word")
    assert max(float(word.get("xMax")) for word in words) < A4_WIDTH - MARGIN + 3
    assert sum(word.text == "0.0012" for word in words) == 25 * 70


def test_a_chart_that_ends_a_crowded_page_stays_on_it():
    lines = [Paragraph("A line.")] * 33
    blocks = (*lines, Picture(chart("plain"), "The caption."), Heading("Next", new_page=True))
    assert Pdf(render(Document("", "", blocks), "pdf")).says("The caption.", page=1)
    assert Pdf(render(Document("", "", blocks[:-1]), "pdf")).says("The caption.", page=2)


def test_charts_in_a_pdf_are_drawn_and_not_photographed():
    reader = Pdf(render(everywhere("plain"), "pdf")).reader
    assert not any(page.images for page in reader.pages)


TILES = TileMap("Map", "ε", "n", ("1", "2"), ("a",), (Tile(0, 0, TileKind("ok", "#009E73", "✓")),))
CATEGORIES = [f"{LONG}[{i}]\x01" for i in range(30)]
AWKWARD = {
    "all gaps, on log axes": chart("gaps", y=(np.nan, np.nan), log=True),
    "no series": Chart("", Axis(""), Axis(""), ()),
    "long categories": Chart("", Axis(""), Axis(""), (Series("", CATEGORIES, range(30), "bars"),)),
    "tiles": TILES,
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_charts_are_laid_out(name):
    assert ET.fromstring(to_svg(AWKWARD[name])).tag.endswith("svg")


def test_visitors_who_render_at_once_each_get_their_own_report():
    documents = [everywhere(name) for name in ("one", "two")]
    alone = [render(document, "pdf") for document in documents]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(render, documents * 2, ["pdf"] * 4)) == alone * 2
