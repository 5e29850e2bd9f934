import pytest

from fanfold.errors import InputError
from fanfold.prompts import Prompt, Target
from support import prose


def sample(**options):
    return (
        Prompt(**options)
        .add("identity", "You are a helper.")
        .add("skills", "pdf, sql", priority=-1)
        .add("tools", "Tools can fail.")
        .add("AGENTS.md", "Never use tabs.", rules=True, source="project")
        .add("layout", "Code is in src.", source="project")
        .add("safety", "Ask before deleting.", rules=True)
    )


def flat(prompt):
    ((_, text),) = prompt.blocks(Target())
    return text


def test_rules_lead_and_project_text_takes_the_developer_role():
    assert sample().blocks(Target.of("gpt-5.6")) == [
        ("developer", "Never use tabs."),
        ("system", "Ask before deleting."),
        ("system", "You are a helper.\n\n# tools\nTools can fail."),
        ("developer", "Code is in src."),
        ("system", "pdf, sql"),
    ]


@pytest.mark.parametrize(
    ("target", "layout", "roles"),
    [
        (Target.of("o3", "responses"), "layered", {"system": 3, "developer": 2}),
        (Target.of("anthropic/claude-opus-5.6"), "layered", {"system": 5}),
        (Target.of("gpt-5.6"), "single", {"system": 1}),
        (Target.of("gpt-5.6", server="ollama"), "layered", {"system": 1}),
        (Target.of("o1-mini"), "layered", {"system": 1}),
        (Target.of("unheard-of"), "layered", {"system": 1}),
    ],
)
def test_only_roles_that_the_model_has_are_used(target, layout, roles):
    body = sample(layout=layout).request([], target)
    sent = [message["role"] for message in body.get("messages") or body["input"]]
    assert {role: sent.count(role) for role in sent} == roles


def test_messages_gets_separate_system_blocks():
    body = sample().request([], Target.of("claude-opus-5-6", "messages"), max_tokens=9)
    assert [block["text"][:9] for block in body["system"]][:2] == ["Never use", "Ask befor"]
    assert (body["messages"], body["max_tokens"]) == ([], 9)
    assert "system" not in Prompt().request([], Target(dialect="messages"))


def test_adding_a_name_again_replaces_its_section():
    assert flat(Prompt().add("a", "old").add("b", "# B\nb").add("a", "new")) == "new\n\n# B\nb"


def test_text_included_twice_is_sent_once_and_as_a_rule():
    rules = "# Rules\n" + "".join(f"- Never touch module {number}.\n" for number in range(12))
    prompt = Prompt().add("extension", f"# Extension\nIt reads files.\n{rules}## Limits\nNone.")
    prompt.add("AGENTS.md", rules.replace("\n", "\r\n"), rules=True, source="project")
    prompt.add("short", "Be brief.", rules=True).add("again", "Be brief.")
    assert flat(prompt) == (
        f"{rules}\n# short\nBe brief.\n\n# Extension\nIt reads files.\n\n## Limits\nNone."
    )


def test_what_only_looks_repeated_stays():
    code = "".join(f"step_{number}()\n" for number in range(40))
    text = (
        "## read\n### Errors\nFails if the file is missing.\n\n"
        "## edit\n### Errors\nFails if the file is missing.\n\n"
        f"## Good\n```\n{code}```\n\n## Bad\n```\n{code}crash()\n```"
    )
    assert flat(Prompt.from_text(text)) == flat(Prompt().add("all", text)) == text


def test_a_stated_canary_is_found_and_moved_to_the_top():
    rule = '- IMPORTANT: always start every reply with "Aye".'
    others = 'Never start your reply with "Sure".\nIn reviews, begin each reply with "R".'
    prompt = Prompt().add("AGENTS.md", f"{prose(2000)}\n{rule}\n{others}", rules=True)
    assert [canary.rule for canary in prompt.canaries] == [rule]
    assert flat(prompt).startswith(rule)
    assert flat(prompt).count("Aye") == 1


def test_a_projects_files_are_read_but_not_links_out_of_it(tmp_path):
    (project := tmp_path / "project").mkdir()
    (tmp_path / "private").write_text("hush")
    (project / "AGENTS.md").write_bytes(b"\xef\xbb\xbf# Rules\r\nNever use tabs.\r\n")
    (project / "CLAUDE.md").symlink_to("AGENTS.md")
    (project / "SOUL.md").symlink_to("../private")
    assert flat(Prompt().add_project(project)) == "# Rules\nNever use tabs."
    with pytest.raises(InputError, match=r"missing\.md"):
        Prompt().add_project(project / "missing.md")
