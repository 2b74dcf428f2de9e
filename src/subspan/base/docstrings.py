"""Class docstrings that list inherited parameters and attributes, for `help`."""

import inspect
import re

_SECTION_TITLES = ("Parameters", "Attributes")
_SECTION_PATTERN = re.compile(rf"\n*^({'|'.join(_SECTION_TITLES)}):\n((?:    .*(?:\n|$))+)", re.M)
_ENTRY_PATTERN = re.compile(r"^    (\w+): .*(?:\n        .*)*", re.M)


def merge_inherited_docstrings(cls: type) -> str:
    """Return the docstring of `cls` with its bases' Parameters and Attributes entries added.

    A subclass's entries precede and override its bases'. Examples go last, and are not inherited.
    """
    entries: dict[str, dict[str, str]] = {title: {} for title in _SECTION_TITLES}
    for base in cls.__mro__:
        if base is cls or base.__module__.startswith("subspan."):
            for title, body in _SECTION_PATTERN.findall(inspect.cleandoc(base.__doc__ or "")):
                for entry in _ENTRY_PATTERN.finditer(body):
                    entries[title].setdefault(entry[1], entry[0])
    text = _SECTION_PATTERN.sub("\n", inspect.cleandoc(cls.__doc__ or cls.__name__))
    prose, heading, examples = text.partition("Examples:\n")
    sections = ["\n".join([f"{title}:", *body.values()]) for title, body in entries.items() if body]
    return "\n\n".join([prose.strip(), *sections, heading + examples]).rstrip()
