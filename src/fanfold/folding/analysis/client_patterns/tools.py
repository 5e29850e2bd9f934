"""The names that clients give to their tools and to their arguments."""

import re
from collections.abc import Iterable
from functools import lru_cache

from fanfold.folding.analysis.client_patterns import Kind, word_set

# Tools by their names, in lower case and without underscores or a server's prefix.
TOOLS: dict[Kind, str] = {
    "command": "bash shell execcommand executebash executecommand runcommand runterminalcmd "
    "runshellcommand localshell localshellcall shellcall shellcommand powershell terminal",
    "search": "grep glob ls find tree list listfiles listdir listdirectory searchfiles lsp "
    "codebasesearch codesearch listcodedefinitionnames toolsearch toolsearchcall grepsearch",
    "delegate": "task agent spawnagent followuptask subagent newtask delegate invokeagent",
    "todo": "todowrite todoread updatetodolist updateplan taskcreate taskupdate tasklist taskget "
    "writetodos managetodolist",
    "plan": "exitplanmode enterplanmode planexit planenter",
    "skill": "skill useskill loadskill activateskill invokeskill readskill viewskill skillview "
    "fetchinstructions",
    "ask": "askuserquestion askuser askhuman askfollowupquestion askquestion question human "
    "requestuserinput getuserinput userinput humaninput promptuser planmoderespond "
    "attemptcompletion",
    "wait": "writestdin wait waitagent closeagent interruptagent bashoutput taskoutput "
    "agentoutput taskstop killshell killbash readbackgroundoutput",
}
_KINDS = {name: kind for kind, names in TOOLS.items() for name in names.split()}
# Any other tool works on a local file only if its whole name is made of these words.
FILE_WORDS = word_set(
    "read view open cat get show file files text content contents lines fs filesystem local "
    "source developer editor str string replace based edit tool write overwrite create save to in "
    "multi notebook apply diff patch insert search and append update modify"
)
STARTERS = word_set("monitor startprocess startjob starttask spawnprocess runbackground")
READ_ONLY_AGENTS = ("explore", "plan", "explorer")

# Arguments, in lower case and without underscores.
PATH = ("filepath", "path", "filename", "file", "targetfile", "absolutepath", "notebookpath")
OLD_TEXT = ("oldstring", "oldstr", "oldtext", "before", "search", "old")
NEW_TEXT = ("newstring", "newstr", "newtext", "after", "replace", "new", "inserttext")
CONTENT = ("content", "filetext", "contents", "text")
COMMAND = ("command", "cmd", "commands", "script", "code")
DIRECTORY = ("workdir", "cwd", "workingdirectory", "dirpath")
PURPOSE = ("description", "justification", "taskname")
FIRST_LINE = ("offset", "startline", "line", "viewrange", "tail")
LINE_COUNT = ("limit", "endline", "viewrange", "head")
TASK = ("sessionid", "cellid", "taskid", "bashid", "shellid", "agentid", "target", "id", "pid")
SKILL = ("skill", "name", "skillname", "command", "skillid", "id", "task", "path")
BACKGROUND = ("runinbackground", "isbackground", "background", "detach")
# How a call is to be run or shown, which says nothing of what it did.
SETTINGS = word_set(
    "outputmode headlimit -a -b -c -n -i context multiline maxresults yieldtimems maxoutputtokens "
    "maxtokens timeout timeoutms block taskprogress requiresapproval waitforprevious"
)
# With one of these arguments, or on such a server, a path is not that of a file as it stands here.
REMOTE = word_set("owner repo url bucket projectid host ref revision rev commit branch")
REMOTE_SERVERS = word_set("s3 gcs drive gdrive dropbox github gitlab ssh sftp ftp remote")

_SERVER_WORD = re.compile(r"[a-z0-9]+")
_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]{1,20}?(?![A-Z](?![a-z]))")


@lru_cache(maxsize=512)
def words_of(tool: str) -> tuple[str, ...]:
    """The words of a tool's name, without its server or namespace."""
    own = tool[-200:].rpartition("__")[2].rpartition(".")[2]
    return tuple(word.lower() for word in _WORD.findall(own))


@lru_cache(maxsize=512)
def kind_of(tool: str) -> Kind:
    """What a tool's name says that it does. Its arguments may say otherwise."""
    kind = _KINDS.get("".join(words_of(tool)), "other")
    # A server's tool must not pass for the client's own, whose results carry instructions.
    if tool.startswith("mcp_") and kind in ("plan", "skill", "todo"):
        return "other"
    # Nor is its `ask_question` likely to ask the user.
    served = tool.startswith("mcp_") or "__" in tool
    asks_another = served and {"user", "human"}.isdisjoint(words_of(tool))
    return "other" if kind == "ask" and asks_another else kind


def is_remote(tool: str, fields: dict[str, object]) -> bool:
    server = _SERVER_WORD.findall(tool[:200].rpartition("__")[0].lower())
    return any(map(fields.get, REMOTE)) or not REMOTE_SERVERS.isdisjoint(server)


def fields_of(arguments: object) -> dict[str, object]:
    """A call's arguments under the names that this table uses."""
    pairs = arguments.items() if isinstance(arguments, dict) else ()
    return {str(key).replace("_", "").lower(): value for key, value in pairs}


def first_text(fields: dict[str, object], names: Iterable[str]) -> str | None:
    for name in names:
        if name in fields and isinstance(value := fields[name], str):
            return value
    return None
