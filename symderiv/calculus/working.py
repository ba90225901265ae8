"""Works out a whole derivation: the one entry point for documents."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from math import prod

from symderiv.calculus.cost import OPERATION, cost
from symderiv.calculus.deltas import collapsed, settled
from symderiv.calculus.forward import forward
from symderiv.calculus.lemmas import lemmas
from symderiv.calculus.matrix import array_form
from symderiv.calculus.naming import with_named_parts
from symderiv.calculus.presentation import Presenter, with_repeats_marked
from symderiv.calculus.reverse import reverse
from symderiv.calculus.shortest import written_down
from symderiv.calculus.simplifier import Simplifier
from symderiv.calculus.steps import Chain, Result, Stage, Step, Working
from symderiv.calculus.variables import chosen, require_variable
from symderiv.errors import NotSupportedError, SymderivError
from symderiv.model.expr import Derivative, Expr, Num, Over, Ref, mul, num, total
from symderiv.model.indices import replace_refs
from symderiv.model.lowering import lower
from symderiv.model.structure import Assumption, Definition, Model, needed, unused_name

_MAX_ENTRIES = 6
_MAX_WRITTEN_OUT = 3
_SHORT = 9 * OPERATION
_MAX_CLOSED_FORM = 50_000


def work_out(
    model: Model, wrt: Iterable[str] | None = None, order: int = 1, of: str | None = None
) -> Working:
    """The gradients for `wrt`; with `order` 2 the second derivatives too; with `of` that name's Jacobians."""
    if order not in (1, 2):
        raise SymderivError(f"order must be 1 or 2, not {order}")
    if of is not None:
        require_variable(model, of)
        if of not in model.defined:
            raise SymderivError(f"{of} is an input; a Jacobian is of a name that the model defines")
        if order == 2:
            raise NotSupportedError("second derivatives are of the loss, and cannot be combined with `of`")
    names = chosen(replace(model, output=of or model.output), wrt)
    work = _Work(model, names, order, of)
    if of is None:
        work.gradients()
    else:
        work.jacobians(of)
    if order == 2:
        work.second_derivatives()
    return work.finished()


def closed_form(working: Working, name: str) -> Definition:
    """The derivative for the variable `name`, with every definition written out in terms of the inputs."""
    full = working.full
    results = [
        n
        for n, d in working.derivatives.items()
        if d == Derivative(Ref(working.of or working.loss), Ref(name))
    ]
    if name not in working.wrt or not results:
        raise SymderivError(f"this derivation has gradients for {', '.join(working.wrt)}, not for {name}")
    written: dict[str, Definition] = {}
    for definition in needed(full.definitions, results):
        body = replace_refs(definition.body, lambda use: written[use.name].at(use.subs), written)
        if body.size > _MAX_CLOSED_FORM or body.depth > 150:
            raise NotSupportedError(f"the gradient for {name} is too long to write as one expression")
        written[definition.name] = replace(definition, body=body)
    result = written[results[0]]
    return replace(result, body=full.letters.spell(result.body, result.indices))


