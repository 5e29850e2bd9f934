"""Which conversations' ledgers read along, so that their folds have little left to do."""

import time
import weakref

from fanfold.engine.request.transient import lasting_length
from fanfold.engine.state.rewrites import volatile_depth
from fanfold.engine.state.threads import Thread
from fanfold.folding.ledger.writer import Ledger

MOST_LEDGERS = 64  # each takes more memory than the history that it has read
IDLE = 300.0  # seconds, after which one makes way


class Studies:
    """For the background thread alone.

    A ledger in use is never displaced: in a crowd, each would be read anew at every request.
    """

    def __init__(self) -> None:
        self._used: weakref.WeakKeyDictionary[Thread, float] = weakref.WeakKeyDictionary()

    def read_along(self, thread: Thread) -> None:
        if thread in self._used or self._make_room():
            self._used[thread] = time.monotonic()
            with thread.ledger_lock:
                # With an earlier history than a fold's, or a passing end, it would start over.
                history = thread.history
                depth = volatile_depth(thread.identity.rewrites, len(history))
                if (stable := lasting_length(history.items) - depth) > 0:
                    thread.ledger_for(history, stable).observe(history.items[:stable])
        else:
            thread.ledger = Ledger()  # its next fold reads the originals again

    def _make_room(self) -> bool:
        if len(used := dict(self._used)) < MOST_LEDGERS:
            return True
        idlest = min(used, key=used.__getitem__)
        if idle := time.monotonic() - used[idlest] >= IDLE:
            del self._used[idlest]
            idlest.ledger = Ledger()
        return idle
