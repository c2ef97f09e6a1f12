"""Losses and links. A family is one file here: defining a subclass of `Family` makes it available."""

import functools
import importlib
import pkgutil
from dataclasses import replace

from streamreg.errors import OptionError
from streamreg.families.base import Family
from streamreg.options import check_choice


@functools.cache
def _import_all() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")


def families() -> dict[str, type[Family]]:
    _import_all()
    return dict(sorted(Family.known.items()))


def _named(name: str) -> Family:
    check_choice("family", name, families())
    try:
        return families()[name]()
    except TypeError:
        raise OptionError(
            f"The {name} family has a parameter: write family=sr.{name.title()}(...)."
        ) from None


def resolve_family(family: str | Family, link: str | None = None) -> Family:
    family = family if isinstance(family, Family) else _named(family)
    if link is not None and not (isinstance(link, str) and link in family.links):
        raise OptionError(
            f"The {family.name} family's link is {' or '.join(map(repr, family.links))}; got {link!r}."
        )
    return replace(family, link=link or family.link or family.links[0])
