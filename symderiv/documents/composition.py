"""From a derivation to its outline."""

from __future__ import annotations

from dataclasses import replace
from pathlib import PurePath

from symderiv.calculus.steps import Working
from symderiv.documents.graphs import graph_section
from symderiv.documents.legend import legend
from symderiv.documents.narration import lemma_section, result_section, stage_sections
from symderiv.documents.opening import opening
from symderiv.documents.options import Options
from symderiv.documents.outline import Article, Bullets, Section, mathematics, paragraph
from symderiv.documents.scribe import Scribe
from symderiv.documents.worked import worked_section
from symderiv.model.structure import Model
from symderiv.notation.context import Context


def article(working: Working, options: Options, linear: bool) -> Article:
    """With `linear`, every formula is set on one line, as plain text needs."""
    shapes = {definition.name: definition.shape for definition in working.introduced}
    scribe = Scribe(
        Context.of(
            working.program, shapes | ({} if working.loss in working.model.shapes else {working.loss: ()})
        ),
        linear,
    )
    brief = options.detail == "brief"
    setup = Section("setup", ("Set-up",), tuple(opening(working, scribe, brief)))
    rest = [
        *([graph_section(working, scribe)] if options.graph and not brief else []),
        *(lemma_section(lemma, scribe) for lemma in working.lemmas if not brief),
        *stage_sections(working, scribe, brief),
        result_section(working, scribe),
        *([worked_section(working, scribe, options.at, options.graph)] if options.at is not None else []),
    ]
    formulas = mathematics(block for section in (setup, *rest) for block in section.blocks)
    if notation := legend(working, scribe, formulas, brief):
        setup = replace(setup, blocks=(*setup.blocks, paragraph("Notation:"), Bullets(notation)))
    return Article(title_of(working.model), (setup, *rest))


def title_of(model: Model) -> str:
    return printable(
        model.title or ("Derivation" if model.path.startswith("<") else PurePath(model.path).stem)
    )


def printable(text: str) -> str:
    """One line without control characters, which no format could show."""
    return " ".join("".join(c if c.isprintable() or c in "\u200c\u200d" else " " for c in text).split())
