"""What a fold keeps of tool results that are data."""

import json
import re

import pytest

ORDER = (
    '{"order_id": "#W2378156", "status": "delivered", "paid": 310.50, "gift": false,'
    ' "items": [{"name": "Desk Lamp", "item_id": "7453605304", "price": 150.00}]}'
)


def test_a_record_is_quoted_whole_with_its_amounts(history):
    history.user("My lamp is broken.").call("get_order", ORDER, order_id="#W2378156")
    assert history.section("What happened").endswith(
        "[m3] get_order order_id: #W2378156"
        " → {order_id=#W2378156 status=delivered paid=310.50 gift=false"
        ' items=[{name="Desk Lamp" item_id=7453605304 price=150.00}]}\n```'
    )


def test_a_record_that_is_fetched_again_replaces_the_old_one(history):
    history.user("Cancel it.").call("get_order", ORDER, order_id="#W2378156")
    history.call("get_order", ORDER.replace("delivered", "returned"), order_id="#W2378156")
    excerpts = history.section("What happened")
    assert "status=returned" in excerpts and "delivered" not in excerpts


def listing(numbers=range(100, 130)):
    room = {"view": "over the courtyard", "breakfast": "served from seven until ten o'clock"}
    return json.dumps([{"room_id": f"RM{n}7", **room, "price": 900 + n} for n in numbers])


def test_a_long_listing_is_quoted_by_whole_entries(history):
    history.user("A room, please.").call("find_rooms", listing(), city="Porto")
    entries = [
        line for line in history.section("What happened", 900).split("\n") if "room_id" in line
    ]
    assert 0 < len(entries) < 30
    assert all(f"price={900 + int(line.partition('=RM')[2][:3])}}}" in line for line in entries)


def test_ids_that_are_not_quoted_stand_under_their_record(history):
    free = re.sub(r', "price": \d+', "", listing())
    history.user("A room, please.").call("find_rooms", free, city="Porto")
    text = history.fold(room=500).text
    assert "\n[m3] find_rooms: RM1" in text
    assert all(f"RM{n}7" in text for n in range(100, 130))


def test_amounts_that_are_not_quoted_stand_beside_their_ids(history):
    history.user("A room, please.").call("find_rooms", listing(), city="Porto")
    table = history.section("Amounts in results, by id", 600)
    assert "price: [m3] RM" in table
    assert "RM1207 1020," in table


def test_newer_amounts_leave_room_for_older_ids(history):
    history.user("A room, please.").call("find_rooms", listing(), city="Porto")
    for turn in range(10):
        history.call("wait", "Still here.", turn=str(turn))
    history.call("find_rooms", listing(range(200, 230)), city="Braga")
    text = history.fold(room=400).text
    assert all(f"RM{n}7" in text for n in [*range(100, 130), *range(200, 230)])


def test_an_amount_that_is_quoted_is_not_listed_again(history):
    history.user("My lamp is broken.").call("get_order", ORDER, order_id="#W2378156")
    assert history.fold().text.count("150.00") == 1


def test_a_record_with_a_credential_does_not_give_it_away(history):
    account = {"user": "ops", "password": "plain words here", "api_key": "Zq8Lm2Xv9Tb4Nc7Rd1Wf"}
    text = history.user("Look.").call("get_account", json.dumps(account), user="ops").fold().text
    assert "plain words" not in text and "Zq8Lm2" not in text


@pytest.mark.parametrize(
    "output", ["[" * 5_000, "[" * 400 + "]" * 400, "[]", "{}", "[1, 2", '["\\ud800"]']
)
def test_odd_json_still_folds(history, output):
    assert "Look." in history.user("Look.").call("get", output, what="all").fold().text


def test_a_tool_that_only_sounds_like_planning_keeps_its_result(history):
    history.user("Upgrade me.").call("change_plan", ORDER, plan="premium")
    text = history.fold().text
    assert "paid=310.50" in text and "The assistant's plan" not in text


def test_ids_that_a_list_of_tasks_was_given_are_kept(history):
    tasks = [{"title": "Call the plumber", "status": "open"}]
    history.user("Add it.").call("add_tasks", '[{"id": "TK-80115"}]', tasks=tasks)
    assert "TK-80115" in history.fold().text
