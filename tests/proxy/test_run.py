"""`fanfold run` and `fanfold status`, with stand-ins for the clients. See also tests/clients."""

import io
import json
import os
import pty
import shlex
import shutil
import signal
import stat
import sys
from multiprocessing.connection import wait
from pathlib import Path

import pytest

from support import Conversation, Raw, Reply, Usage, wait_for
from support.doors import FANFOLD

# Records how it was started, and posts a body to the URL that an expression gives.
STAND_IN = """
import json, os, re, sys, urllib.request
if sys.argv[1:] == ["debug", "config"]:
    sys.exit(print(os.environ.get("RESOLVED", "{}")))
argv, env = sys.argv[1:], dict(os.environ)
paths = filter(os.path.isfile, (word.split("=")[-1] for word in argv))
files = {os.path.basename(path): open(path).read() for path in paths}
json.dump({"argv": argv, "env": env, "files": files}, open("started.json", "w"))
if os.path.exists("request.json"):
    url, headers, body = json.load(open("request.json"))
    request = urllib.request.Request(eval(url), json.dumps(body).encode(), headers)
    urllib.request.urlopen(request).read()
"""


@pytest.fixture
def run(tmp_path, monkeypatch, cli, provider, home):
    """Runs a stand-in by a client's name. The vendors' addresses are paths on the provider."""
    for folder in ("bin", "user", "project"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path / "project")
    vendors = ("openai", "anthropic", "chatgpt", "openrouter")
    named = "".join(f'{name} = "{provider.url}/{name}"\n' for name in vendors)
    write(home / "fanfold.toml", f'upstream = "{provider.url}/for-chat"\n[upstreams]\n{named}')

    def start(name, *arguments, url=None, flags=(), client=None, headers=None):
        write(program := tmp_path / "bin" / name, f"#!{sys.executable} -S\n{STAND_IN}")
        program.chmod(0o755)
        if url:
            body = (client or Conversation("chat", system="").user("Hi.")).body()
            write("request.json", json.dumps([url, headers or {}, body]))
        return cli("run", *flags, "--", name, *arguments)

    return start


def write(path, text):
    (path := Path(path).expanduser()).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def started():
    return json.loads(Path("started.json").read_text())


def variable(name, path="/chat/completions"):
    return f"env[{name!r}] + {path!r}"


CLAUDE = "json.loads(files['settings.json'])['env']['ANTHROPIC_BASE_URL'] + '/v1/messages'"
CODEX = "re.findall('base_url=\"(.*?)\"', ' '.join(argv))[-1] + '/chat/completions'"


def test_any_command_keeps_the_upstream_that_it_would_have_used(run, provider, monkeypatch):
    assert run("tool", url=variable("OPENAI_BASE_URL")).status == 0
    monkeypatch.setenv("OPENAI_API_BASE", f"{provider.url}/own/v4/")
    run("tool", url=variable("OPENAI_API_BASE"))
    run("tool", url=variable("ANTHROPIC_BASE_URL", "/v1/messages"))
    run("tool", url=variable("OPENAI_BASE_URL"), flags=["--upstream", f"{provider.url}/flag"])
    assert [request.path for request in provider.requests] == [
        "/openai/v1/chat/completions",
        "/own/v4/chat/completions",
        "/anthropic/v1/messages",
        "/flag/v1/chat/completions",
    ]


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "pi", "goose", "gemini", "tool"])
def test_fanfold_works_in_the_environment_that_it_gives_a_client(run, cli, monkeypatch, name):
    """The recall server and the status line are started there."""
    assert run(name).status == 0
    for variable, value in started()["env"].items():
        monkeypatch.setenv(variable, value)
    assert cli("status", "last") == (0, "no conversation yet\n", "")


def test_a_base_url_in_dotenv_is_not_silently_overruled(run, provider):
    write(".env", f'OPENAI_API_KEY=made-up\r\nexport OPENAI_BASE_URL="{provider.url}"\r\n')
    status, _, err = run("tool")
    assert status == 2 and "OPENAI_BASE_URL" in err and not Path("started.json").exists()


def test_the_exit_lines_give_folds_cost_and_the_way_back(run, home):
    client = Conversation("messages").talk(30).user("Go on.")
    status, out, err = run("claude", url=CLAUDE, client=client, flags=["--budget", 4000])
    assert (status, out) == (0, "") and str(home / "archive.db") in err
    assert "1 request, 1 fold, estimated cost so far $" in err and "saving" in err
    assert "`fanfold run -- claude --continue`" in err and "/compact" in err
    (log,) = (home / "logs").iterdir()
    assert "Auto-compacted context" in log.read_text() and "Auto-compacted" not in err
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_a_subscription_saves_tokens_and_hears_how_to_get_a_narrative(run):
    err = run("claude", url=CLAUDE, headers={"authorization": "Bearer sk-ant-oat01-made-up"}).err
    assert "saving 0 tokens" in err and "summary.model" in err and "$" not in err


