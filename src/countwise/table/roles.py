"""Column roles: what each column of a raw table is used as, and why. `inference.py` finds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array
from countwise.core.listing import Listing
from countwise.core.messages import Message, Setting, listing
from countwise.core.modelfile import State, require
from countwise.core.params import Rule
from countwise.definitions.readings import Readings
from countwise.definitions.scaling import Scaling

ROLES = ("number", "date", "category", "code", "list", "text", "short text")
DROP = "drop"


def as_roles(value: Any) -> tuple[str, ...]:
    """One column's entry in the parameter `roles`."""
    return tuple(role for role in ([value] if isinstance(value, str) else value) if role != DROP)


ROLES_BY_COLUMN = Rule(
    f"a dict that gives columns one or several of the roles {listing([*ROLES, DROP])}",
    lambda value: (
        isinstance(value, Mapping)
        and all(isinstance(roles, str | list | tuple) for roles in value.values())
        and all(role in ROLES for roles in value.values() for role in as_roles(roles))
    ),
)


class Column(NamedTuple):
    name: str
    roles: tuple[str, ...]  # none if it is left out
    reason: str
    gain: float = float("nan")  # the share of the label's variance that it explains by itself
    missing: float | None = None  # of a text or code, the share of rows in which it is blank


@dataclass(frozen=True)
class Roles:
    """All that was chosen from the sample of a first fit. It holds through updates and merges."""

    columns: list[Column]
    target_type: str  # "classes" or "numeric"
    target_reason: str
    n_classes: int  # in the sample
    readings: Readings  # of the numbers and dates
    crosses: list[tuple[str, ...]]  # those that were searched for
    # For linear models: each dense feature's mean and standard deviation, and until the first fit
    # has given those, the rows to take them from.
    moments: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    sample: Mapping[str, Any] | None = None

    def named(self, *roles: str) -> list[str]:
        """The columns that have one of these roles."""
        return [column.name for column in self.columns if set(roles) & set(column.roles)]

    def by_column(self) -> dict[str, Any]:
        """As the parameter `roles` takes them."""
        return {c.name: c.roles if len(c.roles) > 1 else (*c.roles, DROP)[0] for c in self.columns}

    def require_same(self, other: "Roles") -> None:
        """Refuse to merge tables that use their columns in different ways."""
        ours, theirs = ({c.name: set(c.roles) for c in r.columns if c.roles} for r in (self, other))
        if names := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            raise ValueError(
                Message(
                    f"Cannot merge: the roles of {listing(names, 5)} differ, since each model "
                    "chose its own. Update one model with the other rows, or give the others the ",
                    Setting("roles"),
                    " of the first.",
                )
            )

    def with_moments(self, names: list[str], features: Array) -> "Roles":
        pairs = zip(*(numbers.tolist() for numbers in Scaling.of(features)), strict=True)
        return replace(self, moments=dict(zip(names, pairs, strict=True)), sample=None)

    def scaling(self, names: list[str]) -> Scaling:
        """A feature that came with a later class is not shifted or stretched."""
        return Scaling(*np.array([self.moments.get(n, (0.0, 1.0)) for n in names]).reshape(-1, 2).T)

    def summary(self, label: str | None) -> Listing:
        """The label, and then the columns from the most telling to those that are left out."""
        ranked = sorted(self.columns, key=lambda c: (not c.roles, -np.nan_to_num(c.gain)))
        rows = [(c.name, " + ".join(c.roles) or DROP, c.gain, c.reason) for c in ranked]
        target = (label or "y", f"label: {self.target_type}", np.nan, self.target_reason)
        return Listing(["column", "role", "gain", "reason"], [target, *rows], digits=3)

    def encode(self) -> State:
        return {
            "columns": [
                [name, list(roles), reason, None if np.isnan(gain) else gain, missing]
                for name, roles, reason, gain, missing in self.columns
            ],
            "target": [self.target_type, self.target_reason, self.n_classes],
            "readings": self.readings.encode(),
            "crosses": list(map(list, self.crosses)),
            "moments": [[name, *pair] for name, pair in self.moments.items()],
        }

    @classmethod
    def decode(cls, state: State) -> "Roles":
        columns = [
            Column(
                str(name),
                tuple(roles),
                str(reason),
                np.nan if gain is None else float(gain),
                missing,
            )
            for name, roles, reason, gain, missing in state["columns"]
        ]
        require(all(role in ROLES for c in columns for role in c.roles), "a role is unknown")
        target_type, reason, n_classes = state["target"]
        require(target_type in ("classes", "numeric"), "the kind of its label is unknown")
        moments = {name: (float(mean), float(spread)) for name, mean, spread in state["moments"]}
        require(all(spread > 0 for _, spread in moments.values()), "a feature has no scale")
        readings, crosses = Readings.decode(state["readings"]), list(map(tuple, state["crosses"]))
        return cls(columns, target_type, str(reason), int(n_classes), readings, crosses, moments)
