"""Bin edges as people type them."""

import pytest

from dpplan.ui.budget.statistic_editor import parse_edges


@pytest.mark.parametrize(
    "text",
    [
        "0 500 25000",
        "0,500,25000",
        "0, 500, 25,000",
        " 0;500; 2.5e4; ",
        "[0, 500, 25_000]",
        "0\t500\t25,000.0",
    ],
)
def test_any_usual_spelling_gives_the_same_edges(text):
    assert parse_edges(text) == [0, 500, 25_000]


def test_a_decimal_comma_or_a_word_is_kept_for_the_plan_to_refuse():
    assert parse_edges("1,5 7 ten") == ["1,5", 7, "ten"]
    assert parse_edges("") == []