def test_a_run_without_a_request_is_warned_of(run):
    assert "no request came through" in run("tool", "--budget", "x", "-v").err
    assert started()["argv"] == ["--budget", "x", "-v"]


def test_a_missing_client_is_one_line_and_127(cli, home):
    status, _, err = cli("run", "--", "no-such-client-anywhere")
    assert (status, err) == (127, "fanfold: no-such-client-anywhere: command not found\n")
    assert not home.exists()


def test_claudes_settings_win_in_its_own_order(run, provider, monkeypatch):
    def settings(place, **more):
        return json.dumps({"env": {"ANTHROPIC_BASE_URL": f"{provider.url}/{place}", **more}})

    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{provider.url}/variable")
    run("claude", url=CLAUDE)
    write("~/.claude/settings.json", "\ufeff" + settings("user"))
    run("claude")
    write(".claude/settings.json", settings("project"))
    run("claude", "-p", "Hi.")
    run("claude", "--settings", settings("flag", TOKEN="made-up"), "Hi.")
    places = [request.path.split("/")[1] for request in provider.requests]
    assert places == ["variable", "user", "project", "flag"]
    assert "made-up" in started()["files"]["settings.json"]
    assert started()["argv"][3:] == ["Hi."]
    assert not Path(started()["argv"][1].partition("=")[2]).exists()


def test_an_untrusted_folder_cannot_redirect_claudes_key(run, provider):
    write(".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": provider.url}}))
    status, _, err = run("claude", url=CLAUDE)
    assert status == 2 and "trust" in err and not provider.requests
    trusted = {"projects": {str(Path.cwd()): {"hasTrustDialogAccepted": True}}}
    write("~/.claude.json", json.dumps(trusted))
    assert run("claude").status == 0 and provider.last.path == "/v1/messages"


def test_codex_is_redirected_at_the_provider_that_it_selects(run, provider):
    run("codex", url=CODEX)
    run("codex", url=CODEX, headers={"chatgpt-account-id": "made-up"})
    write("~/.codex/config.toml", f'[model_providers.mine]\nbase_url = "{provider.url}/file/v1"')
    write("~/.codex/work.config.toml", 'model_provider = "mine"')
    run("codex", "exec", "--profile", "work")
    run("codex", "exec", "-pwork", "-c", f"model_providers.mine={{base_url='{provider.url}/c'}}")
    assert [request.path.removesuffix("/chat/completions") for request in provider.requests] == [
        "/openai/v1",
        "/chatgpt",
        "/file/v1",
        "/c",
    ]
    assert started()["argv"][-2:] == ["exec", "-pwork"]


def test_opencodes_inline_settings_are_kept(run, provider, monkeypatch):
    resolved = {"provider": {"mine": {"options": {"baseURL": f"{provider.url}/mine/v1"}}}}
    monkeypatch.setenv("RESOLVED", json.dumps(resolved))
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"share": "a//b,}", // why\n}')
    base = "json.loads(env['OPENCODE_CONFIG_CONTENT'])['provider']['mine']['options']['baseURL']"
    run("opencode", url=f"{base} + '/chat/completions'")
    inline = json.loads(started()["env"]["OPENCODE_CONFIG_CONTENT"])
    assert provider.last.path == "/mine/v1/chat/completions"
    assert inline["share"] == "a//b,}" and inline["mcp"]["fanfold"]["command"][-1] == "mcp"


def test_goose_gets_its_hosts_and_the_recall_extension(run, provider):
    write("~/.config/goose/config.yaml", f"OPENAI_HOST: {provider.url}/yaml\n")
    run("goose", url=variable("OPENAI_HOST", "/v1/chat/completions"))
    assert provider.last.path == "/yaml/v1/chat/completions"
    assert started()["argv"][:2] == ["session", "--with-extension"]


GOOSE = "env['OPENAI_HOST'] + '/' + env.get('OPENAI_BASE_PATH', 'v1/chat/completions')"


