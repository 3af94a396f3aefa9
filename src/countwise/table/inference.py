"""The rules that give each column of a raw table its roles. docs/tables.md lists them."""

import re
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from countwise.categorical.crosses import CAUTIOUS, THOROUGH, best_crosses
from countwise.categorical.residuals import Codes, Gain, Residuals
from countwise.categorical.sample import shuffled
from countwise.columns.codes import encode
from countwise.columns.frames import holds_lists
from countwise.columns.key_sets import KeySet, about_column, key_set_name
from countwise.columns.labels import Labelling
from countwise.columns.leaks import is_recoding, rise_together
from countwise.columns.lists import flattened
from countwise.columns.sampling import taken
from countwise.core.arrays import Array
from countwise.core.messages import Message, Setting, unknown_column
from countwise.definitions.readings import Reading, Readings, calendar_parts, has_digit
from countwise.definitions.tokenizer import split_unspaced_words
from countwise.protocol import Batch, DataSource, InputSchema
from countwise.table.automatic import CHARACTERS, MANY_CLASSES, PREFIXES, WORDS
from countwise.table.gains import NO_GAIN, Gains
from countwise.table.parts import TableParams
from countwise.table.profile import Distinct, Parsed, Profile
from countwise.table.roles import Column, Roles

_SAMPLE_ROWS, _ROWS_FOR_SCALING, _KNOTS = 50_000, 5_000, 9
_MOST_CLASS_CODES = 20  # whole numbers; a label with more is an amount
_FEWEST_FOR_ID = 30  # rows; fewer may all differ by chance
_MOST_YEARS = 300  # a shorter run of whole numbers that starts far from 0 may be years or ages
_FEW_VALUES = 30  # a column with no more is only a category, since each value can be learned
_SOME_UNSEEN, _ALL_UNSEEN = 0.02, 0.95  # shares of new rows that will have a new value
_MOST_UNREADABLE = 0.1  # of the values of a column of numbers or dates
_LONGEST_SHORT_TEXT = 200  # characters, on average
# A few bins catch nearly all of a smooth effect, and little of what codes such as shop ids tell.
_COARSE_BINS, _LEAD_OF_CODES = 8, 1.3
_MOST_TO_CROSS = 128  # different whole numbers, such as months, hours and years
_LARGEST_KEY = 2**24  # of numbers that are counted. Larger floats may have lost digits
_CLASSES_TO_CROSS = 3  # the most frequent ones

_is_id_name = re.compile(
    r"(?i:(^|[\W_])id($|[\W_])|^(index|rownames?|unnamed: 0)$)|[a-z]I[Dd]$"
).search
_NUMBERED = r"^(?P<stem>\D*)(?P<digits>\d{1,15})$"
_TERMS_OF_ROLE = {"text": WORDS, "short text": WORDS, "code": PREFIXES}


class _Choice(NamedTuple):
    roles: tuple[str, ...]
    reason: str
    gain: Gain | None = None
    reading: Reading | None = None
    member: Codes | None = None  # its values, if they may be part of a cross
    bins: tuple[Codes, ...] = ()  # of its numbers or the parts of its dates, where they tell
    missing: float | None = None

    def as_column(self, name: str) -> Column:
        gain = np.nan if self.gain is None else round(min(self.gain.share, 1), 4)
        return Column(name, self.roles, self.reason, gain, self.missing)


def infer_roles(data: DataSource, params: TableParams, label_name: Any = None) -> Roles:
    """`label_name` is the name that a column of labels carries, as a Series does."""
    history, given = params.history and params.history.params, params.given_roles
    outcomes = params.label, params.weight, history and history.label
    if history and params.learner == "linear":
        raise ValueError(Message(Setting("learner", "linear"), " cannot go with a history."))
    names = [name for name in data.columns if name not in outcomes]
    for name in sorted(given.keys() - {*names}):
        if name not in outcomes:
            raise ValueError(unknown_column(name, names))
        if given[name]:
            raise ValueError(
                f"The label or weight {name!r} cannot be a feature too: it would leak."
            )
    batch = _sample(data, [name for name in names if given.get(name) != ()])
    rules = _Rules(batch, params, data.labels_are_typed, label_name)
    choose = rules.beside_history if history else rules.choose
    choices = {n: rules.as_told(n, given[n]) if n in given else choose(n) for n in names}
    if not history:
        _require_some(choices)
    columns = [choice.as_column(name) for name, choice in choices.items()]
    readings = Readings({name: c.reading for name, c in choices.items() if c.reading})
    sample = _for_scaling(batch) if params.learner == "linear" else None
    return Roles(columns, *rules.kind_of_label, readings, rules.crosses(choices), sample=sample)


