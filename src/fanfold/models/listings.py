"""How each kind of local server lists its models and their windows."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import msgspec

from fanfold.models.names import is_ollama_cloud

Kind = Literal["llama.cpp", "ollama", "vllm", "lmstudio"]

OLLAMA_WINDOW = 4_096  # its smallest default


class LocalServer(msgspec.Struct, frozen=True):
    kind: Kind
    window: int | None
    assumed: bool = False  # Ollama tells a window only once the model is loaded


class Listing(msgspec.Struct, frozen=True):
    """What a server said: windows by model, and the window for any other name."""

    kind: Kind
    windows: dict[str, int] = {}
    otherwise: int | None = None

    def describe(self, model: str) -> LocalServer | None:
        window = self.windows.get(_plain(model), self.otherwise)
        if self.kind != "ollama":
            return LocalServer(self.kind, window)
        if is_ollama_cloud(model):
            return None
        return LocalServer(self.kind, window or OLLAMA_WINDOW, assumed=window is None)


def read_listing(path: str, document: Any) -> Listing | None:
    try:
        return READERS[path](document)
    except (LookupError, TypeError, AttributeError):  # another server's shape
        return None


def _plain(model: str) -> str:
    return model.lower().removesuffix(":latest")


def _size(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None


def _sizes(by_name: Mapping[str, Any]) -> dict[str, int]:
    return {_plain(name): size for name, value in by_name.items() if (size := _size(value))}


def _openai_list(document: Any) -> Listing | None:
    """vLLM and recent llama.cpp give the window in their list of models."""
    models = document["data"]
    kind: Kind
    if all("max_model_len" in model or model.get("owned_by") == "vllm" for model in models):
        kind, windows = "vllm", _sizes({m["id"]: m.get("max_model_len") for m in models})
    elif all(model.get("owned_by", "llamacpp") == "llamacpp" for model in models):
        loaded = [model for model in models if model.get("meta") or "owned_by" not in model]
        kind, windows = "llama.cpp", _sizes({m["id"]: m["meta"]["n_ctx"] for m in loaded})
        if len(loaded) < len(models):  # a router, which tells a window once the model is loaded
            return Listing(kind, windows)
    else:
        return None
    # Both serve other names too: llama.cpp any, vLLM its adapters.
    return Listing(kind, windows, min(windows.values())) if windows else None


def _llama_props(document: Any) -> Listing:
    return Listing("llama.cpp", otherwise=_size(document["default_generation_settings"]["n_ctx"]))


def _ollama_running(document: Any) -> Listing | None:
    if set(document) != {"models"}:
        return None
    running = document["models"] or ()
    windows = {m.get("name") or m["model"]: m.get("context_length") for m in running}
    return Listing("ollama", _sizes(windows))


def _lmstudio_list(document: Any) -> Listing | None:
    windows: dict[str, Any] = {}
    for model in document["models"]:
        for instance in model["loaded_instances"]:
            window = instance["config"].get("context_length")
            windows |= {model.get("key", ""): window, instance.get("id", ""): window}
    return Listing("lmstudio", _sizes(windows)) if document["models"] else None


READERS: dict[str, Callable[[Any], Listing | None]] = {
    "/v1/models": _openai_list,
    "/api/ps": _ollama_running,
    "/props": _llama_props,
    "/api/v1/models": _lmstudio_list,
}
