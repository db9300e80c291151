"""What a page says of the work itself: its data and model, how it was made, and how it ended."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePath

from ratexp.framework.pages.glossary import Glossary
from ratexp.framework.pages.page import Notice
from ratexp.framework.store.code import target_of
from ratexp.framework.store.manifest import Manifest, RunManifest, Status, SweepManifest
from ratexp.framework.text import counted

_CONTINUE = "To continue it, repeat its command with this folder as {key}."
_ENDS = {
    "failed": ("This {kind} failed", "{reason}"),
    "killed": ("This {kind} was stopped before it finished", _CONTINUE),
    "running": (
        "This {kind} had not finished when this page was written",
        "If it is still at work, load the page again later. If not, it was killed with no time to say so, as "
        f"happens when memory runs out. {_CONTINUE}",
    ),
    "waiting": ("This {kind} has not started", _CONTINUE),
}


def end_notice(kind: str, status: Status, reason: str | None, more: str = "") -> Notice | None:
    """The notice for a `kind` of work, "run" or "sweep", that has not finished, and None if it has.

    `more` is a further line. A hard kill leaves the notice for "running" on the page.
    """
    if status == "finished":
        return None
    title, text = _ENDS[status]
    text = text.format(reason=reason or "No reason was recorded.", key=f"hydra.{kind}.dir")
    if status == "killed" and reason not in (None, "interrupted"):
        text = f"{reason} {text}"
    return Notice(title.format(kind=kind), "\n".join(filter(None, [text, more])))


def described(group: str, manifest: RunManifest, glossary: Glossary) -> str:
    """The run's "data" or "model" in the glossary's words, with the options that it has words for."""
    options = manifest.config.get(group)
    options = options if isinstance(options, Mapping) else {}  # a refused config gets a folder too
    if (name := manifest.choices.get(group)) is None:
        return "given in Python"
    meaning = glossary.options.get(f"{group}={name}")
    words = [
        f"{name}, given in Python"
        if "given" in options
        else f"{meaning} ({group}={name})"
        if meaning
        else name
    ]
    for key, value in options.items():
        if value is not None and (phrase := glossary.options.get(f"{group}.{key}")):
            text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            words.append(phrase.replace("{}", text).replace("{file}", PurePath(text).name))
    return ", ".join(words)


def tag_facts(manifest: Manifest) -> dict[str, str]:
    """The user's tags as one of the page's facts, if there are any."""
    return (
        {"Tags": ", ".join(f"{key}={value}" for key, value in manifest.tags.items())} if manifest.tags else {}
    )


def _can_rerun(manifest: Manifest) -> bool:
    """A model that was given as an object cannot be made again, and a summary of other sweeps has no jobs."""
    if isinstance(manifest, SweepManifest):
        return not manifest.sources
    model = manifest.config.get("model") if isinstance(manifest, RunManifest) else None
    return isinstance(model, Mapping) and "given" not in model


def record_of(manifest: Manifest) -> dict[str, str]:
    """How a run or a sweep was made, as headings and their text. What was not recorded is left out."""
    record = {
        "Command": manifest.command,
        "To repeat it": "ratexp rerun FOLDER, with this page's folder" if _can_rerun(manifest) else None,
        "Commit": manifest.git and f"{manifest.git}, of the git repository in which the command was run",
        "Platform": manifest.platform and f"{manifest.platform}, {counted(manifest.threads or 0, 'thread')}",
        "Versions": ", ".join(f"{name} {number}" for name, number in manifest.versions.items()),
    }
    if isinstance(manifest, RunManifest):
        own = [
            f"{target_of(manifest.config[group])}, {code}"
            for group, code in manifest.code.items()
            if code and target_of(manifest.config.get(group))
        ]
        record["Code and its hash"] = "\n".join(own)
    later = []
    for each in manifest.later:
        newer = [f"{name} {v}" for name, v in each.versions.items() if manifest.versions.get(name, v) != v]
        changes = [*([f"commit {each.git}"] if each.git and each.git != manifest.git else []), *newer]
        later.append(f"{each.command} (with {', '.join(changes)})" if changes else str(each.command))
    record["Later commands"] = "\n".join(later)
    return {heading: text for heading, text in record.items() if text}
