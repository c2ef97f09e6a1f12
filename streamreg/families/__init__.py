"""Losses and links. A family is one file here: defining a subclass of `Family` makes it available."""

import functools
import importlib
import pkgutil
from dataclasses import replace

from streamreg.errors import OptionError
from streamreg.families.base import Family
from streamreg.options import check_choice


@functools.cache
def families() -> dict[str, type[Family]]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return dict(sorted(Family.known.items()))


def resolve_family(family: str | Family, link: str | None = None) -> Family:
    if not isinstance(family, Family):
        check_choice("family", family, families())
        try:
            family = families()[family]()
        except TypeError:
            raise OptionError(
                f"The {family} family has a parameter: write family=sr.{family.title()}(...)."
            ) from None
    if link is not None and not (isinstance(link, str) and link in family.links):
        raise OptionError(
            f"The {family.name} family's link is {' or '.join(map(repr, family.links))}; got {link!r}."
        )
    return replace(family, link=link or family.link or family.links[0])
