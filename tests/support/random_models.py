"""Seeded random models, with the constructs that trip index calculus up."""

import random

_DIMENSIONS = ["A", "B", "A", "B", "2", "1"]
_LETTERS = "ijkl"
_SMOOTH = [
    "tanh({})", "sigmoid({})", "sin({})", "softplus({})", "exp(tanh({}))", "log(1 + ({})**2)", "({})**2",
    "sqrt(2 + ({})**2)", "atan({})", "erf({})", "relu({} + 0.013)", "abs({} - 0.017)", "g({})", "(-({}))",
    "(1 / (1 + exp(-({}))))", "max({}, 0.113)", "sigmoid(-({}))",
]  # fmt: skip


def random_model(seed, longest=480):
    rng = random.Random(seed)
    while len(text := _Builder(rng).text()) > longest:
        pass
    return text


class _Builder:
    def __init__(self, rng):
        self.rng = rng
        self.shapes = {"s": (), "v": ("A",), "u": ("B",), "M": ("A", "B"), "S": ("A", "A")}
        self.shapes["w"] = tuple(rng.choice(_DIMENSIONS) for _ in range(rng.randint(1, 2)))

    def text(self):
        rng = self.rng
        params = rng.sample(sorted(self.shapes), 3)
        lines = ["g: function", "t: data[B] in A"]
        for name, shape in self.shapes.items():
            lines.append(
                f"{name}: {'param' if name in params else 'data'}" + f"[{', '.join(shape)}]" * bool(shape)
            )
        self.favoured = params
        for number in range(rng.randint(1, 3)):
            lines.append(self.definition(f"h{number}"))
            self.favoured = [f"h{number}", f"h{number}", *self.favoured]
        last = self.favoured[0]
        if rng.random() < 0.8:
            lines.append(f"L = {f'sum({last}**2)' if self.shapes[last] else last} * {self.scalar({}, 2)}")
        return "\n".join(lines) + "\n"

    def definition(self, name):
        rng = self.rng
        if rng.random() < 0.4:
            shape = rng.choice([("A",), ("B",), ("A", "B"), ("A", "A")])
            line = f"{name} = {self.array(shape, 3)}"
        else:
            shape = rng.choice([(), *self.shapes.values()])
            scope = dict(zip(_LETTERS, shape, strict=False))
            subs = f"[{', '.join(scope)}]" * bool(shape)
            anchor = rng.choice([other for other, own in self.shapes.items() if own == shape])
            line = f"{name}{subs} = {anchor}{subs} {rng.choice('+*')} {self.scalar(scope, 3)}"
        self.shapes[name] = shape
        return line

    def entry(self, scope):
        name = self.rng.choice(self.favoured if self.rng.random() < 0.7 else sorted(self.shapes))
        subs = [self.position(dim, scope) for dim in self.shapes[name]]
        return name + f"[{', '.join(subs)}]" * bool(subs)

    def position(self, dim, scope):
        options = [letter for letter, own in scope.items() if own == dim] * 3
        options += [f"t[{letter}]" for letter, own in scope.items() if own == "B" and dim == "A"]
        return self.rng.choice(options or ["0"])

    def scalar(self, scope, depth):
        rng = self.rng
        kind = rng.choice("e++**//ffsssrdpcm" if depth else "e")

        def part(inner=scope):
            return self.scalar(inner, depth - 1)

        # A letter may be bound again inside its own scope.
        letter, dim = rng.choice(_LETTERS), rng.choice(_DIMENSIONS)
        inner = scope | {letter: dim}
        same = [other for other, own in scope.items() if own == dim and other != letter]
        if kind in "+*":
            return f"({part()} {rng.choice('+-') if kind == '+' else '*'} {part()})"
        if kind == "/":
            return f"({part()} / (1.5 + sin({part()})))"
        if kind == "f":
            return rng.choice(_SMOOTH).format(part())
        if kind == "s":
            name = rng.choice(["sum", "sum", "mean"])
            return f"{name}({part(inner)} * {self.entry(inner)} for {letter} in {dim})"
        if kind == "r":
            return f"{rng.choice(['max', 'logsumexp'])}({part(inner)} + sin({letter}) for {letter} in {dim})"
        if kind == "d" and same:
            form = rng.choice(
                ["sum(({0} == {1}) * {2} for {0} in {3})", "sum({2} for {0} in {3} if {0} != {1})"]
            )
            return form.format(letter, rng.choice(same), part(inner), dim)
        if kind == "p":
            return f"(2 + cos({part()})) ** {rng.choice(['0.5', '-1.5', '3', self.entry(scope)])}"
        if kind == "c":
            return f"({part()} if {self.entry(scope)} > 0.011 else {part()})"
        if kind == "m":
            return f"softmax({self.array(('A',), 1)})[{self.position('A', scope)}]"
        return self.entry(scope)

    def array(self, shape, depth):
        rng = self.rng
        kind = rng.choice("+*@@fbnx" if depth else "e")

        def part(own=shape):
            return self.array(own, depth - 1)

        if kind in "+*":
            return f"({part()} {kind} {part()})"
        if kind == "@":
            inner = rng.choice("AB")
            return f"({part((shape[0], inner))} @ {part((inner, *shape[1:]))})"
        if kind == "f":
            return rng.choice(_SMOOTH).format(part())
        if kind == "b":
            return f"({part()} {rng.choice('-*')} {part(shape[-1:]) if len(shape) == 2 else 's'})"
        if kind == "n":
            return f"{rng.choice(['softmax', 'log_softmax'])}({part()}, axis={rng.randrange(len(shape))})"
        if kind == "x" and len(shape) == 1:
            return rng.choice(
                [f"mean({part((rng.choice('AB'), *shape))}, axis=0)", f"diag({part(shape * 2)})"]
            )
        if kind == "x":
            square = [f"inv(tanh({part()}) + 5 * eye({shape[0]}))"] if shape[0] == shape[1] else []
            return rng.choice([f"outer({part(shape[:1])}, {part(shape[1:])})", *square])
        names = [name for name in [*self.favoured, *self.shapes] if self.shapes[name] == shape]
        names += [f"{name}.T" for name in self.shapes if len(shape) == 2 and self.shapes[name] == shape[::-1]]
        return rng.choice(names or ["outer(u, u)"])
