"""Proxies that die at any moment, and proxies that share an archive."""

import random
import time

from faults.load import FLAGS, Load
from faults.sizes import rounds

from fanfold import Context
from support import Conversation


@rounds(2, 200)
def test_after_a_kill_every_ref_that_was_sent_resolves(serve_process, provider, home, rounds):
    chance = random.Random(0)
    with Load(provider) as load:
        for kill in range(rounds):
            proxy = serve_process(*FLAGS)
            load.urls = [proxy.url]
            load.wait(chance.randrange(20) if kill else 50)
            time.sleep(chance.random() / 20)
            proxy.kill()
            proxy.wait()
            load.urls = []
            assert "Traceback" not in proxy.log and "can't be used" not in proxy.log
            if chance.random() < 0.5:  # otherwise the next proxy is the first to open it
                load.check(home / "archive.db")
    load.check(home / "archive.db")
    print(f"\n{rounds} kills: {dict(load.counts)}")
    assert load.counts["refs"] > rounds and not load.counts["folds without refs"]


@rounds(1, 20)
def test_two_proxies_and_the_commands_share_an_archive(serve_process, provider, home, cli, rounds):
    proxies = [serve_process(*FLAGS) for _ in range(2)]  # both try to create it
    with Load(provider) as load:
        load.urls = [proxy.url for proxy in proxies]
        for number in range(rounds):
            load.wait(50)
            with Context.stored() as context:
                doomed = context.prepare(Conversation("chat").user(f"Aside {number}").body())
                id = doomed.conversation
            for command in (["list"], ["search", "task"], ["pin", id, "Mind."], ["usage"]):
                assert cli(*command).status == 0, command
            deleted = cli("delete", id, "--yes")
            assert deleted.status == 0 or "deleted, but" in deleted.err
    for proxy in proxies:
        proxy.terminate()
        assert proxy.wait() == 0 and "Traceback" not in proxy.log
    load.check(home / "archive.db")
    print(f"\nTwo proxies: {dict(load.counts)}")
    with Context.stored() as context:
        billed = context.read(lambda db: db.exec_driver_sql(_REPLIES).scalar())
    assert billed == load.counts["requests"] and load.counts["refs"]


_REPLIES = "SELECT count(*) FROM calls WHERE purpose = 'reply'"
