import pytest


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.fixture
def build(run, write):
    """Studio's worked example, with a text beside it."""
    notes = ["card lost", "card found", "", "", "", "", ""]
    write("rows.csv", {"shop": list("AAABBBB"), "note": notes, "y": [0, 0, 1, 0, 1, 1, 1]})
    return lambda flags: run(f"build rows.csv --categorical shop --label y {flags} -o model.cw")


def test_a_value_gets_a_line_for_each_class(run, build):
    build("--prior uniform --features total")
    assert words(run("explain model.cw Shop=A").out) == [
        "shop = A",
        "Seen in 3 rows.",
        "class count rate log-odds label",
        "Class000 2 0.625000 0.510826 0",
        "Class001 1 0.375000 -0.510826 1",
    ]


@pytest.mark.parametrize(
    ("flags", "value", "sentence"),
    [
        ("", "C", "Never seen, so it gets the prior."),
        ("--garbage-bin-threshold 4", "C", "Never seen, so it gets the counts of the garbage bin."),
        ("--garbage-bin-threshold 4", "A", "below the threshold of 4, so it gets the counts of"),
        ("--garbage-bin-threshold 4", "B", "Seen in 4 rows."),
        ("--garbage-bin-threshold 4 --table sketch", "A", "of 4, so it gets the prior."),
        ("--table sketch", "A", "Seen in at most 3 rows."),
        ("--target-type numeric", "B", "4 0.714286"),
    ],
)
def test_the_standing_of_a_value(run, build, flags, value, sentence):
    build(flags)
    assert sentence in "\n".join(words(run(f"explain model.cw {value}").out))


def test_several_values_of_one_column(run, build):
    build("")
    assert {"shop = A", "shop = B"} < set(words(run("explain model.cw shop=A shop=B").out))


def test_a_text_is_worked_through(run, build):
    build("--text note")
    lines = words(run("explain model.cw 'note=Card x=stolen'").out)
    assert "card 1 2 1.980829 1.980829 1.980829 1" in lines
    assert {"x 1 too short", "stolen 1 unseen"} < set(lines)


def test_a_model_is_summed_up_on_stdout(run, build):
    build("--text note --studio")
    result = run("explain model.cw")
    expected = {"note: 3 terms from 7 rows", "shop: 2 values", "--prior-coefficient 42"}
    assert expected | {"Class001 1 4"} < set(words(result.out))
    assert result.err == ""
