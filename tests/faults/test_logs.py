"""No deletion reaches a log, so no log quotes a conversation."""

from fanfold import Context
from fanfold.cli.logs import log_to_home
from fanfold.folding.ledger.writer import Ledger
from support import Conversation


def test_sentences_removed_from_a_narrative_are_not_logged():
    log = log_to_home(verbose=True)
    narrative = "The importer is half done. The fault is in src/quixotic_marmalade.py."
    context = Context(budget=3000, summariser=lambda _: narrative, summary_wait=True)
    view = context.prepare(Conversation("chat").user("Fix the importer.").work(30).body())
    assert any("quixotic" in str(event) for event in context.events(view))
    assert "narrative" in log.read_text() and "quixotic" not in log.read_text()


def test_a_fault_is_logged_without_its_own_message(serve, monkeypatch, caplog):
    log, word = log_to_home(verbose=True), "quixotic"
    monkeypatch.setattr(Ledger, "write", lambda *_: {}[word])
    Conversation("chat", serve(budget=3000).url).user("Fix it.").work(30).send()
    assert "KeyError" in log.read_text() and word not in log.read_text()
    caplog.clear()  # this crash was meant
