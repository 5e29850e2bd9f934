"""Writes session.json. The words are scripted; every read, edit and command really runs."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tally import CODE, statements

SYSTEM = (
    "You are a coding agent in the user's repository. Read a file before you edit it, keep "
    "changes small, and check your work by running it."
)
TOOLS = {
    "read": ("Read a file, with line numbers.", ["path"]),
    "edit": ("Replace one exact passage in a file.", ["path", "old_string", "new_string"]),
    "bash": ("Run a shell command in the repository.", ["command"]),
}
READER, RULES, REPORT = "tally/statements.py", "tally/categories.py", "tally/report.py"
MAIN, TESTS = "tally/__main__.py", "tests/test_tally.py"
RUN_TESTS, MARCH = "python -m unittest -v", "python -m tally 2026-03"


class Session:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.messages = [{"role": "system", "content": SYSTEM}]
        for name, text in (CODE | statements()).items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)
        self.run("git init -q && git add .")

    def user(self, text):
        self.messages.append({"role": "user", "content": text})

    def say(self, text):
        self.messages.append({"role": "assistant", "content": text})

    def read(self, path, why=None):
        self.call("read", [path], self.run(f"cat -n {path}"), why)

    def edit(self, path, old, new, why=None):
        text = (self.folder / path).read_text()
        assert text.count(old) == 1, old
        (self.folder / path).write_text(text.replace(old, new))
        self.call("edit", [path, old, new], f"Edited {path}.", why)

    def add_test(self, name, *lines, why=None):
        last = "    def test_income_is_not_spending(self):\n"
        body = "".join(f"        {line}\n" for line in lines)
        self.edit(TESTS, last, f"    def test_{name}(self):\n{body}\n{last}", why)

    def bash(self, command, why=None):
        output = self.run(command)
        self.call("bash", [command], output, why)
        return output

    def run(self, command):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
        done = subprocess.run(
            f"({command}) 2>&1",
            shell=True,
            cwd=self.folder,
            env={"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"},
            capture_output=True,
            text=True,
        )
        output = re.sub(r" in \d\.\d+s", " in 0.004s", done.stdout.replace(f"{self.folder}/", ""))
        return output + (f"Exit code: {done.returncode}" if done.returncode else "")

    def call(self, tool, values, output, why):
        id = f"call_{len(self.messages):04}"
        arguments = json.dumps(dict(zip(TOOLS[tool][1], values, strict=True)))
        call = {"id": id, "type": "function", "function": {"name": tool, "arguments": arguments}}
        self.messages.append({"role": "assistant", "content": why, "tool_calls": [call]})
        self.messages.append({"role": "tool", "tool_call_id": id, "content": output})


def total(report):
    return report.split()[-1]


def find_the_duplicates(s):
    s.user(
        "The March report is more than a thousand too high. Find out why and fix it. Never edit "
        "anything under statements/, those are the bank's originals. Standard library only."
    )
    s.bash("git ls-files | xargs wc -l", "I'll start with the layout, then reproduce the figure.")
    before = s.bash(MARCH)
    for path in (MAIN, REPORT, READER, RULES):
        s.read(path)
    s.read("statements/2026-03.csv", "Rent alone is over twice 1,250. Is it booked twice?")
    s.read("statements/2026-02.csv", "Only once in March's file. February's is the longest.")
    s.bash("cut -d';' -f2 statements/*.csv | sort | uniq -d", "It runs on to 3 March.")
    s.say(
        "February's export runs to 3 March, so those three days, rent included, are in two files "
        "and `read_folder` counts them twice. I can\n\n1. drop repeats of the bank's reference, "
        "or\n2. ignore rows outside the month in a file's name.\n\nThe first also works if a file "
        "is renamed. Which do you want?"
    )
    s.user("1. And always write the failing test first.")
    s.read(TESTS)
    s.edit(TESTS, "Transaction, parse_amount", "Transaction, parse_amount, read_folder")
    s.add_test(
        "overlapping_exports_count_once",
        'references = [t.reference for t in read_folder("statements")]',
        "self.assertEqual(len(references), len(set(references)))",
    )
    s.bash(RUN_TESTS)
    s.edit(
        READER,
        '    transactions = []\n    for path in sorted(Path(folder).glob("*.csv")):\n'
        "        transactions.extend(read_statement(path))\n    return sorted(transactions, ",
        '    by_reference = {}  # exports overlap\n    for path in sorted(Path(folder).glob("*.csv'
        '")):\n        by_reference.update((t.reference, t) for t in read_statement(path))\n'
        "    return sorted(by_reference.values(), ",
        "It fails as it should. Now the fix.",
    )
    s.bash(RUN_TESTS)
    s.say(f"Fixed: March goes from {total(before)} to {total(s.bash(MARCH))}. The tests pass.")


def find_the_cents(s):
    s.user("Closer. January has no overlap but is still a few cents under what the bank says.")
    s.bash("python -m tally 2026-01")
    s.read("statements/2026-01.csv")
    s.bash(
        "python -c \"\nfrom tally.statements import *\nfor t in read_folder('statements'):\n"
        "    if int(-t.amount * 100) != round(-t.amount * 100):\n"
        '        print(t.booked, t.reference, t.payee, t.amount, -t.amount * 100)"',
        "The rows look fine. I suspect `int()` on a float in `spending_by_category`.",
    )
    s.add_test(
        "no_cent_is_lost",
        'self.assertEqual(spending_by_category([paid("CAFE", "-4,35")]), {"eating out": 435})',
        why="Each of those loses a cent. Test first.",
    )
    s.bash(RUN_TESTS)
    s.edit(READER, "from pathlib", "from decimal import Decimal\nfrom pathlib")
    s.edit(READER, "amount: float", "amount: Decimal")
    s.edit(READER, "return float(", "return Decimal(")
    s.bash(RUN_TESTS)
    january = total(s.bash("python -m tally 2026-01"))
    s.say(f"4.35 * 100 is 434.99… as a float. With `Decimal`, January is {january}. Commit it?")


def sort_the_payees(s):
    s.user(
        "No, don't ever commit, I review the diff myself. Money must never be a float in this "
        "repo. Next: why is rent not exactly 1250.00?"
    )
    s.bash("grep -n -e RENT -e RAIL statements/*.csv", "Something else must match those rules.")
    s.read(RULES)
    s.add_test(
        "rules_match_whole_words",
        'self.assertEqual(category_of(paid("CURRENT AFFAIRS WEEKLY", "-6,90")), "unsorted")',
        'self.assertEqual(category_of(paid("TRAILHEAD OUTDOOR SHOP", "-39,00")), "unsorted")',
        why="CURRENT contains RENT, and TRAILHEAD contains RAIL.",
    )
    s.bash(RUN_TESTS)
    s.edit(RULES, "payee = transaction.payee.upper()", "words = transaction.payee.upper().split()")
    s.edit(RULES, "if needle in payee:", "if needle in words:")
    s.bash(RUN_TESTS)
    s.edit(REPORT, "{cents / 100:", "{Decimal(cents) / 100:", "One float is left, in the report.")
    s.edit(REPORT, "import defaultdict\n", "import defaultdict\nfrom decimal import Decimal\n")
    s.bash("for month in 01 02 03; do python -m tally 2026-$month; echo; done")
    s.say("Rules matched inside words. They match whole words now, and rent is 1250.00 each month.")


def net_the_refunds(s):
    s.user("Refunds should reduce their category. Keep the report's columns as they are though.")
    s.bash("grep -v ';-' statements/*.csv", "First, what kinds of incoming money are there?")
    s.read(REPORT)
    s.add_test(
        "refund_reduces_its_category",
        'bought, returned = paid("HARDWARE", "-50,00"), paid("HARDWARE REFUND", "19,99")',
        'self.assertEqual(spending_by_category([bought, returned]), {"home": 3001})',
    )
    s.bash(RUN_TESTS)
    s.edit(REPORT, "if transaction.amount < 0:", 'if category_of(transaction) != "income":')
    s.bash(RUN_TESTS)
    s.bash("grep HARDWARE statements/*.csv", "I'll check the home category against the rows.")
    march = total(s.bash(MARCH))
    s.bash("git diff")
    s.bash("git status --short")
    s.say(
        f"Refunds are netted, and March is {march}. Nothing is committed. Three payees are still "
        "unsorted: the pharmacy, the weekly and the outdoor shop. Shall I add rules for them?"
    )
    s.user("Yes: health, reading and hobbies.")


def schema(name, description, keys):
    properties = {key: {"type": "string"} for key in keys}
    parameters = {"type": "object", "properties": properties, "required": keys}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        session = Session(folder)
        for part in (find_the_duplicates, find_the_cents, sort_the_payees, net_the_refunds):
            part(session)
    tools = [schema(name, *about) for name, about in TOOLS.items()]
    request = {"model": "gpt-5", "tools": tools, "messages": session.messages}
    text = json.dumps(request, indent=1, ensure_ascii=False) + "\n"
    Path(__file__).with_name("session.json").write_text(text, encoding="utf-8")
