"""What a shell command may have changed: which files, and whether anything beyond them."""

import re
from collections.abc import Iterator

from fanfold.folding.analysis.client_patterns import word_set
from fanfold.folding.analysis.edits import Change, patch_changes
from fanfold.folding.analysis.shell_syntax import Command, pipelines_of

ANY_FILE = "*"


SEARCHERS = word_set("grep egrep rg ag ack find fd ls tree wc")
_HARMLESS = SEARCHERS | word_set(
    "cat head tail nl less echo printf diff cmp stat file du df pwd which test [ [[ sort uniq cut "
    "tr jq yq sed awk mkdir rmdir chmod touch true false sleep date export set for done fi tee xxd "
    "od basename dirname realpath sha256sum md5sum shasum git gh curl pytest unittest mypy pyright "
    "flake8 pylint ruff eslint tsc tsgo jest vitest mocha rspec go cargo gcc g++ cc clang javac "
    "rustc shellcheck py_compile golangci-lint bat open code ssh"
)
_SHELLS = word_set("sh bash zsh")
_INTERPRETERS = _SHELLS | word_set("python python2 python3 node ruby perl php tsx deno")
_TASK_RUNNERS = word_set(
    "make just task mise npm pnpm yarn bun go cargo gradle gradlew mvn dotnet mix rake tox nox "
    "hatch terraform deno zig dart swift composer poetry uv biome ruff pre-commit buf"
)
_SCRIPT_FILES = "*.js *.jsx *.ts *.tsx *.mjs *.cjs *.vue"
# Formatters, the files that they can change, and whether they write without being told to.
_FORMATTERS = {
    **dict.fromkeys(("black", "isort", "ruff", "pyupgrade"), ("*.py *.pyi", True)),
    **dict.fromkeys(("autopep8", "yapf", "autoflake"), ("*.py", False)),
    **dict.fromkeys(("gofmt", "goimports", "gofumpt", "golangci-lint", "go"), ("*.go", False)),
    **dict.fromkeys(("rustfmt", "cargo"), ("*.rs", True)),
    **dict.fromkeys(("prettier", "biome", "clang-format", "clang-tidy"), (ANY_FILE, False)),
    "eslint": (_SCRIPT_FILES, False),
    "rubocop": ("*.rb", False),
    "shfmt": ("*.sh", False),
    "stylua": ("*.lua", True),
}
_WRITE_FLAGS = word_set("-w -i -a -A --write --fix --in-place --apply --autocorrect --unsafe-fixes")
_CHECK_FLAGS = word_set("--check --check-only --diff --dry-run -check --help --version")
_REWRITING = re.compile(
    r"(?<![a-z])(?:fmt|format|fix|autofix|prettier|prettify|gen|generate|codegen|codemod|rewrite|"
    r"rename|replace|patch|bump|update|upgrade|refactor|migrate|spotless)(?![a-z])"
)
_GIT_REWRITES = word_set("switch pull merge rebase cherry-pick revert apply am bisect filter-repo")
_MANIFESTS = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "package.json"),
    **dict.fromkeys(("uv", "poetry"), "pyproject.toml"),
    "cargo": "Cargo.toml",
    "go": "go.mod",
}
_CODE_WRITES = re.compile(
    r"\.write_(?:text|bytes)\(|(?:write|append)File|inplace ?= ?(?:True|1)|File\.write|os\.Write"
    r"|\bopen\([^\n]{0,200}['\"](?:[wax]|r\+)[bt+]{0,2}['\"]|\bshutil\.(?:copy|move|rmtree)"
    r"|\bos\.(?:remove|rename|replace|unlink)\(|\.(?:unlink|rename)(?:Sync)?\(|file_put_contents"
)
_CODE_WALKS = re.compile(r"glob\(|\.walk\(|listdir|iterdir|readdir")
_QUOTED_PATH = re.compile(r"""['"]([\w./~@+-]{1,300}+)['"]""")
_FILE_LIKE = re.compile(r"[\w./~@+*-]{0,300}(?:\.[A-Za-z]\w{0,8}|file)")
_IN_PLACE = re.compile(r"-[a-zA-Z0]{0,4}i|--in-place")