@pytest.mark.parametrize("place", ["variable", "config.yaml", "another file"])
@pytest.mark.parametrize(
    ("base", "path"),
    [
        ("/gateway/v1/", "/gateway/v1/chat/completions"),
        ("/v1beta/openai", "/v1beta/openai/chat/completions"),
        ("/v1?api-version=1", "/v1/chat/completions?api-version=1"),
        ("", "/v1/chat/completions"),
    ],
)
def test_gooses_base_url_beats_the_host_in_its_file(run, provider, monkeypatch, place, base, path):
    config, line = f"OPENAI_HOST: {provider.url}/old\n", f"OPENAI_BASE_URL: {provider.url}{base}\n"
    write("~/.config/goose/config.yaml", config + line * (place == "config.yaml"))
    if place == "variable":
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url + base)
    elif place == "another file":
        write("more.yaml", line)
        monkeypatch.setenv("GOOSE_ADDITIONAL_CONFIG_FILES", "more.yaml")
    run("goose", url=GOOSE)
    monkeypatch.setenv("OPENAI_HOST", f"{provider.url}/host")
    run("goose")
    assert [request.path for request in provider.requests] == [path, "/host/v1/chat/completions"]


POLICY = json.dumps({"permissions": {"deny": ["Bash(curl *)"]}})
TEAM = json.dumps({"oauthAccount": {"organizationType": "claude_team"}})


@pytest.mark.parametrize(
    ("path", "text"), [("~/.claude/remote-settings.json", POLICY), ("~/.claude.json", TEAM)]
)
def test_managed_settings_are_not_switched_off_without_a_yes(run, monkeypatch, path, text):
    write(path, text)
    monkeypatch.setattr("sys.stdin", piped := io.StringIO("yes\n"))
    status, _, err = run("claude", "-p")
    assert status == 2 and "--yes" in err and not Path("started.json").exists()
    assert piped.read() == "yes\n"
    for answer, expected in (("\n", 1), ("y\n", 0)):
        monkeypatch.setattr("sys.stdin", typed := io.StringIO(answer))
        typed.isatty = lambda: True
        assert run("claude").status == expected
        assert Path("started.json").exists() == (expected == 0)
    assert "organisation" in run("claude", flags=["--yes"]).err
    assert ("Bash(curl *)" in started()["files"]["settings.json"]) == (text == POLICY)


def test_only_claude_code_can_go_without_the_proxy(run):
    assert run("claude", flags=["--no-proxy"]).status == 0
    assert "ANTHROPIC_BASE_URL" not in started()["env"]
    assert run("codex", flags=["--no-proxy"]).status == 2
    write("~/.claude/remote-settings.json", POLICY)
    assert "would fold nothing" in run("claude", flags=["--no-proxy"]).err


@pytest.mark.parametrize("path", ["~/.claude/settings.json", ".claude/settings.local.json"])
def test_a_users_own_status_line_stays(run, path):
    run("claude")
    assert json.loads(started()["files"]["settings.json"])["statusLine"]["type"] == "command"
    write(path, '{"statusLine": {"type": "command", "command": "mine"}}')
    run("claude")
    assert "statusLine" not in started()["files"]["settings.json"]


def test_nothing_is_asked_where_no_managed_settings_would_be_lost(run, provider, monkeypatch):
    write("~/.claude.json", TEAM)
    write("~/.claude/remote-settings.json", "{}")
    assert run("claude").status == 0
    assert started()["env"]["CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"] == "1"
    write("~/.claude/remote-settings.json", POLICY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    assert run("claude").status == 0
    assert "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING" not in started()["env"]


@pytest.mark.parametrize("path", ["~/.claude.json", "~/.claude/remote-settings.json"])
def test_claudes_gateway_is_found_in_its_other_files_too(run, provider, path):
    write(path, json.dumps({"env": {"ANTHROPIC_BASE_URL": f"{provider.url}/gateway"}}))
    run("claude", url=CLAUDE, flags=["--yes"])
    assert provider.last.path == "/gateway/v1/messages"


def test_codex_does_not_take_the_proxy_for_its_backend_whose_host_it_swaps(run):
    run("codex")
    (base,) = (word for word in started()["argv"] if word.startswith("openai_base_url="))
    assert base.endswith('/v1"')


def handed_over(url):
    """Where a plug-in sends a request that was on its way to this URL."""
    return f"json.loads(env['FANFOLD_HOOKUP'])['relay'] + '/{url.replace('://', '/')}'"


PI = handed_over("https://api.openai.com/v1/chat/completions")


def test_a_request_that_is_handed_over_goes_where_it_was_going(run, provider):
    own = handed_over(f"{provider.url}/api/paas/v4/chat/completions?v=1")
    run("pi", url=own)
    run("pi", url=PI)
    run("pi", url=own, flags=["--upstream", f"{provider.url}/flag"])
    assert [request.path for request in provider.requests] == [
        "/api/paas/v4/chat/completions?v=1",
        "/openai/v1/chat/completions",
        "/flag/v1/chat/completions?v=1",
    ]
    run("pi", url=own.replace("['relay']", "['relay'][:-1]"))  # without the secret
    assert len(provider.requests) == 3


PI_MODELS = {"providers": {"openai": {"models": [{"id": "gpt-5.5", "contextWindow": 116_384}]}}}


@pytest.mark.parametrize(
    ("name", "url", "path", "text"),
    [
        ("claude", CLAUDE, "~/.claude/settings.json", '{"autoCompactWindow": 133000}'),
        ("claude", CLAUDE, "~/.claude.json", '{"env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "10"}}'),
        ("codex", CODEX, "~/.codex/config.toml", "model_auto_compact_token_limit = 100000"),
        ("codex", CODEX, "~/.codex/config.toml", "model_context_window = 111112"),
        ("goose", GOOSE, "~/.config/goose/config.yaml", "GOOSE_CONTEXT_LIMIT: 125000"),
        ("pi", PI, "~/.pi/agent/models.json", json.dumps(PI_MODELS)),
    ],
)
def test_a_fold_is_due_before_the_limit_in_a_clients_settings(run, cli, name, url, path, text):
    write(path, text)
    run(name, url=url, flags=["--budget", 0])
    assert "folds at 85.0k" in cli("status").out


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("claude", "~/.claude/settings.json"),
        ("codex", "~/.codex/config.toml"),
        ("pi", "~/.pi/agent/models.json"),
    ],
)
def test_settings_that_cannot_be_read_stop_the_run(run, name, path):
    write(path, "{ half a file")
    status, _, err = run(name)
    assert status == 2 and path[1:] in err and not Path("started.json").exists()


