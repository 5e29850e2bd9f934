"""The little project that the example session works on, as it is before the session."""

import random

CODE = {
    "tally/__init__.py": '"""Monthly spending reports from bank statements."""\n',
    "tally/statements.py": '''\
"""Reads the CSV files that the bank exports."""

import csv
from dataclasses import dataclass
from datetime import date
from pathlib import Path


@dataclass(frozen=True)
class Transaction:
    booked: date
    reference: str
    payee: str
    amount: float  # negative when money left the account


def parse_amount(text):
    """The bank writes 1.234,56 where Python wants 1234.56."""
    return float(text.replace(".", "").replace(",", "."))


def read_statement(path):
    with open(path, newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter=";"):
            yield Transaction(
                booked=date.fromisoformat(row["Booked"]),
                reference=row["Reference"],
                payee=row["Payee"].strip(),
                amount=parse_amount(row["Amount"]),
            )


def read_folder(folder):
    """Every transaction of every statement, oldest first."""
    transactions = []
    for path in sorted(Path(folder).glob("*.csv")):
        transactions.extend(read_statement(path))
    return sorted(transactions, key=lambda transaction: transaction.booked)
''',
    "tally/categories.py": '''\
"""Sorts transactions into categories by their payee."""

UNSORTED = "unsorted"

# The first rule that matches wins.
RULES = [
    ("RENT", "rent"),
    ("MARKET", "groceries"),
    ("BAKERY", "groceries"),
    ("CAFE", "eating out"),
    ("NOODLE", "eating out"),
    ("TRANSIT", "transport"),
    ("RAIL", "transport"),
    ("HARDWARE", "home"),
    ("POWER", "utilities"),
    ("PAYROLL", "income"),
]


def category_of(transaction):
    payee = transaction.payee.upper()
    for needle, category in RULES:
        if needle in payee:
            return category
    return UNSORTED
''',
    "tally/report.py": '''\
"""Adds up one month's spending."""

from collections import defaultdict

from tally.categories import category_of


def in_month(transactions, month):
    return [t for t in transactions if t.booked.strftime("%Y-%m") == month]


def spending_by_category(transactions):
    """Cents spent in each category, the largest first."""
    cents = defaultdict(int)
    for transaction in transactions:
        if transaction.amount < 0:
            cents[category_of(transaction)] += int(-transaction.amount * 100)
    return dict(sorted(cents.items(), key=lambda pair: -pair[1]))


def format_report(spending):
    rows = [*spending.items(), ("total", sum(spending.values()))]
    return "\\n".join(f"{name:<14}{cents / 100:>10.2f}" for name, cents in rows)
''',
    "tally/__main__.py": """\
import argparse

from tally.report import format_report, in_month, spending_by_category
from tally.statements import read_folder

parser = argparse.ArgumentParser(prog="tally")
parser.add_argument("month", help="such as 2026-03")
parser.add_argument("--statements", default="statements", help="the folder of CSV files")
arguments = parser.parse_args()

transactions = in_month(read_folder(arguments.statements), arguments.month)
print(format_report(spending_by_category(transactions)))
""",
    "tests/__init__.py": "",
    "tests/test_tally.py": """\
import unittest
from datetime import date

from tally.categories import category_of
from tally.report import in_month, spending_by_category
from tally.statements import Transaction, parse_amount


def paid(payee, amount, day=date(2026, 3, 2)):
    return Transaction(day, "TX-1", payee, parse_amount(amount))


class Tally(unittest.TestCase):
    def test_thousands_separator(self):
        self.assertEqual(parse_amount("-1.250,00"), -1250)

    def test_category_ignores_case(self):
        self.assertEqual(category_of(paid("Corner Market", "-5,00")), "groceries")

    def test_unknown_payee_is_unsorted(self):
        self.assertEqual(category_of(paid("KIOSK 12", "-5,00")), "unsorted")

    def test_other_months_are_left_out(self):
        self.assertEqual(in_month([paid("CAFE", "-3,00", date(2026, 2, 28))], "2026-03"), [])

    def test_income_is_not_spending(self):
        self.assertEqual(spending_by_category([paid("PAYROLL", "3.100,00")]), {})
""",
    "README.md": "# tally\n\nMonthly spending from bank statements: `python -m tally 2026-03`.\n",
}

_SHOPS = {  # the usual price in cents
    "CORNER MARKET 0412": 2400,
    "FARM MARKET STALL 7": 1300,
    "STATION BAKERY": 450,
    "HARBOUR CAFE": 600,
    "NOODLE BAR WEST": 1500,
    "CITY TRANSIT TICKET": 290,
    "NATIONAL RAIL ONLINE": 3400,
    "HARDWARE DEPOT 31": 2100,
    "CURRENT AFFAIRS WEEKLY": 690,
    "TRAILHEAD OUTDOOR SHOP": 3900,
    "PHARMACY AT THE PARK": 1100,
}


def statements() -> dict[str, str]:
    """Three exports, of which the last two overlap."""
    chance, rows = random.Random(7), []
    for month in (1, 2, 3):
        for day in range(1, 29):
            shops = chance.choices(list(_SHOPS), [6, 2, 6, 5, 2, 8, 1, 1, 1, 1, 1], k=4)
            entries = [(shop, -round(_SHOPS[shop] * chance.uniform(0.5, 1.6))) for shop in shops]
            entries += {
                1: [("RENT FLAT 4B", -125_000)],
                15: [("GREEN POWER CO", -8_450)],
                19: [("HARDWARE DEPOT 31 REFUND", 1_999)],
                25: [("PAYROLL", 340_000)],
            }.get(day, [])
            for payee, cents in entries:
                amount = f"{cents / 100:,.2f}".translate(str.maketrans(",.", ".,"))
                rows.append(f"2026-0{month}-{day:02};TX-{80_000 + len(rows)};{payee};{amount}\n")
    periods = {
        "01": ("2026-01", "2026-02"),
        "02": ("2026-02", "2026-03-04"),
        "03": ("2026-03", "2026-04"),
    }
    return {
        f"statements/2026-{name}.csv": "Booked;Reference;Payee;Amount\n"
        + "".join(row for row in rows if start <= row < end)
        for name, (start, end) in periods.items()
    }
