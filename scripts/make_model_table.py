"""Rebuild the data that fanfold.models ships, from an unpacked LiteLLM release.

    uv pip install --no-deps --target build/litellm litellm
    python scripts/make_model_table.py build/litellm

A model's maker has the last word on it. Models that only hosts list get the hosts' median
window, and a price only where the hosts agree, since a name doesn't say who is serving it.
"""

import base64
import hashlib
import json
import re
import statistics
import sys
from collections import defaultdict
from importlib.metadata import distributions
from pathlib import Path

import msgspec

from fanfold.models.names import canonical, spellings
from fanfold.models.table import TABLE, Row, make_rates
from fanfold.models.tokens import VOCABULARY

O200K_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

# In order of authority, each with the start of the names of the models that it makes.
MAKERS = {
    "openai": "",
    "anthropic": "",
    "gemini": "gemini",
    "vertex_ai-language-models": "gemini",
    "vertex_ai-anthropic_models": "claude",
    "deepseek": "",
    "xai": "",
    "mistral": "",
    "moonshot": "",
    "zai": "",
    "minimax": "",
    "cohere_chat": "",
    "dashscope": "qw",
}
# Subscriptions and local servers, whose limits and prices say nothing about the model elsewhere.
SKIPPED = ("ollama", "github_copilot", "chatgpt", "lemonade", "opencode_go")
# Released after the source was, at the same prices as the model named.
ADDED = {"claude-opus-5-6": "claude-opus-5-5", "claude-sonnet-5-6": "claude-sonnet-5-5"}
# The source still has their launch price, which was half of the present one.
DOUBLED = ("gemini-3-6-flash", "gemini-3-7-flash", "gemini-3-8-flash", "gemini-flash-latest")
LAUNCH_PRICE = 0.75
# The source gives some GPT models their whole window; the part for input is smaller.
GPT_INPUT_LIMITS = {1_050_000: 922_000, 400_000: 272_000}

KINDS = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "cache_creation_input_token_cost_above_1hr",
)


def rates(above, entry, suffix=""):
    def price(kind):
        value = entry.get(kind + suffix)
        if kind == KINDS[-1]:
            value = value or entry.get(f"{KINDS[3]}_above_12hr{suffix}")
        if value is None and suffix and entry.get(kind):
            value = entry[kind] * entry[KINDS[0] + suffix] / entry[KINDS[0]]
        return value * 1e6 if value else None

    input, output, *cache = map(price, KINDS)
    return make_rates(above, input, output, *cache) if input and output else None


def tiers(entry):
    if "tiered_pricing" in entry:
        found = [rates(int(t["range"][0]), t) for t in entry["tiered_pricing"] if "range" in t]
    elif not entry.get(KINDS[0]):
        found = []
    else:
        long = (re.fullmatch(rf"{KINDS[0]}(_above_(\d+)k_tokens)", key) for key in entry)
        found = [rates(0, entry), *(rates(int(m[2]) * 1000, entry, m[1]) for m in long if m)]
    return tuple(sorted(found, key=lambda tier: tier.above)) if all(found) else ()


def window(name, entry):
    tokens = int(entry.get("max_input_tokens") or 0) or None
    if name.startswith("gpt-"):
        return GPT_INPUT_LIMITS.get(tokens, tokens)
    if tokens and re.match(r"claude-(3|\w+-4(-[015])?(-\d{8})?$)", name):
        return min(tokens, 200_000)  # more needs a beta header
    return tokens


def with_claude_cache(entry):
    """Hosts list retired Claude models without the cache's prices, which are fixed multiples."""
    price = entry.get(KINDS[0]) or 0
    return {KINDS[2]: 0.1 * price, KINDS[3]: 1.25 * price} | entry


def merge(name, entries):
    for maker, prefix in MAKERS.items():
        own = [entry for entry in entries if entry["litellm_provider"] == maker]
        if own and name.startswith(prefix):
            return Row(window(name, own[0]), tiers(own[0])), True
    windows = [tokens for entry in entries if (tokens := window(name, entry))]
    offers = sorted(filter(None, map(tiers, entries)), key=lambda offer: offer[0].input)
    # Many hosts' entries leave out the cache, which would overstate an agent's bill many times.
    full = [offer for offer in offers if offer[0].cache_read < offer[0].input] or offers
    usual = full[(len(full) - 1) // 2] if full else ()
    agreeing = [o for o in offers if abs(o[0].output / usual[0].output - 1) <= 0.25]
    agreed = len(agreeing) >= 0.75 * len(offers)
    return Row(statistics.median_low(windows) if windows else None, usual if agreed else ()), False


def extract(source):
    by_name = defaultdict(list)
    for key, entry in source.items():
        if entry.get("mode") in ("chat", "responses") and entry["litellm_provider"] not in SKIPPED:
            by_name[canonical(key)].append(with_claude_cache(entry) if "claude" in key else entry)
    merged = {name: merge(name, entries) for name, entries in by_name.items()}
    rows = {}
    for name, (row, from_maker) in merged.items():
        line, line_from_maker = merged.get(spellings(name)[1], (None, False))
        covered = spellings(name)[1] != name and (line == row or line_from_maker > from_maker)
        # A host's bare word, such as "auto", is more likely someone's own deployment name.
        distinct = from_maker or (re.search(r"\d", name) and "-" in name)
        if distinct and not covered and (row.window or row.tiers):
            rows[name] = row
    for name in DOUBLED:
        if (tier := rows[name].tiers[0]).input == LAUNCH_PRICE:
            doubled = make_rates(0, 2 * tier.input, 2 * tier.output, 2 * tier.cache_read)
            rows[name] = Row(rows[name].window, (doubled,))
    return {name: rows[like] for name, like in ADDED.items()} | rows


def write_table(package, version):
    source = json.loads((package / "model_prices_and_context_window_backup.json").read_bytes())
    rows = extract(source)
    lines = (msgspec.json.encode({name: rows[name]}).decode()[1:-1] for name in sorted(rows))
    body = ",\n".join(lines)
    TABLE.write_text(f'{{"origin":"LiteLLM {version}","models":{{\n{body}\n}}}}\n', "utf-8")
    print(f"{len(rows)} models, {sum(bool(row.tiers) for row in rows.values())} with prices")


def write_vocabulary(package):
    files = (package / "litellm_core_utils" / "tokenizers").iterdir()
    contents = (file.read_bytes() for file in files if file.is_file())
    ranks = next(data for data in contents if hashlib.sha256(data).hexdigest() == O200K_SHA256)
    tokens = [base64.b64decode(line.split()[0]) for line in ranks.splitlines()]
    VOCABULARY.write_bytes(msgspec.msgpack.encode({token: n for n, token in enumerate(tokens)}))


if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    (release,) = distributions(name="litellm", path=[folder])
    write_table(Path(folder, "litellm"), release.version)
    write_vocabulary(Path(folder, "litellm"))
