"""A history that was saved in format version 2 opens with the numbers of its events."""

from pathlib import Path

from history_oracle import EVERYTHING, assert_follows_the_rule

import countwise

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-2" / "history.cw"
X = {
    "card": ["a", "b", "a", None, "a", "b", "a", "a"],
    "shop": [1, 1, 2, 1, 1, 2, 1, 2],
    "at": [1, 2, 2, 5, 9, 12, 14, 15],
    "amount": [1e15, 0.01, -3.5, 7, float("nan"), 2.25, 0.07, 19.99],
}
Y = [0, 1, 2, None, 1, 0, 0, 2]


def fitted():
    """What wrote the fixture, which is never written again."""
    lengths = {"windows": [4, "all"], "half_lives": [6], "label_delay": 2, "keep": 6}
    return countwise.HistoryFeaturizer(
        ["card"],
        time="at",
        values=["amount"],
        crosses=[("card", "shop")],
        features=EVERYTHING,
        **lengths,
    ).fit(X, Y)


def test_the_fixture_opens_whole():
    rows = X | {"at": [13, 14, 15, 16, 17, 18, 19, 30]}
    for history in (countwise.load(FIXTURE), fitted()):
        assert_follows_the_rule(history, history.transform(rows), X, Y, rows)
