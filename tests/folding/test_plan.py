import pytest

from fanfold.folding.plan import Room, plan_fold


@pytest.mark.parametrize(
    ("tool_window", "least", "most"), [(None, 1, 3), (10, 10, 10), (90, 20, 30)]
)
def test_recent_results_stay_whole_if_they_fit(history, tool_window, least, most):
    history.user("Go.")
    for n in range(90):
        history.call("bash", "word " * 500, command=f"run {n}")
    plan = plan_fold(history, Room(40_000, 100_000), tool_window=tool_window)
    assert least <= sum(item.has("result") for item in history[plan.cut :]) <= most
    assert history[plan.cut].has("call")
    assert plan.clip_to is None


def test_a_long_tail_leaves_room_for_the_users_words(history):
    history.user("Go.").assistant("Ok.").user("More.").call("bash", "word " * 1_500, command="run")
    plan = plan_fold(history, Room(2_000, 100_000))
    assert plan.ledger + plan.spare == 1_000
