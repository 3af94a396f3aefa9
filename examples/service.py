"""A fraud scoring service with several workers, on one shared history. docs/live.md explains it.

    pip install countwise fastapi uvicorn
    python examples/service.py examples/transactions.csv       # train, and seed the store
    uvicorn service:app --app-dir examples --workers 4

The file is CSV or Parquet, with the columns card, terminal, amount, paid_at and fraud, and perhaps
tx and reported_at.

STORE is an SQLite file or a redis:// URL, and MODELS the folder of the trained files. The service
has no authentication: run it behind whatever gives your other internal services theirs.
"""

import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import joblib
import pyarrow.csv
import pyarrow.parquet
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, NaiveDatetime
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import countwise.live
from countwise import HistoryFeaturizer

STORE = os.environ.get("STORE", "events.db")
MODEL_FILE = Path(os.environ.get("MODELS", "."), "scorer.joblib")


def train(transactions: str) -> None:
    """Fit on a file of payments. The first run seeds the store; later ones leave its events be."""
    is_parquet = transactions.endswith(".parquet")
    payments = (pyarrow.parquet.read_table if is_parquet else pyarrow.csv.read_csv)(transactions)
    if "tx" not in payments.column_names:
        payments = payments.append_column("tx", [[f"row-{n}" for n in range(len(payments))]])
    if "reported_at" not in payments.column_names:  # its frauds then count after the delay
        payments = payments.append_column("reported_at", pyarrow.nulls(len(payments)))
    history = HistoryFeaturizer(
        ["card", "terminal"],
        time="paid_at",
        id="tx",
        values=["amount"],
        windows=["1d", "7d", "30d"],
        label="fraud",
        label_time="reported_at",  # a fraud is known from its chargeback on
        label_delay="2d",
        default_label=0,  # and a payment without one counts as good after the delay
        classes=[0, 1],
        fill_value=0,
        strip=True,  # an empty text is a guest too, and not one card that all guests share
        keep="120d",  # as late as a chargeback can come
    )
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    classifier.fit(history.fit_transform(payments), payments["fraud"].to_numpy())
    countwise.live.connect(STORE, history).close()
    # The classifier goes with the definition of its features, but without the events.
    joblib.dump((clone(history), classifier), MODEL_FILE)


@asynccontextmanager
async def lifespan(app: FastAPI):
    history, app.state.classifier = joblib.load(MODEL_FILE)
    with countwise.live.connect(STORE, history) as app.state.live:
        yield


app = FastAPI(title="Fraud scoring", lifespan=lifespan)


class Payment(BaseModel):
    tx: str | int  # 7 and "7" are the same id, and the same key
    card: str | int | None  # None for a guest
    terminal: str | int
    amount: float
    paid_at: NaiveDatetime  # like those of the training file, without a zone


class Chargeback(BaseModel):
    tx: str | int
    reported_at: NaiveDatetime
    fraud: bool = True  # False withdraws an earlier one


# These are plain functions, so FastAPI runs them in threads, where they may wait for the store.


@app.post("/score")
def score(payment: Payment) -> dict[str, float]:
    """Score a payment and record it. A retry counts once."""
    event = payment.model_dump()
    features = app.state.live.transform_one(event)
    app.state.live.partial_fit_one(event)
    return {"fraud": app.state.classifier.predict_proba([features])[0, 1]}


@app.post("/chargebacks", status_code=204)
def chargeback(report: Chargeback) -> None:
    app.state.live.add_label_one(report.model_dump(), int(report.fraud))


@app.post("/erasures", status_code=204)
def erase(cards: list[str | int]) -> None:
    """The cards are in the body, since a path would put them in the access log."""
    app.state.live.forget_keys("card", cards)


@app.get("/health")
def health() -> dict[str, int]:
    """It fails while this worker cannot reach the store."""
    return {"features": len(app.state.live.get_feature_names_out()), "worker": os.getpid()}


@app.exception_handler(ValueError)
def bad_event(_: Request, error: ValueError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


@app.exception_handler(countwise.live.StoreError)
def store_failed(_: Request, error: countwise.live.StoreError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    train(sys.argv[1])
