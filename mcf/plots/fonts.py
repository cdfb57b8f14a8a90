"""Installed fonts for the characters that a text's own font lacks, such as Chinese ones.

They are set on each text, so matplotlib's settings and its list of fonts stay as they are.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec

from mcf.plots import Axes

Arguments = ParamSpec("Arguments")
PLACEHOLDER_FONT = "lastresort"  # It claims every character, and draws a box for each.


def with_fallback_fonts[**Arguments](plot: Callable[Arguments, Axes]) -> Callable[Arguments, Axes]:
    """Decorate a function that draws on axes, so that all their text is legible."""

    @wraps(plot)
    def legible_plot(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Axes:
        from matplotlib.text import Text

        ax = plot(*arguments, **keywords)
        for text in ax.findobj(Text):
            if not text.get_text().isascii():
                _complete_font(text)
        return ax

    return legible_plot


def _complete_font(text: Any) -> None:
    """Add families to a text's font until they have all its characters, if any are installed."""
    from matplotlib import font_manager

    needed = frozenset(character for character in text.get_text() if character.isprintable())
    lacking = _lacking(needed, font_manager.findfont(text.get_fontproperties()))
    if not lacking:
        return
    families = list(text.get_fontfamily())
    for family, path in _listed_fonts().items():
        still_lacking = _lacking(lacking, path)
        if still_lacking != lacking:
            families.append(family)
            lacking = still_lacking
        if not lacking:
            break
    text.set_fontfamily(families)

    # matplotlib lists fonts once, at its first use. One that came later is known only by its
    # file, which then has to serve the whole text.
    if lacking:
        for path in _unlisted_fonts():
            if not _lacking(needed, path):
                text.get_fontproperties().set_file(path)
                return


@cache
def _lacking(characters: frozenset[str], path: str) -> frozenset[str]:
    """Return those of the characters that a font file cannot draw."""
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(path)
    except OSError, RuntimeError:  # The file is gone, or is of a kind that cannot be drawn.
        return characters
    if not font.scalable:
        return characters
    return frozenset(each for each in characters if not font.get_char_index(ord(each)))


def _listed_fonts() -> dict[str, str]:
    """Return a file for each family that matplotlib knows, with sans-serif ones first."""
    from matplotlib.font_manager import fontManager

    fonts = sorted(fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name))
    return {
        font.name: font.fname
        for font in fonts
        if font.style == "normal" and PLACEHOLDER_FONT not in font.name.replace(" ", "").lower()
    }


@cache
def _unlisted_fonts() -> list[str]:
    """Return the installed font files that matplotlib does not know, with regular ones first."""
    from matplotlib.font_manager import findSystemFonts, fontManager

    unlisted = set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}
    usable = [path for path in unlisted if PLACEHOLDER_FONT not in path.lower()]
    return sorted(usable, key=lambda path: ("Regular" not in path, path))
