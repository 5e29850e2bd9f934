"""Every setting: its type, its default, how it is read and what it means."""

from collections.abc import Iterator
from enum import IntEnum
from functools import cache, cached_property
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec

from fanfold.dialects import DIALECT_NAMES, DialectName
from fanfold.paths import home
from fanfold.settings import values as v
from fanfold.settings.providers import PROVIDERS

Strategy = Literal["summarize", "truncate", "clear", "prompt"]
OnFailure = Literal["continue", "stop"]
Scope = Literal["conversation", "all"]
Layout = Literal["layered", "single"]
Period = Literal["day", "week", "month"]
LogFormat = Literal["text", "json"]
PresetName = Literal["goose", "rousseau", "agentsfleet"]

_DIALECTS = f"{', '.join(DIALECT_NAMES[:-1])} or {DIALECT_NAMES[-1]}"


class About(NamedTuple):
    read: v.Reader
    help: str


def _choice(literal: Any) -> v.Reader:
    return v.one_of(*get_args(literal))


class Layer(IntEnum):
    """Where a value can come from. The higher wins."""

    DEFAULT = 0
    PRESET = 1
    FILE = 2
    VARIABLE = 3
    GIVEN = 4


class Source(NamedTuple):
    layer: Layer
    label: str


DEFAULT = Source(Layer.DEFAULT, "default")
GIVEN = Source(Layer.GIVEN, "flag or argument")


class SettingsTable(msgspec.Struct, frozen=True, kw_only=True):
    pass


class SummarySettings(SettingsTable, frozen=True):
    enabled: Annotated[bool, About(v.switch, "Add a model-written narrative to each fold.")] = True
    prompt: Annotated[
        str, About(v.text, "What to ask the summariser. Empty means the default.")
    ] = ""
    words: Annotated[int, About(v.count, "The longest narrative to ask for, in words.")] = 1200
    model: Annotated[
        str | None, About(v.name, "A summariser other than the conversation's own model.")
    ] = None
    url: Annotated[str | None, About(v.url_or_none, "The summariser's address.")] = None
    key_variable: Annotated[
        str | None, About(v.variable, "The environment variable that holds the summariser's key.")
    ] = None
    dialect: Annotated[
        DialectName | None,
        About(v.one_of(*DIALECT_NAMES), f"The summariser's API: {_DIALECTS}."),
    ] = None
    wait: Annotated[bool, About(v.switch, "Make a fold wait for its narrative.")] = False
    on_failure: Annotated[
        OnFailure,
        About(
            _choice(OnFailure),
            "When a narrative fails: continue with the ledger, or stop the turn.",
        ),
    ] = "continue"


class ArchiveSettings(SettingsTable, frozen=True):
    keep_days: Annotated[
        int | None, About(v.count, "Delete conversations that have been idle for this many days.")
    ] = None


class PriceSettings(SettingsTable, frozen=True):
    url: Annotated[
        str, About(v.url, "A model list in OpenRouter's form, to refresh prices from.")
    ] = "https://openrouter.ai/api/v1/models"


class RecallSettings(SettingsTable, frozen=True):
    scope: Annotated[
        Scope,
        About(_choice(Scope), "What recall may read: this conversation, or all of its owner's."),
    ] = "conversation"
    automatic: Annotated[
        bool,
        About(v.switch, "Quote folded messages that bear on the user's, unless a tool is offered."),
    ] = True


class HookCommands(SettingsTable, frozen=True):
    user_prompt: Annotated[
        str | None, About(v.name, "A command that may change or block what the user typed.")
    ] = None
    before_tool: Annotated[str | None, About(v.name, "A command that may block a tool call.")] = (
        None
    )
    system_prompt: Annotated[
        str | None, About(v.name, "A command that may change the system prompt's sections.")
    ] = None
    prefill: Annotated[
        str | None, About(v.name, "A command that prints how a reply is to begin.")
    ] = None
    before_fold: Annotated[str | None, About(v.name, "A command to run before a fold.")] = None
    after_fold: Annotated[str | None, About(v.name, "A command to run after a fold.")] = None
    timeout: Annotated[int, About(v.count, "The seconds that a hook may take.")] = 10


class ModelSettings(SettingsTable, frozen=True):
    """What the user knows better about one model, or about all that match a pattern."""

    context_limit: Annotated[int | None, About(v.tokens, "This model's window.")] = None
    input_price: Annotated[float | None, About(v.dollars, "Dollars per million input tokens.")] = (
        None
    )
    output_price: Annotated[
        float | None, About(v.dollars, "Dollars per million output tokens.")
    ] = None
    cache_read_price: Annotated[
        float | None, About(v.dollars, "Dollars per million tokens read from the cache.")
    ] = None
    cache_write_price: Annotated[
        float | None, About(v.dollars, "Dollars per million tokens written to the cache.")
    ] = None


