"""Writes orders.csv: 2,000 made-up orders, where some shops, devices and words hint at fraud."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

PLAIN = [
    "leave at the door",
    "gift wrap please",
    "ring twice",
    "call before delivery",
    "thanks",
    "",
]
RUSHED = ["urgent, ship today", "send to a different address", "no signature needed", "do not call"]


def orders(count: int, rng: random.Random) -> list[list[object]]:
    shops = {f"shop-{i}": rng.betavariate(0.4, 4) for i in range(60)}
    zips = [f"{rng.randrange(500, 99_999):05d}" for _ in range(400)]
    devices = {"ios": 0.6, "android": 0.9, "desktop": 1.0, "emulator": 5.0}
    moment, rows = datetime(2025, 1, 1), []
    for number in range(1, count + 1):
        moment += timedelta(minutes=rng.randrange(1, 90))
        (shop,) = rng.choices(list(shops), [1 / rank for rank in range(2, 62)])
        (device,) = rng.choices(list(devices), [40, 35, 22, 3])
        fraud = rng.random() < shops[shop] * devices[device]
        note = rng.choice(RUSHED if rng.random() < (0.5 if fraud else 0.08) else PLAIN)
        amount = f"{rng.lognormvariate(3.5 + 0.5 * fraud, 0.7):.2f}"
        rows.append([number, moment, shop, rng.choice(zips), device, note, amount, int(fraud)])
    return rows


if __name__ == "__main__":
    with Path(__file__).with_name("orders.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["order_id", "paid_at", "shop", "zip", "device", "note", "amount", "fraud"])
        writer.writerows(orders(2000, random.Random(0)))
