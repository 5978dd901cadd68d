"""What self-contained HTML pages are made of."""

import io
import re
import warnings
from typing import Any

import matplotlib as mpl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

_TEMPLATES = Environment(
    loader=PackageLoader("sapwood.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def inline_svg(figure: Figure, description: str) -> Markup:
    """An `<svg>` element whose artists have their `gid` as a class. Matplotlib escapes its text."""
    buffer = io.StringIO()
    settings = {"svg.fonttype": "none", "svg.hashsalt": description}
    with mpl.rc_context(settings), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", metadata=no_metadata)
    svg = buffer.getvalue()
    # Every figure names its groups alike, and a page must not repeat an id.
    body = svg[svg.index("<svg") + len("<svg") :].replace('<g id="', '<g class="')
    body = re.sub(r"\s+", " ", re.sub(r"<style.*?</style>", "", body, flags=re.DOTALL))
    return Markup('<svg role="img" aria-label="{}"').format(description) + Markup(body)
