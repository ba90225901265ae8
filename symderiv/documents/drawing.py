"""Places a computation graph on the page, from the inputs at the top to the output at the bottom.

Nodes go in layers. An edge that skips layers gets a waypoint in each, layers are sorted to lessen crossings,
and each node then moves towards its neighbours. Lengths are in ems, and y grows downwards.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from statistics import fmean

from symderiv.documents.outline import WIDEST_LABEL, Graph, Node
from symderiv.notation.boxes import Box
from symderiv.notation.measure import width

Point = tuple[float, float]

_SHARES = (1.25, 1.05, 0.85, 0.65)
"""The widths to try for a layer, as shares of the page. A picture wider than the page is scaled down."""
_MANY = 5
_LINE = 1.45
_PADDING = 0.45
_APART = 1.1
_PULL = 0.8
"""Below 1, this draws nodes to the middle, which keeps a long chain from drifting sideways."""
_PORT = 1.3
_BETWEEN_LAYERS = 2.3
_BESIDE = 0.22
"""Half the distance between a forward arrow and its backward one."""


@dataclass(frozen=True)
class Label:
    """A line of a node, with its centre."""

    box: Box
    x: float
    y: float
    backward: bool


@dataclass(frozen=True)
class Frame:
    role: str
    x: float
    y: float
    width: float
    height: float
    labels: tuple[Label, ...]


@dataclass(frozen=True)
class Curve:
    """A cubic Bézier curve, and the corners of its arrowhead if it has one."""

    points: tuple[Point, Point, Point, Point]
    head: tuple[Point, ...]
    backward: bool


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    scale: float
    """What it must shrink by to fit the page."""
    frames: tuple[Frame, ...]
    curves: tuple[Curve, ...]


@dataclass(eq=False)
class _Place:
    """A node, or with no labels a waypoint of the edges that leave `node`."""

    node: Node
    labels: tuple[Box, ...]
    x: float = 0.0
    above: list[_Place] = field(default_factory=list)
    below: list[_Place] = field(default_factory=list)

    width: float = field(init=False)

    def __post_init__(self) -> None:
        self.width = _frame_width(self.labels)

    @property
    def height(self) -> float:
        return len(self.labels) * _LINE + 2 * _PADDING


def _frame_width(lines: tuple[Box, ...]) -> float:
    return max(2.0, 1 + max(width(box, False) for box in lines)) if lines else 0.2


def labels(node: Node, limit: float) -> tuple[Box, ...]:
    """The node's lines, each in the fullest form that is no wider than `limit`."""
    choices = [forms for forms in (node.forward, node.backward) if forms]
    return tuple(next((box for box in forms if width(box, False) <= limit), forms[-1]) for forms in choices)


