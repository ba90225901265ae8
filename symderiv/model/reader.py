"""Reads a model's statements: declarations, definitions, functions and assumptions."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from symderiv.errors import ModelError, NotSupportedError, Place
from symderiv.model.calls import read_dimension
from symderiv.model.expr import Compare, Expr, Logic, Ref, Size
from symderiv.model.indices import dims, substitute
from symderiv.model.scope import Names, Scope, suggestion
from symderiv.model.shapes import shape_text
from symderiv.model.source import Source
from symderiv.model.structure import Assumption, Definition, Input, Model
from symderiv.model.terms import MAX_AXES, MAX_NODES, Terms

_KINDS = ("data", "param", "function")
_PROPERTIES = ("symmetric", "positive_definite")


def parse(text: str, path: str = "<model>") -> Model:
    """Read a model from its text, which is never executed. `path` names the text in errors."""
    if not isinstance(text, str):
        raise ModelError(f"parse takes a model's text, not {type(text).__name__}; use load for a path")
    return _Reader(Source(text, path)).model()


@dataclass
class _Reader:
    source: Source
    title: str = ""
    inputs: list[Input] = field(default_factory=list)
    assignments: dict[str, ast.Assign] = field(default_factory=dict)
    conditions: list[ast.expr] = field(default_factory=list)
    meanings: dict[str, ast.expr | ast.stmt] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.names = Names(self.source)
        self.error = self.source.error

    def model(self) -> Model:
        for statement in self.source.statements:
            self._collect(statement)
        if not self.assignments:
            hint = "declare inputs as in `w: param`, then define a loss as in `L = w**2`"
            raise ModelError("this model defines nothing", Place(self.source.path, 1, 1), hint)
        definitions, size = [], 0
        for name in self._order():
            definitions.append(self._definition(name))
            size += definitions[-1].body.size
            if size > MAX_NODES:
                raise self.error(
                    self.assignments[name], f"this model is over the limit of {MAX_NODES:,} terms"
                )
        model = Model(
            inputs=tuple(self.inputs),
            definitions=tuple(definitions),
            output=list(self.assignments)[-1],
            assumptions=tuple(self._assumption(condition) for condition in self.conditions),
            unspecified=tuple(self.names.unspecified),
            own_functions=tuple(self.names.printable.values()),
            title=self.title,
            path=self.source.path,
        )
        if model.upstream and model.upstream.name in self.meanings:
            cause = f"{model.upstream.name} is reserved for the gradient that reaches this layer"
            raise self.error(self.meanings[model.upstream.name], cause)
        return model

    def _collect(self, statement: ast.stmt) -> None:
        source = self.source
        match statement:
            case ast.Expr(ast.Constant(str()) as string):
                if statement is source.statements[0]:
                    quoted = re.fullmatch(r"""(?s)[rRuU]?(\"\"\"|'''|"|')(.*)\1""", source.text(string))
                    self.title = quoted[2].strip().partition("\n")[0].strip() if quoted else ""
            case ast.AnnAssign(ast.Name() as target, annotation, None):
                self._declare(target, annotation)
            case ast.Assign([(ast.Name() as target) | ast.Subscript(ast.Name() as target)]):
                self._refuse_recurrence(statement, source.text(target))
                self.assignments[self._claim(source.text(target), target)] = statement
            case ast.FunctionDef():
                self._check_function(statement)
                self.names.functions[self._claim(source.function_name(statement), statement)] = statement
            case ast.Expr(ast.Call(ast.Name("assume"), [_, *_] as conditions, [])):
                self.conditions.extend(conditions)
            case _:
                hint = "expected `x: data[N]`, `w: param`, `z = ...`, `def f(u): return ...` or `assume(...)`"
                raise self.error(statement, "this statement is not part of the model language", hint)

    def _claim(self, name: str, node: ast.expr | ast.stmt) -> str:
        if name in self.meanings:
            what = "a dimension" if name in self.names.dimensions else "defined"
            cause = f"{name} is already {what}, on line {self.meanings[name].lineno}"
            raise self.error(node, cause, "each name stands for one thing: choose another")
        self.meanings[name] = node
        return name

    def _declare(self, target: ast.Name, annotation: ast.expr) -> None:
        name = self._claim(self.source.text(target), target)
        labels, lengths = None, []
        if isinstance(annotation, ast.Compare) and [type(op) for op in annotation.ops] == [ast.In]:
            labels, annotation = annotation.comparators[0], annotation.left
        if isinstance(annotation, ast.Subscript):
            inside = annotation.slice
            annotation, lengths = annotation.value, inside.elts if isinstance(inside, ast.Tuple) else [inside]
        kind = self.source.quoted(annotation)
        if kind not in _KINDS:
            raise self.error(
                annotation, f"expected data, param or function, not {kind}", suggestion(kind, _KINDS)
            )
        if labels and kind != "data":
            raise self.error(annotation, "only data can hold labels")
        if kind == "function":
            if lengths:
                raise self.error(annotation, "a function works entry by entry, and has no shape")
            self.names.unspecified.append(name)
            return
        if len(lengths) > MAX_AXES:
            raise self.error(target, f"this array is over the limit of {MAX_AXES} axes")
        shape = self.names.variables[name] = tuple(self._dimension(length) for length in lengths)
        if labels:
            self.names.labels[name] = self._dimension(labels)
        place = self.source.place(target)
        self.inputs.append(Input(name, shape, kind == "param", self.names.labels.get(name), place))

    def _dimension(self, node: ast.expr) -> Expr:
        if not isinstance(node, ast.Name):
            return read_dimension(Terms(self.names), node)
        name = self.source.text(node)
        if name not in self.names.dimensions:
            self.names.dimensions.add(self._claim(name, node))
        return Size(name)

    def _check_function(self, function: ast.FunctionDef) -> None:
        args = function.args
        extras = [args.posonlyargs, args.vararg, args.kwonlyargs, args.kwarg, args.defaults, function.returns]
        parameters = {self.source.text(a) for a in args.args if not a.annotation}
        if any(extras) or function.decorator_list or len(parameters) < len(args.args):
            raise self.error(function, "a function takes distinct plain names, as in `def f(u, v):`")
        for statement in function.body:
            match statement:
                case ast.Return(ast.expr()) if statement is function.body[-1]:
                    pass
                case ast.Assign([ast.Name()]) | ast.Expr(ast.Constant(str())) if (
                    statement is not function.body[-1]
                ):
                    pass
                case _:
                    hint = "write a choice as `return a if test else b`"
                    raise self.error(
                        statement, "a function may name some values, and then must return one", hint
                    )

    def _refuse_recurrence(self, statement: ast.Assign, name: str) -> None:
        target = statement.targets[0]
        if not isinstance(target, ast.Subscript):
            return
        for node in ast.walk(statement.value):
            if isinstance(node, ast.Subscript) and self.source.text(node.value) == name:
                if any(isinstance(part, ast.BinOp) for part in [*ast.walk(node.slice), *ast.walk(target)]):
                    cause = f"recurrences, as {self.source.quoted(target)} from {self.source.quoted(node)},"
                    raise self.error(node, f"{cause} are not supported", kind=NotSupportedError)

    def _uses(self, name: str) -> Iterator[tuple[str, ast.Name]]:
        """The definitions and own functions that the definition or function `name` mentions."""
        statement = self.assignments.get(name) or self.names.functions[name]
        pending: list[tuple[ast.AST, frozenset[str]]]
        if isinstance(statement, ast.Assign):
            pending = [(statement.value, frozenset(map(self.source.text, self._left_indices(statement))))]
        else:
            local = [s.targets[0] for s in statement.body if isinstance(s, ast.Assign)]
            hidden = frozenset([*map(self.source.text, statement.args.args), *map(self.source.text, local)])
            pending = [(part, hidden) for part in statement.body]
        while pending:
            node, bound = pending.pop()
            children = list(ast.iter_child_nodes(node))
            if isinstance(node, ast.GeneratorExp | ast.ListComp):
                bound |= {self.source.text(loop.target) for loop in node.generators}
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                # A variable cannot be called, so `mean = mean(x)` is no cycle.
                children = children[self.source.text(node.func) not in self.names.functions :]
            elif isinstance(node, ast.Name) and (used := self.source.text(node)) not in bound:
                if used in self.assignments or used in self.names.functions:
                    yield used, node
            pending.extend((child, bound) for child in reversed(children))

    def _order(self) -> list[str]:
        """The definitions in the author's order, except that each comes after those that it uses."""
        done: dict[str, None] = {}
        for root in self.assignments:
            path = {} if root in done else {root: self._uses(root)}
            while path:
                current = next(reversed(path))
                used, node = next(path[current], (None, None))
                if used is None or node is None:
                    done[path.popitem()[0]] = None
                elif used in path:
                    circle = [*list(path)[list(path).index(used) :], used]
                    shown = circle if len(circle) <= 8 else [*circle[:4], "...", *circle[-3:]]
                    raise self.error(node, f"{used} is defined in a cycle: {' uses '.join(shown)}")
                elif used not in done:
                    path[used] = self._uses(used)
        return [name for name in done if name in self.assignments]

    def _left_indices(self, statement: ast.Assign) -> list[ast.Name]:
        target = statement.targets[0]
        if not isinstance(target, ast.Subscript):
            return []
        letters: dict[str, ast.Name] = {}
        for item in target.slice.elts if isinstance(target.slice, ast.Tuple) else [target.slice]:
            if isinstance(item, ast.BinOp):
                raise self.error(item, "offsets in subscripts are not supported", kind=NotSupportedError)
            if not isinstance(item, ast.Name) or self.source.text(item) in letters:
                raise self.error(item, "the subscripts on the left side must be different letters")
            letters[self.source.text(item)] = item
        return list(letters.values())

    def _definition(self, name: str) -> Definition:
        statement, terms = self.assignments[name], Terms(self.names)
        free = tuple(terms.free_index(node) for node in self._left_indices(statement))
        body = terms.read(statement.value, Scope({index.name: index for index in free}))
        ranged = terms.finish()
        indices, body = tuple(ranged.values()), substitute(body, ranged)
        shape = self.names.variables[name] = dims(indices) + self.names.shapes.of(body)
        if len(shape) > MAX_AXES:
            raise self.error(statement, f"this array is over the limit of {MAX_AXES} axes")
        return Definition(name, indices, body, shape, self.source.place(statement))

    def _assumption(self, node: ast.expr) -> Assumption:
        terms = Terms(self.names, implicit=True)
        if isinstance(node, ast.Call) and (kind := self.source.text(node.func)) in _PROPERTIES:
            matrix = terms.read(node.args[0], Scope()) if len(node.args) == 1 and not node.keywords else None
            if not isinstance(matrix, Ref) or matrix.subs:
                raise self.error(node, f"{kind} takes the name of a matrix")
            shape = self.names.shapes.of(matrix)
            if len(shape) < 2 or shape[-1] != shape[-2]:
                raise self.error(node, f"{kind} needs a square matrix, not {shape_text(shape)}")
            return Assumption(matrix, kind)
        condition = substitute(terms.read(node, Scope()), terms.finish())
        if not isinstance(condition, Compare | Logic):
            raise self.error(node, "assume takes a comparison, symmetric(A) or positive_definite(A)")
        return Assumption(condition)
