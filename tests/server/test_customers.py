"""One proxy for a product's customers: owners by header, the admin API and monitoring."""

from urllib.parse import quote

import httpx2
import pytest

from support.conversation import Conversation, http
from support.team import TOKEN

ADMIN = "an-admin-token-for-tests"


def customer(url, owner, words="My order is A-1047."):
    talk = Conversation("chat", url)
    talk.headers |= {"x-fanfold-owner": owner.encode("latin-1"), "x-fanfold-token": TOKEN}
    talk.ask(words)
    return talk


def admin(url, method, path, status=200, token=ADMIN, **options):
    headers = {"authorization": f"Bearer {token}"}
    response = http.request(method, f"{url}/fanfold/admin{path}", headers=headers, **options)
    assert response.status_code == status, response.text
    return response.json()


@pytest.fixture(params=["", "box"], ids=["loopback", "shared"])
def url(serve_plain, request):
    return serve_plain(token=TOKEN, admin_token=ADMIN, allowed_hosts=request.param).url


@pytest.mark.parametrize("owner", ["ada", "shop/José {7}%41?"])
def test_an_admin_lists_exports_pins_and_erases(url, provider, owner):
    talk, path = customer(url, owner), f"/owners/{quote(owner, safe='')}"
    customer(url, "bo")
    assert {"owner": owner, "conversations": 1} in admin(url, "GET", "/owners")
    assert admin(url, "GET", f"{path}/usage")["total"]["calls"] == 1
    [listed] = admin(url, "GET", f"{path}/conversations")
    assert listed["title"] == "My order is A-1047."
    one = f"{path}/conversations/{listed['id']}"
    assert admin(url, "GET", one)["messages"] == provider.requests[0].json["messages"]

    pin = {"text": "Ships to Lisbon."}
    assert admin(url, "POST", f"{one}/pins", json=pin) == {"pins": [pin["text"]]}
    talk.user("Go on.").work(20).send()
    assert pin["text"] in provider.last.fold
    assert admin(url, "DELETE", f"{one}/pins", json=pin) == {"pins": []}

    assert admin(url, "DELETE", one)["conversations"] == [listed["id"]]
    admin(url, "GET", one, 404)
    customer(url, owner, "Another matter.")
    [other] = admin(url, "GET", f"{path}/conversations")
    assert admin(url, "DELETE", path)["conversations"] == [other["id"]]
    assert admin(url, "GET", "/owners") == [{"owner": "bo", "conversations": 1}]


def test_bad_calls_name_their_cause_and_change_nothing(url):
    customer(url, "ada")
    [listed] = admin(url, "GET", "/owners/ada/conversations")
    admin(url, "DELETE", f"/owners/bo/conversations/{listed['id']}", 404)
    admin(url, "DELETE", "/owners/ada/conversations/", 404)
    pins = f"/owners/ada/conversations/{listed['id']}/pins"
    assert "`text`" in admin(url, "POST", pins, 400, json={})["error"]["message"]
    assert "empty" in admin(url, "POST", pins, 400, json={"text": " "})["error"]["message"]
    assert admin(url, "GET", "/owners/ada/conversations") == [listed]


def test_neither_the_token_nor_the_owner_reaches_the_provider(url, provider):
    customer(url, "ada")
    assert not [name for name in provider.last.headers if "fanfold" in name.lower()]


def test_the_clients_token_is_no_admins(url):
    for method, path in (("GET", "/owners"), ("DELETE", "/owners/ada")):
        for token in (TOKEN, "wrong"):
            admin(url, method, path, 401, token)


def test_without_its_token_the_admin_api_is_off(serve_plain):
    refused = admin(serve_plain(token=TOKEN).url, "GET", "/owners", 404, TOKEN)
    assert "FANFOLD_ADMIN_TOKEN" in refused["error"]["message"]


def test_the_console_of_a_shared_server_is_the_admins(serve_plain):
    server = serve_plain(token=TOKEN, admin_token=ADMIN, allowed_hosts="box")
    assert server.console.endswith("?open=$FANFOLD_ADMIN_TOKEN")
    with httpx2.Client(base_url=server.url, follow_redirects=True, trust_env=False) as browser:
        assert browser.get(f"/fanfold/?open={TOKEN}").status_code == 401
        assert browser.get(f"/fanfold/?open={ADMIN}").status_code == 200


def test_health_and_metrics_need_no_team(serve_plain):
    url = serve_plain().url
    customer(url, "ada").user("Go on.").work(20).send()
    assert http.get(f"{url}/fanfold/health").json() == {"alive": True}
    assert http.get(f"{url}/fanfold/ready").json() == {"ready": True}
    metrics = http.get(f"{url}/fanfold/metrics").text
    assert 'fanfold_requests_total{route="proxy",status="200"} 2.0' in metrics
    assert 'fanfold_events_total{kind="compacted"} 1.0' in metrics
    assert "ada" not in metrics


def test_metrics_need_the_token_where_there_is_one(url):
    assert http.get(f"{url}/fanfold/metrics").status_code == 401
    assert http.get(f"{url}/fanfold/metrics", headers={"x-fanfold-token": TOKEN}).is_success


@pytest.mark.parametrize("path", ["/v1/models", "/fanfold/mcp"])
@pytest.mark.parametrize("header", ["host", "origin"])
def test_a_refused_host_is_named_with_the_remedy(url, path, header):
    value = f"{'http://' * (header == 'origin')}host.docker.internal:8787"
    refused = http.get(url + path, headers={header: value})
    assert refused.status_code == 403
    assert "'host.docker.internal'" in refused.text
    assert "--allowed-hosts" in refused.text


def test_list_and_usage_say_when_other_owners_have_data(serve_plain, cli):
    server = serve_plain()
    for owner in "abcdefg":
        customer(server.url, owner)
    server.context.flush()
    for command in ("list", "usage"):
        said = " ".join(cli(command).out.split())
        assert "Other owners have data: a, b, c, d, e and 2 more. Choose one with --owner" in said
        assert "No conversations yet" not in said
        assert "Other owners have data: b, " in cli(command, "--owner", "a").err