_GIT_EFFECTS = word_set(
    "commit push merge rebase cherry-pick revert am clean filter-repo send-email"
)
_GIT_FLAGS = {
    "reset": ("--hard",),
    "branch": ("-d", "-D", "--delete", "-m", "-M"),
    "stash": ("drop", "clear"),
    "worktree": ("remove",),
}
_ALWAYS = word_set("ssh scp sftp sendmail mail mutt shred dropdb createdb ansible-playbook reboot")
_CODE_ACTS = re.compile(
    r"\b(?:requests|httpx|axios|session|client)\.(?:post|put|patch|delete)\(|\.send_?(?:mail|email"
    r"|message)\(|\.(?:insert|update|delete)_?(?:[Oo]ne|[Mm]any)\(|\.(?:commit|drop|rmtree)\("
    r"|method['\"]?[:=] ?['\"](?:POST|PUT|PATCH|DELETE)"
)
_SUBSTITUTION = re.compile(r"\$\(([^()]{1,500}+)\)")
_CLIENTS = word_set(
    "gh glab kubectl helm terraform tofu pulumi docker podman aws gcloud gsutil az fly flyctl "
    "heroku vercel netlify wrangler firebase stripe systemctl service redis-cli rclone "
    "alembic flyway liquibase prisma sl gt serverless cdk sam launchctl"
)
_CLIENT_VERBS = word_set(
    "create delete del rm rmi remove apply destroy deploy push publish merge close reopen comment "
    "review edit update upgrade install uninstall set put cp mv sync send start stop restart scale "
    "rollback patch terminate cancel rerun ready upload up down prune kill drain undo flushall "
    "enable disable fork transfer invoke refund flushdb downgrade migrate submit"
)
_SHIPPING = re.compile(
    r"(?<![a-z])(?:deploy|publish|unpublish|release|upload|migrate|send|notify|push)(?![a-z])"
)
_TESTING = re.compile(r"(?<!la)test")
_DATABASES = word_set("psql mysql mariadb sqlite3 mongosh")
SQL_WRITES = re.compile(
    r"\b(?:insert into|update \S{1,80} set|delete from|(?:drop|alter|create|truncate) "
    r"(?:table|index|database|schema|user)|grant )",
    re.IGNORECASE,
)
_HTTP_WRITES = re.compile(r"(?:-X|--request=|--method=)?(?:POST|PUT|PATCH|DELETE)")
_SENDS_DATA = ("-d", "-F", "-T", "--data", "--json", "--form", "--upload-file", "--post-")
_TEMPORARY = ("/tmp/", "/private/tmp/", "/var/folders/", "$TMP")


def changes_by(command: Command) -> Iterator[Change]:
    """The text that a command is known to have written: a here-document or a patch."""
    if command.program == "apply_patch":
        for change in patch_changes(command.stdin or "".join(command.words[1:2])):
            yield change._replace(path=command.resolve(change.path))
    elif command.words == ["cat"] and command.stdin is not None and command.literal:
        for operator, target in command.outputs[:1]:
            if operator in (">", ">>") and "$" not in target and not target.startswith("/dev/"):
                appended = operator == ">>"
                old = "" if appended else None
                yield Change(command.resolve(target), old, command.stdin, appended=appended)


def written_by(command: Command) -> Iterator[str]:
    """The files, folders and glob patterns that a command may have changed in unknown ways."""
    if any(changes_by(command)):
        return
    for _, target in command.outputs:
        if not target.startswith("/dev/"):
            yield command.resolve(target)
    for inner in _inner_commands(command):
        yield from written_by(inner)
    for target in _targets(command):
        unknown = "$" in target or "`" in target or target in ("{}", ".", "./...")
        if unknown and "/" in target and "$" not in (name := target.rpartition("/")[2]):
            yield ANY_FILE if name == "..." else f"*/{name}"
        else:
            yield ANY_FILE if unknown else target if target[0] == "*" else command.resolve(target)


def written_by_code(code: str) -> list[str]:
    """The files that a program's text seems to write."""
    if not _CODE_WRITES.search(code):
        return []
    named = [path for path in _QUOTED_PATH.findall(code) if _FILE_LIKE.fullmatch(path)]
    return named if named and not _CODE_WALKS.search(code) else [ANY_FILE]


