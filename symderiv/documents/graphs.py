"""The computation graph of a model, with forward formulas and backward derivatives on its nodes."""

from __future__ import annotations

from collections.abc import Callable

from symderiv.calculus.steps import Working
from symderiv.documents.forms import as_written, in_use, matrix_form, polished, whole
from symderiv.documents.outline import Graph, Inline, Node, Section, inline
from symderiv.documents.scribe import Scribe
from symderiv.model.expr import Derivative, Expr, Ref
from symderiv.notation.boxes import EQUALS, Box, row, sign

Labels = Callable[[str], tuple[Box, ...]]
"""The forms of one line of a variable's node, from the fullest to the shortest."""

_MAX_NODES = 60
_KEPT_AT_EACH_END = 6


def graph_section(working: Working, scribe: Scribe) -> Section:
    stages = {whole(stage.chain.subject): stage for stage in working.stages}

    def equation(left: Expr, right: Expr) -> Box:
        right = scribe.context.letters.spell(right, left.free)
        return row(scribe.inline(left), EQUALS, scribe.compact(right))

    def forward(name: str) -> tuple[Box, ...]:
        if name not in working.program.defined:
            return (scribe.name(name),)
        definition = as_written(in_use(working, name), scribe.context)
        return equation(definition.left, definition.body), scribe.name(name)

    def backward(name: str) -> tuple[Box, ...]:
        gradient = Derivative(Ref(working.loss), Ref(name))
        if working.of or gradient not in stages:
            is_given = not working.of and working.model.upstream and name == working.model.output
            return (scribe.inline(gradient),) if is_given else ()
        chain, matrix = stages[gradient].chain, matrix_form(stages[gradient].matrix, scribe.context)
        full = equation(gradient, matrix) if matrix else equation(chain.subject, polished(chain.result))
        return full, scribe.inline(gradient)

    caption = inline(
        "Values flow forward from the inputs to ", scribe.name(working.of or working.model.output)
    )
    back = inline(
        ", and derivatives flow back. Each variable is shown with the derivative of ",
        scribe.name(working.loss),
        " with respect to it.",
    )
    caption = inline(caption, "." if working.of else back)
    return Section("graph", ("Computation graph",), (graph(working, forward, backward, caption),))


def graph(working: Working, forward: Labels, backward: Labels, caption: Inline) -> Graph:
    """Of a very large model, only the first and the last few definitions are drawn."""
    program = working.program.pruned(working.of or working.program.output)
    definitions = program.definitions
    hidden: set[str] = set()
    if len(definitions) + len(program.inputs) > _MAX_NODES:
        hidden = {d.name for d in definitions[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]}
    used = frozenset().union(*(d.body.names for d in definitions if d.name not in hidden))
    roles = {i.name: "param" if i.name in working.wrt else "data" for i in program.inputs if i.name in used}
    nodes = [Node(role, forward(name), backward(name)) for name, role in roles.items()]
    number = {name: n for n, name in enumerate(roles)}
    edges: dict[tuple[int, int], None] = {}
    for definition in definitions:
        name = definition.name
        if name not in hidden:
            nodes.append(Node("definition", forward(name), backward(name)))
        elif not nodes or nodes[-1].role != "gap":
            nodes.append(Node("gap", (sign("⋮"),)))
        number[name] = len(nodes) - 1
        uses = (part.name for part in definition.body.walk() if isinstance(part, Ref) and part.name in number)
        edges |= {(number[use], number[name]): None for use in uses if number[use] != number[name]}
    gap = " The dots stand for the middle of the model, which is too large to draw." if hidden else ""
    return Graph(tuple(nodes), tuple(edges), inline(caption, gap))
