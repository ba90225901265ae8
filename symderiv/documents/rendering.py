"""From derivations to a finished document, through the templates."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2

from symderiv.calculus.steps import Working
from symderiv.documents.composition import article, printable, title_of
from symderiv.documents.formats.common import Format
from symderiv.documents.formats.html import Html
from symderiv.documents.formats.markdown import Markdown
from symderiv.documents.formats.pdf import Typst, compiled
from symderiv.documents.formats.tex import Tex
from symderiv.documents.formats.text import Text
from symderiv.documents.options import FORMATS, Options
from symderiv.documents.outline import Article
from symderiv.documents.source import backward_source
from symderiv.errors import Place, SymderivError
from symderiv.templating import environment

_FORMATS: dict[str, Callable[[Options], Format]] = {
    "text": Text,
    "md": Markdown,
    "tex": Tex,
    "html": Html,
    "pdf": Typst,
}


def render(workings: Sequence[Working], name: str, options: Options) -> str | bytes:
    text = render_text(workings, name, options)
    return compiled(text) if name == "pdf" else text


def render_text(workings: Sequence[Working], name: str, options: Options) -> str:
    """The document in the format `name`; for `pdf`, its Typst source."""
    if name not in FORMATS:
        raise SymderivError(f"there is no format called {name}", hint=f"the formats are {', '.join(FORMATS)}")
    if options.fragment and name != "tex":
        raise SymderivError(f"a fragment is a piece of LaTeX, but the format is {name}")
    if not workings:
        raise SymderivError("a document needs at least one derivation")
    if name == "sym":
        if options.at is not None:
            raise SymderivError("the format sym has no worked example")
        if len(workings) == 1:
            return backward_source(workings[0])
        return "\n".join(f"# {title_of(working.model)}\n{backward_source(working)}" for working in workings)
    form = _FORMATS[name](options)
    return filled(form, [article(working, options, form.linear) for working in workings])


def filled(form: Format, articles: Sequence[Article]) -> str:
    """The format's template, filled with `articles`."""
    options = form.options
    title = printable(options.title or "") or (articles[0].title if len(articles) == 1 else "Derivations")
    folder = None if options.templates is None else Path(options.templates).resolve()
    try:
        template = environment(folder).get_template(form.template)
        return form.finished(template.render(title=title, articles=articles, options=options, form=form))
    except Exception as error:
        place = _in_template(error, folder)
        if place is None:
            raise
        raise SymderivError(f"this template failed: {error}", place) from None


def _in_template(error: Exception, folder: Path | None) -> Place | None:
    """Where in the user's own templates the error arose, if it did."""
    if folder is None:
        return None
    frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    own = [Place(path, line or 1, 1) for path, line in frames if Path(path).is_relative_to(folder)]
    return (
        own[-1]
        if own
        else Place(str(folder), 1, 1)
        if isinstance(error, jinja2.TemplateError | UnicodeError)
        else None
    )
