"""What a tool that is known only by its name and arguments may have changed."""

import re
from itertools import pairwise

from fanfold.folding.analysis.client_patterns import tools, word_set
from fanfold.folding.analysis.shell_effects import ANY_FILE, SQL_WRITES

_LOOKING = word_set(
    "get list search find read fetch query lookup look describe show view check calculate compute "
    "think thinking thoughts inspect count browse retrieve validate verify estimate preview "
    "analyze explain compare screenshot snapshot recall sleep curr grep glob is has can"
)
_ACTING = word_set(
    "create update delete remove send post put set add book cancel pay charge refund transfer "
    "push commit merge deploy publish submit write edit modify save upload move reply approve "
    "close exchange return enable disable reset suspend resume make place issue mark archive "
    "replace insert clear purge share subscribe unsubscribe invite revoke grant rotate restart"
)
_LOOKED_AT = word_set(
    "log logs status diff blame info details history weather time docs library web stats"
)
_REWRITING = word_set(
    "format delete remove move rename copy fix edit write replace insert patch revert undo "
    "restore refactor checkout reset pull stash append prepend"
)
_MUTATION = re.compile(r"mutation\b[\w ]{0,80}[({]")
_OPENS_SQL = re.compile(r"(?:with|begin|start transaction)\b|--", re.IGNORECASE)
_PLACES = (*tools.PATH, "relativepath", "source", "destination", "oldpath", "newpath")
_ASKS_FOR_EDITS = re.compile(
    r"(?:^|[.:,] |\band |\bthen |[Pp]lease |\bto |- )(?:[Ff]ix|[Ii]mplement|[Ee]dit|[Rr]efactor"
    r"|[Uu]pdate|[Rr]ewrite|[Rr]ename|[Rr]emove|[Rr]eplace|[Mm]odify|[Mm]igrate|[Aa]dd|[Cc]hange"
    r"|[Ww]rite|[Aa]pply|[Cc]onvert|[Dd]elete) ",
    re.MULTILINE,
)
_FORBIDS_EDITS = re.compile(
    r"(?:do not|don't|without) (?:edit|modify|chang|mak\w{1,3} (?:any )?(?:change|edit))|read-only",
    re.IGNORECASE,
)
# A pattern that opens with a literal is found many times sooner, so these look behind them.
_REPORTS_EDITS = (
    re.compile(r" file(?<=\d file)(?<!\b0 file)s? (?:reformatted|fixed)"),
    re.compile(r"F(?<!\wF)(?:ixed|ormatted) [1-9]\d{0,5} file"),
    re.compile(r"\n> [^\n]{0,80} --(?:write|fix)\b"),
    re.compile(r"files were modified by this hook"),
    re.compile(r"\([1-9]\d{0,5} fixed, "),
    re.compile(
        r"I(?<!\wI)(?:'ve| have)? (?:edited|updated|modified|fixed|changed|rewrote|refactored) "
    ),
)


def has_effect(tool: str, fields: dict[str, object]) -> bool:
    """A tool that doesn't read as a look-up is taken to have one."""
    options = tools.fields_of(fields.get("options"))
    method = (tools.first_text(options | fields, ("method", "httpmethod")) or "").upper()
    if method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"):
        return method not in ("GET", "HEAD")
    query = (tools.first_text(fields, ("sql", "query", "statement")) or "").lstrip()
    if SQL_WRITES.match(query) or _MUTATION.match(query):
        return True
    if _OPENS_SQL.match(query) and SQL_WRITES.search(query):
        return True
    # A tool that does many things is told which.
    asked = tools.words_of(tools.first_text(fields, ("action", "operation")) or "")
    words = (*asked[:1], *tools.words_of(tool))
    if words[:1] == ("log",) and words[1:] and _LOOKING.isdisjoint(words):
        return True
    pairs = set(pairwise(words))
    if pairs & {("check", "in"), ("check", "out")}:
        return True
    if any(first in ("and", "or") and second in _ACTING for first, second in pairs):
        return True
    if verb := next((word for word in words if word in _LOOKING or word in _ACTING), None):
        return verb in _ACTING and not (verb == "issue" and words[-1] in _LOOKING)
    return _LOOKED_AT.isdisjoint(words) and not tool.startswith("web__")


def written_by(tool: str, fields: dict[str, object]) -> tuple[str, ...]:
    words = tools.words_of(tool)
    if _REWRITING.isdisjoint(words) or {"comment", "review", "request"} & {*words}:
        return ()
    if words[-1] in _LOOKING or ("git" not in words and tools.is_remote(tool, fields)):
        return ()
    paths = tuple(path for name in _PLACES if isinstance(path := fields.get(name), str) and path)
    return (ANY_FILE,) if "git" in words else paths


def delegates_edits(fields: dict[str, object]) -> bool:
    """Whether a sub-agent is asked to change files."""
    role = tools.first_text(fields, ("subagenttype", "agenttype")) or ""
    prompt = (tools.first_text(fields, ("prompt", "message", "task")) or "")[:20_000]
    if role.lower() in tools.READ_ONLY_AGENTS or _FORBIDS_EDITS.search(prompt):
        return False
    return bool(_ASKS_FOR_EDITS.search(prompt))


def reports_edits(output: str) -> bool:
    """Whether a command or a sub-agent says that it changed files."""
    ends = f"{output[:600]}\n{output[600:][-600:]}"
    return any(report.search(ends) for report in _REPORTS_EDITS)
