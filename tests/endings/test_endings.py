"""A reply ends in each way, through each door and in each dialect.

Each ending checks what the person sees, what the model is told next, and what is booked.
"""

import time
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from fanfold.agent.unfinished import REASONS
from fanfold.archive import tables
from fanfold.archive.database import Archive
from fanfold.archive.spending import read_balance
from fanfold.models.prices import find_prices
from fanfold.models.tokens import count_text
from fanfold.settings import Settings
from support import Call, Gate, Reply, Usage, wait_for

SILENCE = "The provider has sent nothing for over a minute."
USAGE = Usage(700, 30)


class Scene:
    """Runs the endings one after another, so that the door starts only twice."""

    def __init__(self, door, provider, archive):
        self.door, self.provider, self.archive = door, provider, archive

    def stop(self):
        self.begin("stop", Reply("Apples come first, and pears come after", pause=Gate()))
        self.door.see("Apples")
        self.door.stop()
        self.check_unfinished("stopped", "Apples", never="after")
        self.check_booked(cut=1)

    def drop(self):
        def dropped(request):
            reply = Reply("Beets come first, and leeks come after", pause=(gate := Gate()))
            whole = self.provider._resolve(reply, request)
            return replace(whole, body=(*whole.body[: whole.body.index(gate)], None))

        self.begin("drop", dropped)
        self.check_unfinished("failed", "Beets", never="after")
        self.check_booked(cut=1)

    def hang(self):
        self.begin("hang", Reply("Late, but whole.", usage=USAGE, gate=(gate := Gate())))
        self.door.see(SILENCE)
        gate.set()
        self.door.see_finished("Late, but whole.")
        self.check_booked(whole=1)

    def length(self):
        half_a_call = Call("recall", {"query": "never run"})
        self.begin("length", Reply("Cherries and", [half_a_call], stop="length", usage=USAGE))
        self.check_unfinished("length", "Cherries and", never="never run")
        assert not self.door.is_fleet or self.door.answer == "Cherries and The rest of length."
        self.check_booked(whole=2)

    def refusal(self):
        self.begin("refusal", Reply("Dates, I won't", stop="refusal", usage=USAGE))
        self.check_unfinished("refused", "Dates, I won't")
        self.check_booked(whole=2)

    def empty(self):
        self.begin("empty", Reply("", usage=USAGE))
        self.check_unfinished("empty", "")
        self.check_booked(whole=2)

    def kill(self):
        self.begin("kill", Reply("Figs come first, and limes come after", pause=Gate()))
        self.door.see("Figs")
        wait_for(lambda: self.rows("SELECT 1 FROM drafts WHERE text LIKE 'Figs%'"))
        self.door.kill()
        self.door.see("Figs")
        if not self.door.is_fleet:  # a run goes on by itself
            self.door.see_unfinished()
            self.door.carry_on()
        self.door.see_finished("The rest of kill.")
        self.door.see(REASONS["crashed"][1:])
        self.check_told("crashed", "Figs", never="after")
        self.check_booked(cut=1)

    def begin(self, name, reply):
        self.name, self.booked_before = name, len(self.booked())
        self.began, self.asked_before = time.monotonic(), len(self.provider.requests)
        self.provider.default = Reply(f" The rest of {name}.", usage=USAGE)
        self.provider.script(reply)
        self.door.send(f"End by {name}.")

    def check_unfinished(self, ending, text, never=None):
        self.door.see(text)
        self.door.see(REASONS[ending][1:])
        self.door.see_unfinished()
        self.door.carry_on()
        self.door.see_finished(f"The rest of {self.name}.")
        self.check_told(ending, text, never)

    def check_told(self, ending, text, never):
        told = self.provider.last.text.rpartition(f"End by {self.name}.")[2]
        reply, mark, instruction = told.partition(f"[Unfinished: {REASONS[ending]}.]")
        assert (text in reply, bool(mark), "<system-reminder>" in instruction) == (True,) * 3
        assert not (never and never in told)
        assert not self.provider.invalid

    def check_booked(self, whole=1, cut=0):
        """A whole call is booked as the provider counted it, and a cut one as an estimate."""
        wait_for(lambda: len(self.booked()) >= self.booked_before + whole + cut)
        calls = self.booked()[self.booked_before :]
        assert [call.purpose for call in calls] == ["estimate"] * cut + ["reply"] * whole
        assert [(call.input, call.output) for call in calls[cut:]] == [(700, 30)] * whole
        rates = find_prices(calls[0].model, Settings()).rates()
        for call in calls:
            assert call.output_cost == pytest.approx(call.output * rates.output / 1e6)
            assert call.input_cost + call.cache_write_cost > 0
        for call in calls[:cut]:
            sent = count_text(self.provider.requests[self.asked_before].text)
            assert sent / 2 < call.input < sent * 2 + 2_000
            fastest = 3_000 if rates.output < 5 else 400  # tokens a second
            assert fastest <= call.output <= fastest * (time.monotonic() - self.began + 3)
        if self.door.is_fleet:
            self.check_charged(sum(map(cost, calls)), sum(map(cost, calls[:cut])))
        else:
            calls = self.booked()
            self.door.see_cost(sum(map(cost, calls)), any(c.purpose == "estimate" for c in calls))

    def check_charged(self, spent, estimated):
        """A run's account is charged what its conversation shows, and holds nothing more."""
        account = "run " + self.door.page.url.rpartition("/")[2]
        wait_for(lambda: not self.read(lambda db: read_balance(db, account, None)).held)
        balance = self.read(lambda db: read_balance(db, account, None))
        assert balance.spent - balance.estimated == pytest.approx(spent - estimated)
        if self.name == "kill":  # its hold's lease and its draft were last written at other moments
            assert estimated / 4 < balance.estimated < estimated * 4
        else:
            assert balance.estimated == pytest.approx(estimated)
        self.door.see_cost(balance.spent, balance.estimated)

    def booked(self):
        return self.rows(tables.calls.select().order_by("id")) if self.archive.exists() else []

    def rows(self, query):
        query = sa.text(query) if isinstance(query, str) else query
        return self.read(lambda db: db.execute(query).all())

    def read(self, work):
        with closing(Archive(self.archive)) as archive, archive.reading() as db:
            return work(db)


def cost(call):
    return call.input_cost + call.cache_read_cost + call.cache_write_cost + call.output_cost


def test_a_reply_that_ends_in_each_way(door, provider, home):
    scene = Scene(door, provider, home / "archive.db")
    for ending in ("stop", "drop", "hang", "length", "refusal", "empty", "kill"):
        getattr(scene, ending)()
    assert scene.rows("SELECT * FROM drafts") == []