def _sample(data: DataSource, names: list[str]) -> Batch:
    """Rows without a label are left out here, so that the fit refuses them by their own numbers."""
    batch = data.sample(InputSchema(dict.fromkeys(names, "any"), target="label"), _SAMPLE_ROWS, 0)
    if batch is not None:
        labels = Profile(batch.y).distinct
        rows = np.flatnonzero((labels.codes < len(labels.sizes)) & (batch.weights > 0))
        X = {name: taken(column, rows) for name, column in batch.X.items()}
        y, weights, groups = (taken(c, rows) for c in (batch.y, batch.weights, batch.fold_ids))
        if len(rows):
            return Batch(X, y, weights, fold_ids=groups)
    raise ValueError("Column roles are chosen from rows with a label and a weight: there are none.")


def _require_some(choices: Mapping[str, _Choice]) -> None:
    if not any(choice.roles for choice in choices.values()):
        reasons = [f"{name!r}: {choice.reason}" for name, choice in choices.items()]
        why = "; ".join(reasons[:5]) or "there is only the label"
        problem = f"No column is left to make features from ({why})."
        raise ValueError(Message(problem, " Give one a role with ", Setting("roles"), "."))


def _for_scaling(batch: Batch) -> dict[str, Any]:
    rows = np.arange(0, len(batch.weights), len(batch.weights) // _ROWS_FOR_SCALING + 1)
    return {name: taken(column, rows) for name, column in batch.X.items()}


class _Rules:
    def __init__(self, batch: Batch, params: TableParams, is_typed: bool, label_name: Any) -> None:
        self._batch, self._params, self._label_name = batch, params, label_name
        label, n_rows = Profile(batch.y), len(batch.weights)
        target_type, reason = _kind_of_label(label, params.wanted_target_type)
        self._target = Labelling(target_type, None, is_typed).read(batch.y, batch.weights, n_rows)
        self.kind_of_label = target_type, reason, len(self._target.classes or ())
        values = self._target.outcomes.values
        self._labels = Distinct.of_numbers(values) if len(values) else label.distinct
        self._groups = None
        if batch.fold_ids is not None:
            ids, groups = np.unique(batch.fold_ids, return_inverse=True)
            self._groups = groups if len(ids) < n_rows else None
        self._gains = Gains(self._target, self._groups)
        self._n_bins = int(np.clip(round(n_rows ** (1 / 3)), 4, 64))

    def choose(self, name: str) -> _Choice:
        column = Profile(self._batch.X[name])
        if name == self._label_name:
            return _Choice((), "the label has its name, so it is the label or was made from it")
        if holds_lists(column.values):
            return _list(name, column)
        try:
            values = column.distinct
        except (TypeError, ValueError):
            return _Choice((), "its values are nested, or neither text, numbers nor dates")
        if len(values.sizes) + bool(values.missing) < 2:
            return _Choice((), "it is constant" if len(values.sizes) else "it is empty")
        parsed = column.as_numbers(_MOST_UNREADABLE)
        numbers = None if parsed is None or column.has_digit_codes else column.ranked(parsed)
        if self._is_label(values, numbers):
            message = f"The column {name!r} is left out, since it gives the label away."
            warnings.warn(message, stacklevel=2)
            return _Choice((), "it is a copy of the label, or gives it away")
        if parsed and numbers:
            return self._number(name, numbers, parsed)
        dates = column.as_dates(_MOST_UNREADABLE)
        if len(dates) > 1:
            return self._category(
                values, "dates in which the day and the month cannot be told apart"
            )
        return self._date(*dates) if dates else self._text(name, column)

    def beside_history(self, name: str) -> _Choice:
        """`choose`, without the roles that a history cannot give point-in-time features for."""
        history = self._params.history.params
        if name in (history.id, history.label_time):
            return _Choice((), "the history reads it, and it is no feature")
        choice = self.choose(name)
        if name == history.time and choice.roles != ("date",):
            return _Choice((), "it is the time of the history, and no date")
        for role in {"code", "list"} & {*choice.roles}:
            roles = tuple(other for other in choice.roles if other != role)
            return choice._replace(
                roles=roles, reason=f"{choice.reason}; a history takes no {role}"
            )
        return choice

    def as_told(self, name: str, roles: tuple[str, ...]) -> _Choice:
        """The user's roles. The sample still settles how numbers and dates are read."""
        if not roles:
            return _Choice((), "as you asked")
        column, found = Profile(self._batch.X[name]), _Choice((), "", NO_GAIN)
        with about_column(name):
            if holds_lists(column.values) or "list" in roles:
                self._require_list(name, column, roles)
                return _Choice(roles, "as you asked")
            if (parsed := _parsed_as(roles, column)) is not None:
                is_date = "date" in roles
                found = (
                    self._date(parsed) if is_date else self._amount(column.ranked(parsed), parsed)
                )
            if "category" in roles:
                found = _both(found, self._category(column.distinct, ""))
            for role in sorted({*roles} & {*_TERMS_OF_ROLE}):
                gain = self._gains.of_terms(column.texts, _TERMS_OF_ROLE[role])
                found = _both(found, _Choice((), "", gain, missing=column.texts.missing))
        return found._replace(roles=roles, reason="as you asked")

    def crosses(self, choices: Mapping[str, _Choice]) -> list[KeySet]:
        """Those of categories and whole numbers that add to what all columns tell one by one."""
        counter = (self._params.counter or self._params.default_template("counter")).params
        members = {
            name: choice.member
            for name, choice in choices.items()
            if choice.member and name not in (counter.separators or ())
        }
        n_classes = len(self._target.classes or ())
        if not isinstance(counter.crosses, str) or len(members) < 2 or n_classes > MANY_CLASSES:
            return []
        bins = [codes for name in sorted(choices) for codes in choices[name].bins]
        contents = [c.of_row for c in (*map(members.__getitem__, sorted(members)), *bins)]
        order, target, groups = shuffled(contents, self._target, self._batch.fold_ids, 0)
        telling = [c.roles for c in choices.values() if c.gain and c.gain.is_significant]
        has_only_categories = telling and all(roles[-1] == "category" for roles in telling)
        # A linear model finds no interaction by itself.
        budget = THOROUGH if has_only_categories or self._params.learner == "linear" else CAUTIOUS
        residuals = Residuals(target, groups, _CLASSES_TO_CROSS)
        members = {name: codes.take(order) for name, codes in members.items()}
        found = best_crosses(members, residuals, budget, [c.take(order) for c in bins])
        by_stem = {key_set_name(cross): cross for cross in found}  # features need distinct names
        return [cross for stem, cross in by_stem.items() if stem not in choices]

    def _require_list(self, name: str, column: Profile, roles: tuple[str, ...]) -> None:
        counter = self._params.counter
        is_split = counter is not None and name in (counter.params.separators or ())
        if not (is_split or holds_lists(column.values)):
            raise ValueError("it holds no lists. To split text, give the counter separators.")
        if {*roles} - {"list", "category"}:
            raise ValueError("a column of lists can only have the role list.")
        if self._params.history:
            raise ValueError("a history takes no lists.")

    def _is_label(self, values: Distinct, numbers: Distinct | None) -> bool:
        if len(values.sizes) > 2 * len(self._labels.sizes) + 8:
            return False
        if numbers and self._target.classes is None:
            return rise_together(numbers.codes, self._labels.codes, len(numbers.sizes))
        return is_recoding(values.codes, self._labels.codes)

    def _category(self, values: Distinct, reason: str) -> _Choice:
        gain = self._gains.of_values(values.exact)
        return _Choice(("category",), reason, gain, member=values.exact)

    def _number(self, name: str, numbers: Distinct, parsed: Parsed) -> _Choice:
        """A number, which is also a category if its exact values matter."""
        if not len(numbers.sizes):
            return _Choice((), "it is empty")
        is_whole = _are_whole(numbers, parsed)
        if is_whole and numbers.sizes.max() == 1 and _is_serial(name, numbers.values):
            return _Choice((), "it is a row number or an id: no value repeats")
        choice, why = self._amount(numbers, parsed), None
        if len(numbers.sizes) > 2 and numbers.unseen <= 0.5:
            is_named = is_whole and _is_id_name(name)
            why = "which are named as ids" if is_named else self._why_codes(numbers)
        if why and _can_be_keys(self._batch.X[name]):
            choice = _both(choice, self._category(numbers, f", {why}"))
        return choice._replace(reason=choice.reason + parsed.note)

    def _amount(self, numbers: Distinct, parsed: Parsed) -> _Choice:
        n_values, reading = len(numbers.sizes), parsed.reading
        is_whole, is_timed = _are_whole(numbers, parsed), reading.kind == "duration"
        noun = "times, in hours" if is_timed else "whole numbers" if is_whole else "numbers"
        if self._params.learner == "linear" and n_values > 2:
            reading = reading._replace(knots=_knots(numbers))
        is_few = n_values <= _MOST_TO_CROSS and abs(numbers.values).max(initial=0) < _LARGEST_KEY
        member = numbers.exact if is_whole and is_few else None
        gain = self._gains.of_values(bins := numbers.binned(self._n_bins))
        telling = (bins,) if gain.is_significant else ()
        return _Choice(
            ("number",), f"{n_values:,} different {noun}", gain, reading, member, telling
        )

    def _why_codes(self, numbers: Distinct) -> str | None:
        if len(numbers.sizes) <= _COARSE_BINS:
            return None
        exact = self._gains.of_values(numbers.exact)
        if not exact.is_significant:
            return None
        coarse = self._gains.of_values(numbers.binned(_COARSE_BINS))
        is_ahead = exact.share > _LEAD_OF_CODES * coarse.share
        return "which tell more than their order does" if is_ahead else None

    def _date(self, dates: Parsed) -> _Choice:
        """Its gain is that of its most telling part."""
        ends = np.array([np.nanmin(dates.numbers), np.nanmax(dates.numbers)], np.int64)
        first, last = ends.view("M8[s]").astype("M8[D]")
        parts = calendar_parts(dates.numbers)
        bins = [Distinct.of_numbers(dates.numbers).binned(3 * self._n_bins)]
        bins += [_whole_codes(parts[name]) for name in ("Month", "Day", "Weekday", "Hour")]
        gains = list(map(self._gains.of_values, bins))
        telling = tuple(codes for codes, g in zip(bins, gains, strict=True) if g.is_significant)
        reading = dates.reading._replace(is_one_hot=self._params.learner == "linear")
        reason = f"dates from {first} to {last}{dates.note}"
        return _Choice(("date",), reason, max(gains), reading, bins=telling)

    def _text(self, name: str, column: Profile) -> _Choice:
        """A category if values come again, and text or a code if new ones keep coming."""
        values = column.texts
        n_values, unseen = len(values.sizes), values.unseen
        reason = f"{n_values:,} different value{'s' * (n_values > 1)}"
        if unseen < _SOME_UNSEEN:
            return self._category(values, reason)
        n_words, n_others = _tokens_per_value(column.examples)
        if n_values <= _FEW_VALUES and n_words < 5:
            return self._category(values, reason)
        if unseen == 1 and _is_numbered(name, values):
            return _Choice((), "it is a row number or an id: no value repeats")
        reason += f", {unseen:.0%} of rows with one of their own"
        is_new = unseen >= _ALL_UNSEEN
        choice = _Choice((), reason, NO_GAIN) if is_new else self._category(values, reason)
        if found := self._terms(column, n_words, n_others):
            return _both(choice, found._replace(missing=values.missing))
        if is_new:
            return _Choice((), "it is an id: values hardly repeat, and their parts tell nothing")
        return choice

    def _terms(self, column: Profile, n_words: float, n_others: float) -> _Choice | None:
        """Words are always scored. Anything else may be a random id, so it must tell something."""
        is_short = np.mean([*map(len, column.examples)] or [0]) <= _LONGEST_SHORT_TEXT
        text = ("short text",) if is_short else ("text",)
        if n_words > min(n_others, 3):
            gain = self._gains.of_terms(column.texts, WORDS if n_words >= 2 else CHARACTERS)
            return _Choice(text, f"; about {n_words:.0f} word{'s' * (n_words >= 1.5)} each", gain)
        if (gain := self._gains.of_terms(column.texts, PREFIXES)).is_significant:
            return _Choice(("code",), "; their beginnings tell", gain)
        if (gain := self._gains.of_terms(column.texts, CHARACTERS)).is_significant:
            return _Choice(text, "; their characters tell", gain)
        return None


def _both(first: _Choice, second: _Choice) -> _Choice:
    return first._replace(
        roles=first.roles + second.roles,
        reason=first.reason + second.reason,
        gain=max(first.gain or NO_GAIN, second.gain or NO_GAIN),
        member=second.member or first.member,
        missing=second.missing,
    )


def _are_whole(numbers: Distinct, parsed: Parsed) -> bool:
    return parsed.reading.is_numeric and bool((np.rint(numbers.values) == numbers.values).all())


def _can_be_keys(column: Any) -> bool:
    """False for floats so large that they have lost digits."""
    try:
        return bool(encode(column))
    except ValueError:
        return False


def _whole_codes(numbers: Array) -> Codes:
    """For a part of dates, which is below 32."""
    return Codes(np.nan_to_num(numbers, nan=32).astype(np.int32), 33)


def _knots(numbers: Distinct) -> tuple[float, ...]:
    """Evenly spaced quantiles, without the outliers at both ends."""
    shares = np.linspace(0.01, 0.99, _KNOTS) * numbers.sizes.sum()
    knots = np.unique(numbers.values[np.searchsorted(np.cumsum(numbers.sizes), shares)])
    return tuple(knots.tolist()) if len(knots) > 1 else ()


def _kind_of_label(label: Profile, target_type: str) -> tuple[str, str]:
    if target_type != "auto":
        return target_type, "as you asked"
    n_values, parsed = len(label.distinct.sizes), label.as_plain_numbers()
    if parsed is None:
        return "classes", f"{n_values:,} different labels"
    _, numbers, sizes = label.ranked(parsed)
    if (np.rint(numbers) != numbers).any():
        return "numeric", "numbers with fractions"
    # Amounts that are nearly always 0 have few values too, but large ones that do not repeat.
    are_codes = np.abs(numbers).max() <= _MOST_CLASS_CODES or sizes.min() >= 5
    are_classes = n_values <= 2 or (n_values <= _MOST_CLASS_CODES and are_codes)
    return "classes" if are_classes else "numeric", f"{n_values:,} different whole numbers"


def _list(name: str, column: Profile) -> _Choice:
    try:
        values = flattened(name, column.values, None).values
        items = Profile(values)
        parsed, n_values = items.as_plain_numbers(), len(items.texts.sizes)
    except (TypeError, ValueError):
        return _Choice((), "it holds nested lists, or mixes lists with single values")
    if not n_values:
        return _Choice((), "it is empty")
    if parsed is not None and (parsed.numbers % 1 > 0).any():
        return _Choice((), "it holds lists of measurements; give each a column of its own")
    return _Choice(("list",), f"lists of {n_values:,} different values")


def _parsed_as(roles: tuple[str, ...], column: Profile) -> Parsed | None:
    """A column as the numbers or dates that the user says it holds, however few are readable."""
    if "number" in roles and "date" in roles:
        raise ValueError("it cannot be both a number and a date.")
    if "number" in roles:
        if (numbers := column.as_numbers(tolerance=1)) is None:
            raise ValueError("it cannot be a number, since it holds hardly any.")
        return numbers
    if "date" not in roles:
        return None
    if len(dates := column.as_dates(tolerance=1)) != 1:
        why = "days and months cannot be told apart" if dates else "its values do not look like any"
        raise ValueError(f"it cannot be read as dates, since {why}. Write them as 2024-03-01.")
    return dates[0]


def _tokens_per_value(texts: list[str]) -> tuple[float, float]:
    """How many words a value has on average, and how many runs with digits in them."""
    tokens = [
        token for text in texts[:100] for token in split_unspaced_words(1, True, False, text[:300])
    ]
    n_others = sum(not token.isalpha() and has_digit(token) for token in tokens)
    return (len(tokens) - n_others) / (len(texts[:100]) or 1), n_others / (len(texts[:100]) or 1)


def _is_numbered(name: str, column: Distinct) -> bool:
    """Whether values that all differ are one stem and a serial number, as in ORD-0017."""
    if pc.extract_regex(column.values[:1], _NUMBERED).null_count:
        return False
    parts = pc.extract_regex(column.values, _NUMBERED)
    if parts.null_count or len(parts.field("stem").unique()) > 1:
        return False
    return bool(_is_id_name(name)) or _is_dense(parts.field("digits").cast("int64").to_numpy())


def _is_serial(name: str, distinct: Array) -> bool:
    """Whether whole numbers that all differ are named as ids, or count rows.

    A sample of row numbers starts near 0, and has no equal pair where chance would give many: of
    n numbers that are drawn from a range of r, about n * n / (2 * r) pairs are equal.
    """
    n, extent = len(distinct), np.ptp(distinct)
    is_sampled = 0 <= distinct.min() <= 10 * extent / n and n * n >= 20 * extent
    is_run = _is_dense(distinct) and (n >= _MOST_YEARS or distinct.min() <= 10)
    return n >= _FEWEST_FOR_ID and bool(_is_id_name(name) or is_sampled or is_run)


def _is_dense(distinct: Array) -> bool:
    """Whether whole numbers are consecutive, but for the rows that a split has taken away."""
    return bool(np.ptp(distinct) <= 3 * len(distinct))
