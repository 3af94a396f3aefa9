"""Write examples/transactions.csv: 40 days of generated card payments.

A stolen card makes large payments for two days, and a hacked terminal passes frauds for two weeks.
"""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

N_ROWS, N_DAYS, N_CARDS, N_TERMINALS = 2500, 40, 80, 40

rng = np.random.default_rng(0)
days = np.sort(rng.uniform(0, N_DAYS, N_ROWS))
cards, terminals = rng.integers(N_CARDS, size=N_ROWS), rng.integers(N_TERMINALS, size=N_ROWS)
stolen_on, hacked_on = rng.uniform(0, 2 * N_DAYS, N_CARDS), rng.uniform(0, 160, N_TERMINALS)
is_stolen = (days > stolen_on[cards]) & (days < stolen_on[cards] + 2)
is_hacked = (days > hacked_on[terminals]) & (days < hacked_on[terminals] + 14)
amounts = rng.gamma(8, rng.uniform(1, 15, N_CARDS)[cards]) * np.where(is_stolen, 4, 1)

with Path(__file__).with_name("transactions.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["paid_at", "card", "terminal", "amount", "fraud"])
    for i in range(N_ROWS):
        time = datetime(2024, 3, 1) + timedelta(seconds=int(days[i] * 86400))
        fraud = int(is_stolen[i] or is_hacked[i])
        writer.writerow([time, f"c{cards[i]}", f"t{terminals[i]}", f"{amounts[i]:.2f}", fraud])