class Settings(SettingsTable, frozen=True, dict=True):
    """The effective settings. `load_settings` gathers and checks them."""

    preset: Annotated[
        PresetName | None,
        About(_choice(PresetName), "Behave like another tool: goose, rousseau or agentsfleet."),
    ] = None

    enabled: Annotated[
        bool, About(v.switch, "Fold at all. When false, overflow errors reach the client.")
    ] = True
    threshold: Annotated[
        float, About(v.share, "Fold at this share of the window. 0 folds only on overflow.")
    ] = 0.8
    budget: Annotated[
        int,
        About(
            v.tokens_or_zero,
            "Fold when fold and tail pass this many tokens. The default counts and cuts only old "
            "tool traffic; a size that you set applies to everything. 0 means no budget.",
        ),
    ] = 100_000
    trigger_messages: Annotated[
        int | None, About(v.count, "Fold when the view has this many messages.")
    ] = None
    keep_recent: Annotated[
        int | None, About(v.count, "Keep this many messages after a fold, if they fit.")
    ] = None
    tool_window: Annotated[
        int | None,
        About(v.count, "Keep this many recent tool results whole at a fold, if they fit."),
    ] = None
    strategy: Annotated[
        Strategy,
        About(_choice(Strategy), "What to do at the limit: summarize, truncate, clear or prompt."),
    ] = "summarize"
    ledger: Annotated[
        bool, About(v.switch, "Keep the user's words and working text in a fold, verbatim.")
    ] = True
    marker: Annotated[str, About(v.text, "The text that opens a fold without a ledger.")] = (
        "[fanfold]"
    )

    context_limit: Annotated[
        int | None,
        About(v.tokens, "The model's window in tokens, if not the one that fanfold finds."),
    ] = None
    context_cap: Annotated[
        int | None, About(v.tokens, "Lower any larger window to this many tokens.")
    ] = None
    client_limit: Annotated[
        int | None,
        About(v.tokens_or_zero, "The size at which your client compacts by itself; 0 if never."),
    ] = None
    lead_model: Annotated[str | None, About(v.name, "The model that takes the first turns.")] = None
    lead_context_limit: Annotated[int | None, About(v.tokens, "The lead model's window.")] = None
    worker_model: Annotated[str | None, About(v.name, "The model that takes the later turns.")] = (
        None
    )
    worker_context_limit: Annotated[int | None, About(v.tokens, "The worker model's window.")] = (
        None
    )
    planner_model: Annotated[str | None, About(v.name, "The model that makes plans.")] = None
    planner_context_limit: Annotated[int | None, About(v.tokens, "The planner model's window.")] = (
        None
    )
    models: dict[str, ModelSettings] = {}

    upstream: Annotated[
        str | None,
        About(
            v.url_or_none, "Where requests go: a URL, or openai, anthropic, openrouter or ollama."
        ),
    ] = None
    upstreams: dict[str, str] = {}
    offline: Annotated[bool, About(v.switch, "Call nothing but the configured upstreams.")] = False
    log_requests: Annotated[
        bool, About(v.switch, "Keep the body of every request sent, for `fanfold inspect`.")
    ] = False

    model: Annotated[str | None, About(v.name, "The model to chat with.")] = None
    provider: Annotated[
        str | None, About(v.one_of(*PROVIDERS), "Whom to chat with when no upstream is set.")
    ] = None
    dialect: Annotated[
        DialectName | None,
        About(v.one_of(*DIALECT_NAMES), f"The API to chat in: {_DIALECTS}."),
    ] = None
    key_variable: Annotated[
        str | None, About(v.variable, "The environment variable that holds the key to chat with.")
    ] = None
    lead_turns: Annotated[
        int, About(v.count, "The model calls that the lead model takes at the start.")
    ] = 3
    allowed_tools: Annotated[
        tuple[str, ...], About(v.names, "Tools that run without asking; * matches anything.")
    ] = ()
    mcp_servers: Annotated[
        tuple[tuple[str, dict[str, Any]], ...],
        About(v.servers, "MCP servers by name, in the usual mcpServers form."),
    ] = ()
    max_turns: Annotated[
        int, About(v.count, "Model calls that the agent may make before it asks to go on.")
    ] = 1_000

    layout: Annotated[
        Layout,
        About(
            _choice(Layout),
            "The agent's instructions: layered by role, or a single system message.",
        ),
    ] = "layered"
    prefill: Annotated[str, About(v.text, "Text that the agent's replies begin with.")] = ""
    canary: Annotated[
        str | None,
        About(v.name, "A first line that every reply must have, to show that rules hold."),
    ] = None

    database: Annotated[
        str | None,
        About(v.name, "The archive's path or URL, if not the SQLite file in the home folder."),
    ] = None
    cost_tracking: Annotated[bool, About(v.switch, "Show estimated costs and savings.")] = True

    spend_limit: Annotated[
        float | None,
        About(v.dollars, "Refuse calls that could take spending past this many dollars."),
    ] = None
    spend_period: Annotated[
        Period | None,
        About(
            _choice(Period),
            "When the spending limit starts again: day, week or month. Else it covers one run.",
        ),
    ] = None

    team: Annotated[
        bool, About(v.switch, "Serve workspaces: every request needs a person's key.")
    ] = False
    host: Annotated[str, About(v.text, "The address to listen on.")] = "127.0.0.1"
    allowed_hosts: Annotated[
        tuple[str, ...], About(v.names, "The names that clients reach the server by.")
    ] = ()
    token: Annotated[
        str | None, About(v.secret, "The access token that a server beyond loopback asks for.")
    ] = None
    admin_token: Annotated[
        str | None, About(v.secret, "Turns on the admin API of a server without a team.")
    ] = None
    log_format: Annotated[
        LogFormat, About(_choice(LogFormat), "The server's log: text or json.")
    ] = "text"

    summary: SummarySettings = SummarySettings()
    archive: ArchiveSettings = ArchiveSettings()
    prices: PriceSettings = PriceSettings()
    recall: RecallSettings = RecallSettings()
    hooks: HookCommands = HookCommands()

    sources: dict[str, Source] = {}

    def names(self) -> Iterator[str]:
        """The dotted name of every setting, with those of the named upstreams and models."""
        yield from fields()
        yield from (f"upstreams.{name}" for name in self.upstreams)
        for model, table in self.models.items():
            keys = (key for key in fields(ModelSettings) if getattr(table, key) is not None)
            yield from (f"models.{model}.{key}" for key in keys)

    def value(self, name: str) -> Any:
        """A setting by its dotted name, such as `summary.words` or `upstreams.groq`."""
        head, _, rest = name.partition(".")
        if head == "upstreams":
            return self.upstreams.get(rest)
        if head == "models":
            model, _, key = rest.rpartition(".")
            return getattr(self.models.get(model, ModelSettings()), key)
        return getattr(getattr(self, head), rest) if rest else getattr(self, head)

    def origin(self, name: str) -> Source:
        if name in self.sources:
            return self.sources[name]
        return DEFAULT if self.value(name) == _DEFAULTS.value(name) else GIVEN

    def source(self, name: str) -> str:
        """Where a value came from, in words."""
        return self.origin(name).label

    def chosen(self, name: str) -> bool:
        """Whether anyone but the default set a value."""
        return self.origin(name).layer > Layer.DEFAULT

    @property
    def archive_place(self) -> str:
        """The path or URL of the archive that commands use."""
        return self.database or str(home() / "archive.db")

    @cached_property
    def effective_budget(self) -> int | None:
        """The budget in force. The default one gives way to a chosen threshold or preset."""
        overruled = not self.chosen("budget") and (self.chosen("threshold") or self.preset)
        return None if overruled or not self.threshold else self.budget or None

    @cached_property
    def has_default_budget(self) -> bool:
        """Whether the budget in force is the default one."""
        return bool(self.effective_budget) and not self.chosen("budget")


_DEFAULTS = Settings()


class Field(NamedTuple):
    name: str
    default: Any
    read: v.Reader
    help: str


@cache
def fields(section: type[SettingsTable] = Settings) -> dict[str, Field]:
    """The settings with fixed names, by dotted name."""
    return {field.name: field for field in _walk(section, "")}


def variable_for(name: str) -> str:
    return "FANFOLD_" + name.upper().replace(".", "_").replace("-", "_")


def _walk(section: type[SettingsTable], prefix: str) -> Iterator[Field]:
    for field in msgspec.structs.fields(section):
        if isinstance(field.default, SettingsTable):
            yield from _walk(type(field.default), f"{prefix}{field.name}.")
        for about in getattr(field.type, "__metadata__", ()):
            yield Field(prefix + field.name, field.default, *about)