def code_has_effect(code: str) -> bool:
    """Whether a program's text seems to send something, or to write to a database."""
    return bool(_CODE_ACTS.search(code))


def script_of(command: Command) -> str:
    """The name of the script file that a command runs, if it may be one."""
    if command.program in _INTERPRETERS:
        return next(iter(command.operands), "")[:300]
    return command.program if "." in command.program else ""


def has_effect(command: Command) -> bool:
    """Whether it may have changed the world beyond the working tree, or can't be taken back."""
    program, words, operands = command.program, command.words[1:], command.operands
    if any(word.startswith("--dry-run") or word == "--help" for word in words):
        return False
    if program == "git":
        verb, rest = _git(command)
        tags = verb == "tag" and rest and rest[0] not in ("-l", "--list", "--contains")
        named = any(flag in rest for flag in _GIT_FLAGS.get(verb, ()))
        return bool(verb in _GIT_EFFECTS or named or (tags and not rest[0].startswith("--sort")))
    if program == "rm":
        return not operands or not all(path.startswith(_TEMPORARY) for path in operands)
    if program == "gh" and operands[:1] == ["api"]:
        if "graphql" in operands:
            return any("mutation" in word for word in words)
        posts = any(word in ("-f", "-F", "--field", "--raw-field", "--input") for word in words)
        return any(map(_HTTP_WRITES.fullmatch, words)) or (posts and "GET" not in words)
    if program in ("curl", "wget", "http"):
        posts = any(word.startswith(_SENDS_DATA) for word in words) and "-G" not in words
        return posts or any(_HTTP_WRITES.fullmatch(word.replace("post", "POST")) for word in words)
    if program in _CLIENTS:
        verbs = (word.lower().partition("-")[0] for word in operands[:8])
        ships = operands[:2] == ["workflow", "run"] or "--prod" in words
        return ships or not _CLIENT_VERBS.isdisjoint(verbs)
    text = " ".join([*words, command.stdin or ""])
    if program in _DATABASES:
        return bool(SQL_WRITES.search(text) or code_has_effect(text) or {"-f", "--file"} & {*words})
    if program == "crontab":
        return "-l" not in words
    if program in _ALWAYS or (program == "rsync" and any(":" in word for word in operands)):
        return True
    if program == "find" and "-delete" in words:
        return True
    if inner := list(_inner_commands(command)):
        return any(map(has_effect, inner))
    if program in _HARMLESS and program != "cargo":
        return False
    if program in _INTERPRETERS and ({"-c", "-e"} & {*words[:2]} or command.stdin):
        return code_has_effect(text)
    names = " ".join([program, *(word.rpartition("/")[2] for word in operands[:2])])
    return not _TESTING.search(names) and bool(_SHIPPING.search(names))


def substituted(text: str) -> list[Command]:
    """The commands in `$(…)`, as in `url=$(gh pr create)`."""
    if "$(" not in text:
        return []
    inner = "\n".join(_SUBSTITUTION.findall(text.partition("<<")[0])[:20])
    return [command for pipeline in pipelines_of(inner) for command in pipeline]


def _inner_commands(command: Command) -> Iterator[Command]:
    """What `bash -c` or `find -exec` runs."""
    words, text = command.words, ""
    if command.program in _SHELLS:
        text = words[2] if len(words) > 2 and words[1] in ("-c", "-lc") else command.stdin or ""
    elif command.program == "find" and "-exec" in words:
        inner = words[words.index("-exec") + 1 :]
        if inner and inner[0] != "find":
            yield Command([word for word in inner if word not in (";", "+")], command.directory)
    if text and text.count("sh ") < 20:  # which bounds the depth
        for pipeline in pipelines_of(text, command.directory):
            yield from pipeline