class _Work:
    def __init__(self, model: Model, wrt: tuple[str, ...], order: int, of: str | None) -> None:
        self.model, self.wrt, self.order, self.of = model, wrt, order, of
        lowered = lower(model)
        self.program = with_named_parts(lowered, wrt)
        self.varying = self.program.depending_on(wrt)
        assumptions = zip(model.assumptions, lowered.assumptions, strict=True)
        # A formula that holds only where an assumption does cannot be differentiated out of that set again.
        usable = [
            pair for pair in assumptions if order == 1 or self.varying.isdisjoint(pair[0].subject.names)
        ]
        self.simplifier = Simplifier(self.program.definitions, usable)
        self.taken = set(self.program.taken)
        upstream = self.program.upstream
        self.loss = (
            next(n for n in ("L", "ℒ", unused_name("L", self.taken)) if n not in self.taken)
            if upstream
            else model.output
        )
        self.full = replace(self.program, inputs=(*self.program.inputs, *filter(None, [upstream])))
        self.meanings = {upstream.name: (self.loss, model.output)} if upstream else {}
        self.stages: list[tuple[Definition, Stage]] = []
        self.outputs: list[str] = []

    def _add(self, found: Iterable[tuple[Definition, Stage]]) -> None:
        found = list(found)
        self.stages += found
        self.taken.update(definition.name for definition, _ in found)
        self.full = replace(self.full, definitions=(*self.full.definitions, *(d for d, _ in found)))

    def gradients(self) -> None:
        backward = reverse(self.program, self.wrt, self.simplifier, explain=True)
        self.meanings |= {gradient: (self.loss, name) for name, gradient in backward.gradients.items()}
        self._add(zip(backward.definitions, backward.stages, strict=True))
        self.outputs += [backward.gradients[name] for name in self.wrt]

    def jacobians(self, of: str) -> None:
        for name in self.wrt:
            self._forward([of], name)

    def second_derivatives(self) -> None:
        gradients = list(self.outputs)
        for definition, _ in self.stages:
            self.simplifier.learn(definition)
        for place, name in enumerate(self.wrt):
            self._forward(gradients[: place + 1], name)

    def _forward(self, targets: list[str], by: str) -> None:
        def name_for(name: str) -> str:
            top, first = self.meanings.get(name, (name, ""))
            new = unused_name(f"d2{top}_d{first}_d{by}" if first else f"d{name}_d{by}", self.taken)
            self.taken.add(new)
            self.meanings[new] = name, by
            return new

        found = list(forward(self.full, targets, by, self.simplifier, name_for))
        self.outputs += [definition.name for name, definition, _ in found if name in targets]
        self._add((definition, stage) for _, definition, stage in found)

    def finished(self) -> Working:
        program, full = self.program, self.full
        presenter = Presenter(full.letters, self.meanings, full.shapes)
        uses: dict[str, tuple[Assumption, ...]] = {}
        stages, results = [], {}
        for definition, stage in self.stages:
            steps = [step for chain in (*stage.local, stage.chain) for step in chain.steps]
            earlier = (a for name in sorted(uses.keys() & _names(steps)) for a in uses[name])
            uses[definition.name] = tuple(
                dict.fromkeys([*earlier, *(a for step in steps for a in step.uses)])
            )
            if definition.name in self.outputs:
                stage = replace(stage, chain=self._in_own_names(stage.chain))
                results[definition.name] = self._result(definition, stage, uses[definition.name], presenter)
            matrix = array_form(stage.chain.result, definition.indices) if definition.indices else None
            stages.append(presenter.stage(replace(stage, matrix=matrix)))
        introduced = [d for d in program.definitions if d.name not in self.model.defined]
        derived = needed([*introduced, *(definition for definition, _ in self.stages)], self.outputs)
        proved = lemmas(program.pruned(self.of or program.output), self.varying)
        return Working(
            model=self.model,
            program=program,
            introduced=tuple(map(_in_array_form, introduced)),
            loss=self.loss,
            wrt=self.wrt,
            lemmas=tuple(
                replace(lemma, chains=tuple(map(_about(presenter, lemma.argument.name).chain, lemma.chains)))
                for lemma in proved
            ),
            stages=with_repeats_marked(stages),
            results=tuple(results[name] for name in self.outputs),
            backward=written_down(derived, full, self.outputs),
            derivatives={name: _derivative(presenter, Ref(name)) for name in self.meanings},
            full=full,
            order=self.order,
            of=self.of,
        )

    def _in_own_names(self, chain: Chain) -> Chain:
        """`chain`, with a last step that writes out the gradients that it cites, if the result stays short."""
        expr, defined = chain.result, self.full.defined
        for _ in range(_MAX_WRITTEN_OUT):
            cited = [name for name in expr.names if name in self.meanings and name in defined]
            expr = replace_refs(expr, lambda use: defined[use.name].at(use.subs), cited)
        if (
            expr == chain.result
            or cost(expr) > 2 * _SHORT
            or any(n in self.meanings and n in defined for n in expr.names)
        ):
            return chain
        expr = self.simplifier.tidied(collapsed(expr))
        if cost(expr) > _SHORT or any(_has_sum(p.body) for p in expr.walk() if isinstance(p, Over)):
            return chain
        return Chain((*chain.steps, Step("substitute", chain.result, expr, ("substitute",))))

    def _result(
        self, definition: Definition, stage: Stage, uses: tuple[Assumption, ...], presenter: Presenter
    ) -> Result:
        indices, value = definition.indices, stage.chain.result
        forms = (array_form(form, indices) for form in (value, definition.body))
        matrix = next((form for form in forms if form is not None), None)
        lengths = [int(n.value) if isinstance(n, Num) else 0 for n in definition.shape]
        entries = []
        if indices and prod(lengths) <= _MAX_ENTRIES:
            for position in product(*map(range, lengths)):
                subs = tuple(map(num, position))
                entry = self.simplifier.tidied(settled(replace(definition, body=value).at(subs)))
                entries.append(
                    (_derivative(presenter, Ref(definition.name, subs)), presenter.expression(entry))
                )
        return Result(
            name=self.meanings[definition.name][1],
            left=_derivative(presenter, definition.left),
            index_form=presenter.expression(value, indices),
            matrix_left=_derivative(presenter, Ref(definition.name)),
            matrix_form=presenter.expression(matrix)
            if matrix is not None and (indices or matrix != value)
            else None,
            entries=tuple(entries),
            uses=uses,
        )


def _about(presenter: Presenter, stand_in: str) -> Presenter:
    return replace(
        presenter, letters=replace(presenter.letters, reserved=presenter.letters.reserved | {stand_in})
    )


def _derivative(presenter: Presenter, use: Ref) -> Derivative:
    derivative = presenter.expression(use)
    assert isinstance(derivative, Derivative)
    return derivative


def _names(steps: Iterable[Step]) -> frozenset[str]:
    return frozenset().union(*(step.after.names for step in steps))


def _has_sum(expr: Expr) -> bool:
    return any(isinstance(part, Over) and part.name in ("sum", "mean") for part in expr.walk())


def _in_array_form(definition: Definition) -> Definition:
    array = array_form(definition.body, definition.indices)
    return definition if array is None else replace(definition, indices=(), body=array)
