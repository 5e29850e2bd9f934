"""A team's server with two workspaces in it, and people to call it as."""

import contextlib

from support.conversation import Conversation, http
from support.doors import on_thread

PROVIDER_KEY = "the-servers-own-provider-key"
TOKEN = "an-access-token-for-tests"

# The workspace and role of each.
PEOPLE = {
    "admin": ("north", "admin"),
    "member": ("north", "member"),
    "colleague": ("north", "member"),
    "outsider": ("south", "admin"),
}


class Caller:
    """Someone with a key. `person` is None for a stranger."""

    def __init__(self, url, key, person=None):
        self.url, self.key, self.person = url, key, person

    def request(self, method, path, **options):
        headers = {"authorization": f"Bearer {self.key}"} if self.key else {}
        headers |= {"origin": self.url} | options.pop("headers", {})
        return http.request(method, self.url + path, headers=headers, **options)

    def api(self, method, path, body=None, status=200):
        response = self.request(method, f"/fanfold/api{path}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    def conversation(self, dialect="chat", **fields):
        conversation = Conversation(dialect, self.url, **fields)
        conversation.headers["authorization"] = f"Bearer {self.key}"
        return conversation

    def at(self, url):
        """The same person, at another replica."""
        return Caller(url, self.key, self.person)


def sign_in(tab, caller, path):
    tab.context.clear_cookies()
    tab.goto(f"{caller.url}/fanfold/sign-in")
    tab.locator("[name=key]").fill(caller.key)
    tab.keyboard.press("Enter")
    tab.get_by_role("link", name="Members").wait_for()
    tab.goto(f"{caller.url}/fanfold{path}")


def populate(database, url=""):
    """Makes the workspaces, and returns a `Caller` for each of `PEOPLE`."""
    from fanfold.archive.database import Archive
    from fanfold.archive.optional_tables import OptionalTables
    from fanfold.team import keys, people, tables

    callers = {}
    with contextlib.closing(Archive(database)) as archive:  # noqa: SIM117
        with OptionalTables(archive, tables.metadata).writing() as db:
            for workspace in ("north", "south"):
                people.add_workspace(db, workspace)
            for name, (workspace, role) in PEOPLE.items():
                person = people.add_person(db, workspace, f"The {name}", role)
                callers[name] = Caller(url, keys.issue(db, person.id), person)
    return callers


class TeamServer:
    """In this process. Each of `PEOPLE` is an attribute; `parts` go to `serving_team`."""

    def __init__(self, database, *parts, **settings):
        from fanfold.engine import Context
        from fanfold.team.server import serving_team

        self.context = Context(archive=database, **settings)
        self._stack = contextlib.ExitStack()
        self._stack.callback(self.context.close)
        serving = serving_team(self.context, 0, *parts, lambda team: setattr(self, "team", team))
        self.url = self._stack.enter_context(on_thread(serving))
        vars(self).update(populate(database, self.url))

    def stop(self):
        self._stack.close()
