"""Reverse mode: from the gradient for each definition to the gradients for the names that it uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from symderiv.calculus.cost import OPERATION, cost
from symderiv.calculus.deltas import collapsed
from symderiv.calculus.local import local_chains
from symderiv.calculus.simplifier import Simplifier
from symderiv.calculus.steps import Chain, Stage
from symderiv.calculus.trail import Trail
from symderiv.model.expr import ZERO, Add, Derivative, Expr, Index, Mul, Over, Ref, add, mul, total
from symderiv.model.indices import dims, replace_refs, subscripts
from symderiv.model.structure import Definition, Model, unused_name

_NEAR = 3
_MAX_INLINED = 6
_MAX_INLINED_COST = 40 * OPERATION


@dataclass(frozen=True)
class Backward:
    """A backward pass. In its stages a gradient is a `Ref` to one of its definitions, or to the upstream."""

    definitions: tuple[Definition, ...]
    stages: tuple[Stage, ...]
    gradients: dict[str, str]
    """For each variable that has one, the name of its gradient."""


def reverse(program: Model, wrt: tuple[str, ...], simplifier: Simplifier, explain: bool) -> Backward:
    """The backward pass of `program` down to `wrt`. With `explain`, the stages show more of the way."""
    return _Sweep(program, wrt, simplifier, explain).run()


class _Sweep:
    def __init__(self, program: Model, wrt: tuple[str, ...], simplifier: Simplifier, explain: bool) -> None:
        self.program, self.wrt, self.simplifier, self.explain = program, wrt, simplifier, explain
        self.varying = program.depending_on(wrt) - program.labels.keys()
        self.users: dict[str, list[Definition]] = {}
        for definition in reversed(program.pruned().definitions):
            for name in definition.body.names & self.varying:
                self.users.setdefault(name, []).append(definition)
        self.order = {d.name: n for n, d in enumerate(program.definitions)}
        self.taken = set(program.taken)
        self.gradients = {program.output: program.upstream.name} if program.upstream else {}
        self.found: dict[str, Definition] = {}
        self.position: dict[str, int] = {}
        self.needs: Counter[str] = Counter()
        """For each gradient, how many stages to come and live definitions need it."""

    def run(self) -> Backward:
        program = self.program
        order = [d.name for d in reversed(program.definitions)] + [i.name for i in program.inputs]
        stages = []
        for name in self._in_reading_order([n for n in order if n in self.users or n in self.wrt]):
            if name != program.output:
                stages.append(self._stage(name))
        return Backward(tuple(self.found.values()), tuple(stages), self.gradients)

    def _in_reading_order(self, names: list[str]) -> list[str]:
        """From the output back, with each input straight after the last gradient that it needs."""

        def key(name: str) -> tuple[int, int]:
            if name in self.order:
                return -self.order[name], 0
            return (-self.order[self.users[name][-1].name] if name in self.users else 1), 1

        return sorted(names, key=key)

    def _stage(self, name: str) -> Stage:
        program = self.program
        users = self.users.get(name, [])
        own = program.defined.get(name)
        indices = own.indices if own else self._letters(name, users)
        entry = Ref(name, indices)
        gradient = self.gradients[name] = unused_name(program.gradient_name(name), self.taken)
        self.taken.add(gradient)
        self.position[gradient] = len(self.position)
        subject = Ref(gradient, indices)
        for user in users:
            self.needs[self.gradients.get(user.name, "")] -= 1
        if [user.name for user in users] == [program.output] and not program.upstream:
            *local, chain = local_chains(
                self.simplifier, Derivative(users[0].left, entry), users[0].body, self.explain
            )
        else:
            local, chain = self._chain_rule(subject, entry, users)
        definition = self.found[gradient] = Definition(gradient, indices, chain.result, dims(indices))
        self.needs[gradient] += len(own.body.names & self.varying if own else ()) + (name in self.wrt)
        self.needs.update(chain.result.names & self.found.keys())
        for user in users:
            self._release(self.gradients.get(user.name, ""))
        if name in self.wrt and any(isinstance(part, Over) for part in chain.result.walk()):
            self.simplifier.learn(definition)
        return Stage(name, tuple(local), chain, None)

    def _release(self, gradient: str) -> None:
        """Once nothing needs a gradient, it stops needing others."""
        if gradient in self.found and self.needs[gradient] == 0:
            self.needs[gradient] = -1
            for other in sorted(self.found[gradient].body.names & self.found.keys()):
                self.needs[other] -= 1
                self._release(other)

    def _letters(self, name: str, users: list[Definition]) -> tuple[Index, ...]:
        """Indices for an input: the letters of its first use, where those are plain."""
        shape = self.program.shapes[name]
        for use in (use for user in reversed(users) for use, _ in _uses(user.body, name)):
            letters = tuple(s for s in use.subs if isinstance(s, Index) and not s.name.startswith("#"))
            if len({letter.name for letter in letters}) == len(shape):
                if self.program.taken.isdisjoint(letter.name for letter in letters):
                    return letters
        return self.program.letters.pick(shape)

    def _chain_rule(self, subject: Ref, entry: Ref, users: list[Definition]) -> tuple[list[Chain], Chain]:
        local: list[Chain] = []
        values: dict[Expr, Expr] = {}
        terms = []
        for user in reversed(users):
            subs, summed = self._reach(user, entry)
            slope = self._slope(user, subs, entry)
            local += local_chains(self.simplifier, slope, user.at(subs), self.explain)
            values[slope] = local[-1].result
            outer = [Ref(self.gradients[user.name], subs)] if user.name in self.gradients else []
            terms.append(total(summed, mul(*outer, slope)))
        trail = Trail(self.simplifier, subject)
        if not users:
            trail.to("unused", ZERO, (Ref(self.program.output), " does not depend on ", Ref(entry.name)))
            return local, trail.chain
        trail.to("chain rule", add(*terms), ("chain rule",))
        inlined = self._worth_inlining(_filled(trail.last, values), trail.axes)
        trail.substitute(
            lambda expr: self._inline(_filled(expr, values), inlined),
            ("substitute",),
            self.explain and len(users) == 1,
        )
        return local, trail.chain

    def _slope(self, user: Definition, subs: tuple[Expr, ...], entry: Ref) -> Derivative:
        """How to write the direct derivative of `user`, so that it is not taken for the total one."""

        def is_total(expr: Expr) -> bool:
            return not any(self._leads_to(entry.name, other) for other in expr.names & self.varying)

        if user.name == self.program.output and not subs and isinstance(user.body, Add):
            terms = add(*(term for term in user.body.terms if entry.name in term.names))
            if is_total(terms) and not is_total(user.body):
                return Derivative(terms, entry)
        return Derivative(Ref(user.name, subs), entry, direct=not is_total(user.body))

    def _leads_to(self, name: str, other: str) -> bool:
        """Whether the definition `other` depends on `name`."""
        if not self.explain or other == name:
            return False
        order = self.order
        pending, seen = [other], {other}
        while pending:
            definition = self.program.defined.get(pending.pop())
            used = definition.body.names if definition else frozenset()
            if name in used:
                return True
            first = order[self.users[name][-1].name]
            pending += [n for n in used - seen if order.get(n, -1) >= first]
            seen |= used
        return False

    def _reach(self, user: Definition, entry: Ref) -> tuple[tuple[Expr, ...], tuple[Index, ...]]:
        """The entries of `user` that can depend on `entry`: their subscripts, and the indices that run."""
        uses = list(_uses(user.body, entry.name))
        fixed: dict[Index, Expr] = {}
        for axis, position in enumerate(entry.subs):
            sub = uses[0][0].subs[axis]
            if isinstance(sub, Index) and all(
                use.subs[axis] == sub and sub not in bound for use, bound in uses
            ):
                fixed.setdefault(sub, position)
        running = [index for index in user.indices if index not in fixed]
        clashing = [
            i for i in running if i.name in {j.name for j in entry.free} or i.name in self.program.taken
        ]
        renamed = dict(
            zip(clashing, self.program.letters.pick(dims(clashing), [*entry.free, *running]), strict=True)
        )
        summed = tuple(renamed.get(index, index) for index in running)
        return tuple(fixed.get(index, renamed.get(index, index)) for index in user.indices), summed

    # Whether to write out an earlier gradient, or to cite it by name.

    def _inline(self, expr: Expr, names: list[str]) -> Expr:
        for name in sorted(names, key=self.position.__getitem__, reverse=True):
            expr = replace_refs(expr, lambda use: self.found[use.name].at(use.subs), [name])
        return expr

    def _worth_inlining(self, expr: Expr, axes: tuple[Index, ...]) -> list[str]:
        """The gradients which, written out in `expr`, make the whole backward pass shortest."""
        cited = sorted(expr.names & self.found.keys())
        forced = [name for name in cited if _is_degenerate(self.found[name])]

        def length(names: list[str]) -> int:
            written_out = collapsed(self._inline(expr, names))
            if names != forced and cost(written_out) > _MAX_INLINED_COST:
                return 1 << 30
            result = self.simplifier.shortest(written_out, axes)
            # Saying `mean` for a sum over its length is no reason to give up a name.
            means = sum(isinstance(part, Over) and part.name == "mean" for part in result.walk())
            return (
                cost(result)
                + OPERATION * means
                - sum(cost(self.found[name].body) for name in self._freed(cited, result))
            )

        promising = [name for name in cited[:_MAX_INLINED] if self._could_cancel(name, expr, cited)]
        if not promising:
            return forced
        best, shortest = forced, length(forced)
        options = [
            self._freed(promising, ZERO)[: len(promising) + 2],
            promising,
            *([name] for name in promising),
        ]
        for option in dict.fromkeys(tuple(sorted({*forced, *option})) for option in options):
            if (candidate := length(list(option))) <= shortest - OPERATION // 2:
                best, shortest = list(option), candidate
        for name in [name for name in reversed(best) if name not in forced and len(best) > 1]:
            if (candidate := length(fewer := [other for other in best if other != name])) <= shortest:
                best, shortest = fewer, candidate
        return best

    def _could_cancel(self, name: str, expr: Expr, cited: list[str]) -> bool:
        """Whether the gradient `name` and the rest of `expr` have a variable in common, or a near one."""

        def near(names: frozenset[str]) -> frozenset[str]:
            for step in range(_NEAR):
                bodies = [self.program.defined[n].body for n in names if n in self.program.defined]
                names = names.union(*(body.names for body in bodies if not step or len(body.names) == 1))
            return names

        rest = expr.names.union(
            *(self.found[other].body.names for other in cited[:_MAX_INLINED] if other != name)
        )
        own = self.found[name].body
        while isinstance(own, Ref) and own.name in self.found:  # another name for an earlier gradient
            own = self.found[own.name].body
        return not near(own.names).isdisjoint(near(rest))

    def _freed(self, cited: list[str], result: Expr) -> list[str]:
        """The gradients that nothing would need, if the stage that could cite `cited` came to `result`."""
        freed = [name for name in cited if self.needs[name] == 0 and name not in result.names]
        dropped: Counter[str] = Counter()
        for name in freed:
            for other in sorted(self.found[name].body.names & self.found.keys()):
                dropped[other] += 1
                if (
                    self.needs[other] == dropped[other]
                    and other not in result.names
                    and len(freed) < _MAX_INLINED
                ):
                    freed.append(other)
        return freed


def _is_degenerate(definition: Definition) -> bool:
    """Whether a gradient is not worth a name: it costs nothing, or no array in it has one of its indices."""
    is_short = cost(definition.body) <= _MAX_INLINED_COST // 3
    return not cost(definition.body) or (
        is_short and not subscripts(definition.body).issuperset(definition.indices)
    )


def _uses(
    expr: Expr, name: str, bound: frozenset[Index] = frozenset()
) -> Iterator[tuple[Ref, frozenset[Index]]]:
    """Each use of `name`, with the indices that are bound around it."""
    if isinstance(expr, Ref) and expr.name == name:
        yield expr, bound
    elif name in expr.names:
        for child in expr.children:
            yield from _uses(child, name, bound.union(expr.indices) if isinstance(expr, Over) else bound)


def _filled(expr: Expr, values: dict[Expr, Expr]) -> Expr:
    if isinstance(expr, Derivative):
        return values[expr]
    changed = expr.map(lambda child: _filled(child, values))
    if isinstance(changed, Add):
        return add(*changed.terms)
    return mul(*changed.factors) if isinstance(changed, Mul) else changed