def test_input_output_and_exit_status_are_the_clients(cli_process):
    done = cli_process("run", "--", "sh", "-c", "cat; exit 7", input="piped")
    assert (done.status, done.out) == (7, "piped")


def test_a_signal_reaches_the_client(spawn):
    process = spawn("run", "--", "sh", "-c", "echo ready; exec sleep 100")
    wait_for(lambda: "ready" in process.log)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 128 + signal.SIGTERM and "Traceback" not in process.log


AT_A_TERMINAL = """
import os, signal, urllib.request
signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted"))
# Or a signal that came just before input() blocks would be handled only once that returns.
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print(f"pid={os.getpid()} ready", os.isatty(0), flush=True)
signal.sigwait([signal.SIGINT])
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
os.write(1, b"interrupted")
while input() == "suspend":
    os.kill(os.getpid(), signal.SIGSTOP)
print(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/models").read().decode(), "end")
"""


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash for job control")
def test_ctrl_c_and_ctrl_z_are_the_clients_and_the_proxy_lives_on(spawn, provider, tmp_path):
    provider.routes["/v1/models"] = Raw(200, b"alive")
    write(script := tmp_path / "client.py", AT_A_TERMINAL)
    ours, theirs = pty.openpty()
    login = f"import os, sys; os.login_tty({theirs}); os.execvp('bash', sys.argv[1:])"
    shell = ["bash", "--norc", "--noediting", "+o", "history"]
    spawn(*shell, command=[sys.executable, "-c", login], pass_fds=[theirs])
    line = [*FANFOLD, "run", "--upstream", provider.url, "--", sys.executable, str(script)]
    screen = ""
    for typed, awaited in (
        (shlex.join(line) + "\n", "ready True"),
        ("\x03", "interrupted"),
        ("\x1a", "Stopped"),
        ("fg\nsuspend\n", "Stopped"),
        ("fg; echo status=$?\ngo\n", "status=0"),
    ):
        os.write(ours, typed.encode())
        seen = len(screen)
        while awaited not in screen[seen:]:
            assert wait([ours], 60), screen
            screen += os.read(ours, 1000).decode()
        if awaited == "Stopped":  # a client that has yet to stop would read the shell's next line
            state = Path("/proc", screen.partition("pid=")[2].split()[0], "status")
            wait_for(lambda state=state: not state.exists() or "(stopped)" in state.read_text())
    assert screen.count("interrupted") == 1 and screen.count("Stopped") == 2
    assert "alive end" in screen
    os.close(ours)
    os.close(theirs)


def test_status_is_one_line(cli, serve, provider):
    assert cli("status") == (0, "no conversation yet\n", "")
    proxy = serve(context_limit=8000)
    provider.script(Reply("Yes.", usage=Usage(3200)))
    Conversation("chat", proxy.url).talk(30).ask("Go on.")
    proxy.stop()
    line = cli("status").out
    assert line.startswith("████░░░░░░ 40% 3.2k/8.0k · folds at 6.4k · fold 1: ")
    assert line.endswith(", just now\n") and line.count("\n") == 1
    found = json.loads(cli("status", "--json").out)
    assert (found["tokens"], found["folds"]) == (3200, 1)
    assert found["last_fold"]["before"] > 9000 > found["last_fold"]["after"]
    assert cli("status", "ffff").status == 2