def drawings(graph: Graph, page: float, tallest: float) -> list[Drawing]:
    """The picture, in several parts if it is taller than a page. Neighbouring parts share a layer."""
    for share in _SHARES:
        layers = _layers(graph, share * page)
        _sort(layers)
        extent = _spread(layers)
        if extent <= page * _SHARES[0]:
            break
    heights = [max(place.height for place in layer) + _BETWEEN_LAYERS for layer in layers]
    count = int(sum(heights) // (tallest * 1.25)) + 1
    cuts = [round(n * (len(layers) - 1) / count) for n in range(count + 1)]
    return [_draw(layers[cuts[n] : cuts[n + 1] + 1], extent, page, tallest) for n in range(count)]


def is_wide(graph: Graph) -> bool:
    """Whether some layer has many nodes, and more than there are layers."""
    sizes = Counter(_levels(_users(graph), [0.0] * len(graph.nodes), inf).values())
    return max(sizes.values()) > max(len(sizes), _MANY)


def _users(graph: Graph) -> dict[int, list[int]]:
    users = defaultdict(list)
    for source, target in graph.edges:
        users[source].append(target)
    return users


def _levels(users: Mapping[int, list[int]], widths: list[float], room: float) -> dict[int, int]:
    """Each node as low as its users allow, or higher if that layer is full. The output's level is 0."""
    level: dict[int, int] = {}
    used: dict[int, float] = defaultdict(float)
    for n in reversed(range(len(widths))):
        level[n] = 1 + max((level[user] for user in users.get(n, ())), default=-1)
        while used[level[n]] and used[level[n]] + widths[n] > room:
            level[n] += 1
        used[level[n]] += widths[n] + _APART
    return level


def _fit(layer: list[_Place], room: float) -> None:
    """Shortens labels until the layer fits: first the derivatives and then the definitions, widest first."""
    for cuts_forward in False, True:
        for place in sorted(layer, key=lambda place: -place.width):
            if sum(p.width + _APART for p in layer) - _APART <= room:
                return
            shortest = labels(place.node, 0)
            shorter = shortest if cuts_forward else place.labels[:1] + shortest[1:]
            if _frame_width(shorter) < place.width - _APART:
                place.labels, place.width = shorter, _frame_width(shorter)


def _layers(graph: Graph, room: float) -> list[list[_Place]]:
    places = [_Place(node, labels(node, WIDEST_LABEL)) for node in graph.nodes]
    users = _users(graph)
    lowest = _levels(users, [0.0] * len(places), inf)
    for height in set(lowest.values()):
        _fit([place for n, place in enumerate(places) if lowest[n] == height], room)
    level = _levels(users, [place.width for place in places], room)
    layers: dict[int, list[_Place]] = defaultdict(list)
    for n, place in enumerate(places):
        layers[level[n]].append(place)
    for source, targets in sorted(users.items()):
        upper = places[source]
        for height in reversed(range(min((level[t] for t in targets), default=level[source]), level[source])):
            lower = [places[target] for target in targets if level[target] == height]
            if any(level[target] < height for target in targets):
                lower.append(_Place(upper.node, ()))
                layers[height].append(lower[-1])
            for place in lower:
                upper.below.append(place)
                place.above.append(upper)
            upper = lower[-1]
    for place in places:
        place.width = max(place.width, _PORT * max(len(place.above), len(place.below)))
    return [layers[height] for height in sorted(layers, reverse=True)]


def _sort(layers: list[list[_Place]]) -> None:
    """Sweeps up and down, putting each place at the mean position of its neighbours."""
    for sweep in range(5):
        for layer in layers if sweep % 2 else reversed(layers):
            for n, place in enumerate(layer):
                place.x = (n + 0.5) / len(layer)
            layer.sort(key=lambda p: fmean(q.x for q in (p.above if sweep % 2 else p.below) or [p]))
            for n, place in enumerate(layer):
                place.x = (n + 0.5) / len(layer)


def _spread(layers: list[list[_Place]]) -> float:
    """Gives each place its x, and returns the width of the whole."""
    for layer in layers:
        _pack(layer, [0.0] * len(layer))
    for _ in range(12):
        for layer in [*layers, *reversed(layers)]:
            _pack(
                layer, [_PULL * fmean(q.x for q in place.above + place.below or [place]) for place in layer]
            )
    places = [place for layer in layers for place in layer]
    left = min(place.x - place.width / 2 for place in places) - _PADDING
    for place in places:
        place.x -= left
    return max(place.x + place.width / 2 for place in places) + _PADDING


def _pack(layer: list[_Place], wishes: list[float]) -> None:
    """The positions nearest to `wishes` that keep the order and do not overlap (isotonic regression)."""
    offsets, edge = [], 0.0
    for place in layer:
        offsets.append(edge + place.width / 2)
        edge += place.width + _APART
    pools: list[list[float]] = []
    for wish, offset in zip(wishes, offsets, strict=True):
        pools.append([wish - offset])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    shifts = [shift for pool in pools for shift in [fmean(pool)] * len(pool)]
    for place, shift, offset in zip(layer, shifts, offsets, strict=True):
        place.x = shift + offset


def _draw(layers: list[list[_Place]], extent: float, page: float, tallest: float) -> Drawing:
    spans: dict[_Place, tuple[float, float]] = {}
    top = _PADDING
    for layer in layers:
        height = max(place.height for place in layer)
        for place in layer:
            margin = (height - place.height) / 2 if place.labels else 0
            spans[place] = top + margin, top + height - margin
        top += height + _BETWEEN_LAYERS
    frames, curves = [], []
    for place, (start, end) in spans.items():
        if place.labels:
            frames.append(_frame(place, start))
        else:
            curves += _curves(place, (place.x, start), (place.x, end), False, False)
        for lower in place.below if place not in layers[-1] else ():
            leaves, arrives = _ports(place, lower)
            curves += _curves(
                place, (leaves, end), (arrives, spans[lower][0]), bool(place.labels), bool(lower.labels)
            )
    height = top - _BETWEEN_LAYERS + _PADDING
    return Drawing(extent, height, min(1, page / extent, tallest / height), tuple(frames), tuple(curves))


def _frame(place: _Place, top: float) -> Frame:
    lines = (
        Label(box, place.x, top + _PADDING + (n + 0.5) * _LINE, n > 0) for n, box in enumerate(place.labels)
    )
    return Frame(place.node.role, place.x - place.width / 2, top, place.width, place.height, tuple(lines))


def _ports(upper: _Place, lower: _Place) -> tuple[float, float]:
    """Where an edge leaves and where it arrives: one above the other, if both nodes have room for that."""
    (a, b), (c, d) = _berth(upper, upper.below, lower), _berth(lower, lower.above, upper)
    wish = min(upper, lower, key=lambda place: place.width).x
    leaves = min(max(min(max(wish, c), d), a), b)
    return leaves, min(max(leaves, c), d)


def _berth(place: _Place, neighbours: list[_Place], other: _Place) -> tuple[float, float]:
    """The stretch of one side of `place` that is kept for its edge to `other`."""
    if not place.labels:
        return place.x, place.x
    share = (place.width - 0.4) / len(neighbours)
    start = place.x - place.width / 2 + 0.2 + share * sorted(neighbours, key=lambda p: p.x).index(other)
    margin = min(share / 2, 0.8)
    return start + margin, start + share - margin


def _curves(source: _Place, start: Point, end: Point, from_node: bool, to_node: bool) -> list[Curve]:
    """A stretch of an edge, and beside it the way back if a gradient takes it."""
    if not source.node.backward:
        return [_curve(start, end, to_node, False)]
    (x0, y0), (x1, y1) = start, end
    lift = 1.2 * _BESIDE * max(-1, min(1, (x1 - x0) / (y1 - y0)))
    forward = _curve((x0 - _BESIDE, y0), (x1 - _BESIDE, y1), to_node, False, lift)
    return [forward, _curve((x1 + _BESIDE, y1), (x0 + _BESIDE, y0), from_node, True, -lift)]


def _curve(start: Point, end: Point, pointed: bool, backward: bool, lift: float = 0.0) -> Curve:
    (x0, y0), (x1, y1) = start, end
    foot = y1 + (0.45 if backward else -0.45) * pointed
    middle = (y0 + y1) / 2 + lift
    head = ((x1, y1), (x1 - 0.18, foot), (x1 + 0.18, foot)) if pointed else ()
    return Curve(((x0, y0), (x0, middle), (x1, middle), (x1, foot)), head, backward)
