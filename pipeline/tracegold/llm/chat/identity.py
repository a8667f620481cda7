"""Which server this is, and which model really answers."""

import asyncio
import re
import shlex
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, Literal
from urllib.parse import quote, urlsplit

from pydantic import ValidationError

from tracegold.errors import Problem, Unavailable
from tracegold.records import Record
from tracegold.util import jsontext, net
from tracegold.util.proxies import is_loopback

Look = Callable[[str], Awaitable[dict[str, Any]]]
NAMED_QUANTIZATION = re.compile(r"(?<![A-Z0-9])([IT]?Q\d(?:_[A-Z0-9]{1,3})+|B?F16|F32|MXFP4)(?![A-Z0-9])")
LARGEST_HEADER = 64 * 2**20
FIRST_OLLAMA_TO_REFUSE = [0, 12, 6]


class Served(Record):
    kind: Literal["ollama", "llama-server", "other"]
    model: str  # The exact name, or llama-server's file.
    digest: str | None = None  # SHA-256; `metadata-...` for a llama-server whose file we cannot read.
    quantization: str | None = None
    context: int | None = None  # Ollama tells only once the model is loaded.
    alias: str | None = None  # What llama-server calls the file in its replies.
    takes_tools: bool = True
    cuts_prompts: bool = False  # An Ollama too old to refuse a prompt that does not fit.


def route(base_url: str, path: str, *, from_root: bool = True) -> str:
    """A URL under `base_url`, or beside its /v1."""
    parts = urlsplit(base_url)
    base = parts.path.rstrip("/")
    return parts._replace(path=(base.removesuffix("/v1") if from_root else base) + path).geturl()


async def identify(look: Look, base_url: str, model: str, root: Path) -> Served:
    try:
        # llama-server imitates Ollama's routes too, so it is asked for first.
        props = await look(route(base_url, "/props"))
        if props.get("role") == "router":
            props = await look(f"{route(base_url, '/props')}?model={quote(model)}")
        if props.get("model_path"):
            return await _llama(props, _listed(await look(route(base_url, "/v1/models")), "data"), base_url, root)
        listed = _listed(await look(route(base_url, "/models", from_root=False)), "data")
        entry = next((entry for entry in listed if entry.get("id") == model), {})
        loaded = entry or next(iter(listed), {})
        if loaded.get("owned_by") == "llamacpp":  # A proxy hides its /props.
            return await _llama({"model_path": loaded["id"], "model_alias": loaded["id"]}, listed, base_url, root)
        if not model:
            raise Problem(f"{net.public(base_url)} has to be told which model to use. Set `model` beside base_url.")
        tags = await look(route(base_url, "/api/tags"))
        if isinstance(tags.get("models"), list):
            served = _ollama(_listed(tags, "models"), base_url, model)
            version = (await look(route(base_url, "/api/version"))).get("version", "")
            numbers = [int(part) for part in re.findall(r"\d{1,9}", version)]
            served.cuts_prompts = any(numbers[:3]) and numbers < FIRST_OLLAMA_TO_REFUSE  # A source build is 0.0.0.
            return served
        return Served(kind="other", model=model, context=entry.get("max_model_len"))
    except (AttributeError, KeyError, TypeError, ValidationError):
        raise Unavailable(f"cannot read how {net.public(base_url)} describes its model. Check base_url.") from None


def _listed(page: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = page.get(key)
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _entry(entries: list[dict[str, Any]], model: str) -> dict[str, Any]:
    def spelt_out(name: str) -> str:
        name = name.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
        return name if ":" in name.rpartition("/")[2] else f"{name}:latest"

    return next((entry for entry in entries if spelt_out(str(entry.get("name"))) == spelt_out(model)), {})


def never_pulled(base_url: str, model: str) -> Problem:
    return Problem(f"Ollama at {net.public(base_url)} has no model {model}. Run: ollama pull {shlex.quote(model)}")


def _ollama(pulled: list[dict[str, Any]], base_url: str, model: str) -> Served:
    entry = _entry(pulled, model)
    if not entry:
        raise never_pulled(base_url, model)
    return Served(
        kind="ollama",
        model=entry["name"],
        digest=entry.get("digest") or None,
        quantization=(entry.get("details") or {}).get("quantization_level") or None,
    )


async def ollama_context(look: Look, base_url: str, model: str) -> int | None:
    """The context that the model was loaded with, which is usually far less than it was trained for."""
    context = _entry(_listed(await look(route(base_url, "/api/ps")), "models"), model).get("context_length")
    return context if isinstance(context, int) and context > 0 else None


async def _llama(props: dict[str, Any], listed: list[dict[str, Any]], base_url: str, root: Path) -> Served:
    """Describe the file that llama-server loaded. It answers to any name, so the one we asked for says nothing."""
    from tracegold.llm.chat import gguf

    path = props["model_path"]
    alias = props.get("model_alias")
    meta = next((entry.get("meta") for entry in listed if entry.get("id") == alias), None) or {}
    name = PureWindowsPath(path).name  # It splits at either kind of slash.
    named = NAMED_QUANTIZATION.findall(name.upper())
    served = Served(
        kind="llama-server",
        model=name,
        digest="metadata-" + jsontext.digest([path, meta.get("size"), meta.get("n_params")]),
        quantization=named[-1] if named else None,
        context=(props.get("default_generation_settings") or {}).get("n_ctx") or meta.get("n_ctx"),
        alias=alias,
        takes_tools=(props.get("chat_template_caps") or {}).get("supports_tools") is not False,
    )
    with suppress(OSError):  # The server runs as another user, say. What it told us about the file has to do.
        if is_loopback(base_url) and _is_the_file(Path(path), meta.get("size")):
            served.digest, quantization = await asyncio.to_thread(gguf.examine, Path(path), root)
            served.quantization = quantization or served.quantization
    return served


def _is_the_file(path: Path, weights: int | None) -> bool:
    """Whether this is the server's model file. A relative path may name another, so its size has to match."""
    return path.is_file() and (path.is_absolute() or 0 <= path.stat().st_size - (weights or 0) <= LARGEST_HEADER)