def _targets(command: Command) -> list[str]:
    program, words = command.program, command.words[1:]
    operands = command.operands + [ANY_FILE] * command.more_arguments
    if program == "git":
        return _git_targets(command)
    if program in ("rm", "mv", "tee", "truncate", "unlink", "sponge", "dos2unix"):
        return operands
    if program in ("cp", "install", "rsync", "ln") and operands:
        *sources, target = operands
        inside = [f"{target.rstrip('/')}/{source.rpartition('/')[2]}" for source in sources]
        return inside if target.endswith(("/", ".")) else [target]
    if program in ("sed", "gsed", "perl", "ruby") and any(map(_IN_PLACE.match, words)):
        scripts = {words[at + 1] for at, word in enumerate(words[:-1]) if word.endswith("-e")}
        return [path for path in operands if path not in scripts][0 if scripts else 1 :]
    if program in ("awk", "gawk", "yq") and {"inplace", "-i"} & {*words}:
        return operands[-1:]
    if program in ("patch", "unzip") or (program == "tar" and "x" in "".join(words[:1])):
        return [] if {"--dry-run", "-l"} & {*words} else [ANY_FILE]
    if program in ("curl", "wget", "sort", "jq"):
        return [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-o", "--output")]
    if program == "gh" and operands[:2] == ["pr", "checkout"]:
        return [ANY_FILE]
    if not _CHECK_FLAGS.isdisjoint(words):
        return []
    if program in _FORMATTERS or program in _TASK_RUNNERS:
        return _formatted(command, operands)
    return [] if program in _HARMLESS else _scripted(command, operands)


def _formatted(command: Command, operands: list[str]) -> list[str]:
    program = command.program
    patterns, always = _FORMATTERS.get(program, (ANY_FILE, False))
    told = _WRITE_FLAGS if program in _FORMATTERS else {"--fix", "--write"}
    if program in _TASK_RUNNERS:
        tasks = [word for word in operands[:2] if "/" not in word and word != "run"]
        if program in _MANIFESTS and {*tasks[:1]} & {"add", "remove", "uninstall", "get", "mod"}:
            return [_MANIFESTS[program]]
        if program == "npm" and tasks[:1] in (["install"], ["i"], ["version"]):
            return [_MANIFESTS[program]] if tasks[1:] else []
        checks = any("check" in task or "test" in task for task in tasks)
        always = program == "pre-commit" or (not checks and any(map(_REWRITING.search, tasks)))
    if not always and told.isdisjoint(command.words):
        return []
    files = [word for word in operands if _FILE_LIKE.fullmatch(word)]
    return files if files and "." not in operands else patterns.split()


def _scripted(command: Command, operands: list[str]) -> list[str]:
    """Of an unknown program: the files that it is given, or any if its name says so."""
    words = command.words
    inline = [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-c", "-e")]
    if command.program in _INTERPRETERS and (inline or command.stdin):
        return [] if command.program in _SHELLS else written_by_code(command.stdin or inline[0])
    script = script_of(command)
    given = [word for word in operands if word != script and _FILE_LIKE.fullmatch(word)]
    name = (script or command.program).rpartition("/")[2]
    if "test" in name:
        return []
    return given or [ANY_FILE] * bool(_REWRITING.search(name))


def _git(command: Command) -> tuple[str, list[str]]:
    """The subcommand and its arguments."""
    words, at = command.words, 1
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in ("-C", "-c") else 1
    return "".join(words[at : at + 1]), words[at + 1 :]


def _git_targets(command: Command) -> list[str]:
    verb, rest = _git(command)
    operands = [word for word in rest if word and word[0] != "-"]
    paths = rest[rest.index("--") + 1 :] if "--" in rest else []
    if verb in ("checkout", "switch") and {"-b", "-B", "-c", "-C"} & {*rest}:
        return [ANY_FILE] * (len(operands) > 1)  # a new branch, from elsewhere or from here
    if verb == "checkout":
        files = [word for word in operands if _FILE_LIKE.fullmatch(word)]
        return [*filter(None, paths)] or files or [ANY_FILE]
    if verb in ("restore", "rm", "mv"):
        index_only = {"--staged", "--cached"} & {*rest} and "--worktree" not in rest
        return [] if index_only else operands
    if verb == "stash":
        return [] if {*rest[:1]} & {"list", "show", "drop", "clear"} else [ANY_FILE]
    if verb == "reset":
        return [ANY_FILE] if {"--hard", "--merge", "--keep"} & {*rest} else []
    looks = {"--check", "--stat", "--cached"} & {*rest} and verb == "apply"
    return [ANY_FILE] if verb in _GIT_REWRITES and not looks else []
