"""History features straight from the rule, by looking at every pair of rows. And rows to try."""

import math
from fractions import Fraction

import numpy as np

EVERYTHING = ("total", "sum", "mean", "std", "ratio", "counts", "log_odds", "rate", "since")


def random_events(seed, n=120, n_classes=2, span=60):
    """Whole times in a short span, so that ties and window edges are common. In no order."""
    rng = np.random.default_rng(seed)
    times = rng.integers(0, span, n)
    amounts = np.round(rng.normal(20, 30, n), 2)
    amounts[rng.random(n) < 0.1] = np.nan
    amounts[rng.random(n) < 0.1] = 0
    labels = rng.integers(0, n_classes, n) if n_classes else np.round(rng.normal(5, 9, n), 1) + 0.01
    X = {
        "card": rng.choice(["a", "b", "c", "d", None], n, p=[0.5, 0.2, 0.15, 0.1, 0.05]).tolist(),
        "shop": rng.integers(0, 9, n).tolist(),
        "at": times.tolist(),
        "known": (times + rng.integers(0, 12, n)).tolist(),
        "amount": amounts.tolist(),
        "items": rng.integers(1, 5, n).tolist(),
    }
    return X, [None if rng.random() < 0.15 else label.item() for label in labels]


def take(X, rows):
    return {name: [column[i] for i in rows] for name, column in X.items()}


def row_of(X, i):
    return {name: column[i] for name, column in X.items()}


def history_features(X, y, rows, params):
    """Every feature by its name, for `rows` described from the events `X` with the labels `y`."""
    events = [row_of(X, i) | {"y": y[i]} for i in range(len(y))]
    for event in events:
        late = event["at"] + params.get("label_delay", 0)
        event["label_at"] = event[params["label_time"]] if params.get("label_time") else late
    labelled = [event for event in events if event["y"] is not None]
    classes = sorted({event["y"] for event in labelled})
    if any(isinstance(label, float) for label in classes):
        classes = None
    sources = [(name,) for name in params["columns"]] + list(params.get("crosses") or [])
    features = {}
    for i in range(len(rows["at"])):
        row = row_of(rows, i)
        known = [event for event in labelled if event["label_at"] < row["at"]]
        earlier = [event for event in events if event["at"] < row["at"]]
        for source in sources:
            ours = (
                [event for event in some if all(event[name] == row[name] for name in source)]
                for some in (earlier, known)
            )
            for ending, value in _of_key(row, *ours, known, classes, params):
                features.setdefault(f"{'_x_'.join(source)}_{ending}", []).append(value)
    return features


def _of_key(row, events, labels, all_labels, classes, params):
    t, c = row["at"], params.get("prior_coefficient", 1.0)
    spans = {str(w): lambda s, w=w: int(w == "all" or s > t - w) for w in params["windows"]}
    for h in params.get("half_lives", ()):
        spans[f"HalfLife{h}"] = lambda s, h=h: Fraction(2 ** ((s - t) / h))
    for span, weight in spans.items():
        yield f"Total_{span}", float(sum(weight(event["at"]) for event in events))
        for name in params.get("values", ()):
            pairs = [(weight(e["at"]), Fraction(e[name])) for e in events if e[name] == e[name]]
            total, mean, std = _moments([pair for pair in pairs if pair[0]])
            yield f"{name}_Sum_{span}", total
            yield f"{name}_Mean_{span}", mean
            yield f"{name}_Std_{span}", std
            yield f"{name}_Ratio_{span}", row[name] / mean if mean else math.nan
        pairs = [(float(weight(event["label_at"])), event["y"]) for event in labels]
        n = sum(w for w, _ in pairs)
        if classes is None:
            prior = np.mean([event["y"] for event in all_labels]) if n else math.nan
            yield f"Count_{span}", n
            yield f"Mean_{span}", (sum(w * label for w, label in pairs) + c * prior) / (n + c)
        seen = [sum(event["y"] == label for event in all_labels) or 0.5 for label in classes or ()]
        for k, label in enumerate(classes or ()):
            count = sum(w for w, other in pairs if other == label)
            rate = (count + c * seen[k] / sum(seen)) / (n + c)
            yield f"Class{k:03d}_Count_{span}", count
            yield f"Class{k:03d}_Rate_{span}", rate
            yield f"Class{k:03d}_LogOdds_{span}", math.log(rate / (1 - rate))
    yield "SinceLast", t - max((event["at"] for event in events), default=math.nan)
    yield "Label_SinceLast", t - max((event["label_at"] for event in labels), default=math.nan)
    for k, label in enumerate(classes or ()):
        times = [event["label_at"] for event in labels if event["y"] == label]
        yield f"Class{k:03d}_SinceLast", t - max(times, default=math.nan)


def _moments(pairs):
    """The weighted sum, mean and standard deviation, in exact fractions."""
    weight, total = sum(w for w, _ in pairs), sum(w * value for w, value in pairs)
    if len(pairs) < 2:
        return float(total), float(total / weight) if pairs else math.nan, math.nan
    squares = sum(w * (value - total / weight) ** 2 for w, value in pairs)
    freedom = weight - Fraction(sum(w * w for w, _ in pairs)) / weight
    return float(total), float(total / weight), math.sqrt(squares / freedom)


def assert_follows_the_rule(featurizer, found, X, y, rows=None):
    expected = history_features(X, y, rows or X, featurizer.get_params())
    for name, column in zip(featurizer.get_feature_names_out(), found.T, strict=True):
        np.testing.assert_allclose(column, expected[name], rtol=1e-9, atol=1e-12, err_msg=name)
