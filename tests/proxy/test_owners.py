import pytest

from support import Conversation


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_an_owners_name_need_not_be_ascii(serve, provider, encoding):
    proxy = serve(budget=3_000, summary={"enabled": False})
    talk = Conversation("chat", proxy.url).user("Read them.").work(20)
    talk.headers["x-fanfold-owner"] = "José".encode(encoding)
    talk.send()
    assert provider.last.fold
    assert len(proxy.context.conversations(owner="José")) == 1
