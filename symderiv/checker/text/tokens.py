"""From TeX to tokens: one spelling for each sign, and nothing that is only decoration."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from symderiv.checker.text.macros import Piece, Stream, spelling
from symderiv.checker.text.pages import Unreadable

MAX_DEPTH = 40


class Token(NamedTuple):
    kind: str
    """`name`, `number`, `sign`, `text` (prose), `begin`, `end` or `unknown`."""
    text: str
    """A name is spelt as in the model language: `y_hat`."""
    start: int
    end: int
    bold: bool = False

    def is_(self, *signs: str) -> bool:
        return self.kind == "sign" and self.text in signs


def _table(text: str) -> dict[str, str]:
    """Each line is a sign and then its other spellings."""
    rows = [line.split() for line in text.strip().split("\n")]
    return {spelling: row[0] for row in rows for spelling in row[1:]}


_SIGNS = _table(r"""
    - − – —
    · \cdot \cdotp \centerdot \bullet ⋅ ∙ •
    × \times
    * \ast \star ∗
    ⊙ \odot \circ ∘ \bigodot
    ⊗ \otimes
    ⊘ \oslash
    / \div ÷
    ≤ \le \leq \leqslant ⩽
    ≥ \ge \geq \geqslant ⩾
    < \lt \ll
    > \gt \gg
    ≠ \ne \neq
    ≈ \approx \simeq \cong \propto \sim \approxeq ∝ ≃ ∼
    ≡ \equiv
    := \triangleq \coloneqq \coloneq \doteq \defeq ≜ ≔
    =: \eqqcolon
    ← \leftarrow \gets \longleftarrow \Leftarrow
    → \to \rightarrow \longrightarrow \mapsto
    ⇒ \Rightarrow \implies \Longrightarrow \iff \Leftrightarrow \Longleftrightarrow \therefore ⟹ ⇔ ∴
    ∈ \in
    ∉ \notin \subset \subseteq \succ \succeq
    | \mid \vert \lvert \rvert ∣
    ‖ \| \Vert \lVert \rVert \parallel ∥
    ( \lparen
    ) \rparen
    [ \lbrack \llbracket
    ] \rbrack \rrbracket
    \{ \lbrace
    \} \rbrace
    ⟨ \langle
    ⟩ \rangle
    ⊤ \top \intercal ᵀ
    ∂ \partial
    ∇ \nabla \triangledown \bigtriangledown
    ∑ \sum
    ∏ \prod
    … \dots \ldots \cdots \vdots \ddots \dotsc \dotsb \dotsm ⋯ ⋮
    ' \prime ′ ’
    ∞ \infty
    ∧ \land \wedge
    ∨ \lor \vee
    ¬ \neg \lnot
    : \colon
    . 。
    , 、
    \\ \newline \cr
    \quad \qquad
    \frac \dfrac \tfrac \cfrac \nicefrac \sfrac
    \sqrt √
    \over \over
    \setminus \backslash
""")
_PLAIN_SIGNS = {*_SIGNS.values(), *"+=^_{}&;!@?"}
_PAIRS = {":=": ":=", "=:": "=:", "<=": "≤", ">=": "≥", "!=": "≠", "==": "=", "=>": "⇒", "->": "→", "||": "‖"}
_PAIRS |= {".*": "⊙", "..": "…", "….": "…", "·⊙": "⊙", "+=": "←", "-=": "←", "·*": "⊙", "··": "…", "…·": "…"}

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma tau "
    "upsilon phi chi psi omega"
)
GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξοπρστυφχψω", strict=True))
GREEK |= {name.title(): letter.upper() for name, letter in GREEK.items()}
GREEK |= {f"var{name}": letter for name, letter in GREEK.items()} | {"varsigma": "ς", "ell": "ℓ"}

ACCENTS = _table(r"""
    hat \hat \widehat ̂
    bar \bar \overline ̄ ̅
    tilde \tilde \widetilde ̃
    dot \dot ̇
    ddot \ddot
    check \check
    cal \mathcal \mathscr \cal
    bb \mathbb \mathds \mathbbm \Bbb
""")
_BOLD = set([r"\mathbf", r"\boldsymbol", r"\bm", r"\pmb", r"\vec", r"\underline", r"\overrightarrow", r"\bold", r"\symbf", r"\mathbfit", r"\vb"])
_UPRIGHT = set([r"\mathrm", r"\operatorname", r"\mathit", r"\mathsf", r"\mathtt", r"\mathop", r"\mathnormal"])
_TEXT = set([r"\text", r"\textrm", r"\textit", r"\textbf", r"\textsf", r"\texttt", r"\textnormal", r"\mbox", r"\hbox", r"\emph", r"\intertext"])
_TRANSPARENT = set([r"\boxed", r"\fbox", r"\cancel", r"\bcancel", r"\xcancel", r"\smash", r"\mathrel", r"\mathbin", r"\mathord", r"\mathclap"])
_TRANSPARENT |= {"\\substack", "\\Aboxed"}
_WITHOUT_ARGUMENT = set([r"\label", r"\tag", r"\color", r"\phantom", r"\hphantom", r"\vphantom", r"\vspace", r"\eqref", r"\ref", r"\require"])
_SPACES = set([r"\,", r"\;", r"\:", r"\!", r"\>", r"~", r"$", r"\space", r"\enspace", r"\thinspace", r"\nonumber", r"\notag", r"\limits", r"\nolimits", r"\rm", r"\it", r"\sf"])
_SPACES |= set([r"\displaystyle", r"\textstyle", r"\scriptstyle", r"\small", r"\large", r"\Large", r"\LARGE", r"\huge", r"\normalsize"])
_SPACES |= set([r"\hline", r"\allowbreak", r"\displaybreak", r"\qedhere", r"\hfill", r"\strut", r"\mathstrut", r"\xspace", r"\boldmath"])
_SPACES |= {" ", "\\ ", "\\\n", "\\"}
_SIZES = re.compile(r"\\(left|right|middle|[bB]igg?[lrm]?)")
_OPERATORS = set(["log", "ln", "lg", "exp", "sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth", "arctan", "arcsin", "arccos"])
_OPERATORS |= set(["max", "min", "det", "tr", "Tr", "diag", "arg", "argmax", "argmin", "lim", "sup", "inf", "sgn", "sign", "softmax"])
_CONNECTIVES = set(["if", "for", "when", "and", "or", "where", "with", "otherwise", "else", "then", "so", "since", "as", "given", "let", "by", "is", "of", "at"])
_CONNECTIVES |= set(["thus", "hence", "because", "using", "where", "all", "therefore", "but", "because"])
_WITH_COLUMNS = ("array", "alignat", "alignedat", "IEEEeqnarray", "subarray")


def tokenize(pieces: list[Piece]) -> list[Token]:
    tokens: list[Token] = []
    for token in _Tokenizer(pieces, 0).run():
        last = tokens[-1] if tokens else token
        pair = _PAIRS.get(last.text + token.text) if tokens and last.kind == token.kind == "sign" else None
        if pair and (last.end == token.start or pair in ("‖", ":=")):
            tokens[-1] = last._replace(text=pair, end=token.end)
        else:
            tokens.append(token)
    return tokens


class _Tokenizer:
    def __init__(self, pieces: list[Piece], depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Unreadable("this formula is nested too deeply", pieces[0].start if pieces else None)
        self.stream, self.depth = Stream(pieces), depth
        self.tokens: list[Token] = []

    def run(self) -> list[Token]:
        while self.stream:
            piece = self.stream.take()
            if piece.text in _SPACES:
                continue
            if piece.text in _SIGNS or piece.text in _PLAIN_SIGNS:
                self._sign(piece)
            elif piece.text[0] == "\\":
                self._command(piece)
            else:
                self._character(piece)
        return self.tokens

    def _add(self, kind: str, text: str, piece: Piece) -> None:
        self.tokens.append(Token(kind, text, piece.start, piece.end))

    def _inner(self, pieces: list[Piece]) -> list[Token]:
        return _Tokenizer(pieces, self.depth + 1).run()

    def _argument(self, command: Piece) -> tuple[list[Piece], Piece]:
        """The next argument, and the command stretched over it."""
        stream = self.stream
        if stream.peek() == "{":
            taken = stream.enclosed()
            return taken[1:-1], command._replace(end=max(command.end, taken[-1].end))
        taken = stream.argument()
        if taken and (taken[0].text in _BOLD | _UPRIGHT or taken[0].text in ACCENTS):
            taken += stream.enclosed() if stream.peek() == "{" else stream.argument()
        return taken, command._replace(end=max([command.end, *(piece.end for piece in taken)]))

    def _group(self, tokens: list[Token], whole: Piece) -> None:
        if len(tokens) == 1:
            self.tokens.append(tokens[0]._replace(start=whole.start, end=whole.end))
        elif tokens:
            self.tokens += [Token("sign", "{", whole.start, whole.start), *tokens]
            self.tokens.append(Token("sign", "}", whole.end, whole.end))

    def _sign(self, piece: Piece) -> None:
        sign = _SIGNS.get(piece.text, piece.text)
        if sign == "\\\\" and self.stream.peek(spaces=True) == "[":
            gap = self.stream.enclosed("]")
            if not re.fullmatch(r"\[\s*-?[\d.]+\s*[a-z]{2}\s*\]", spelling(gap)):
                self.stream.put_back(gap)
        if piece.text == "ᵀ":
            self._add("sign", "^", piece)
        self._add("sign", sign, piece)

    def _character(self, piece: Piece) -> None:
        text = piece.text
        form = unicodedata.decomposition(text) if len(text) == 1 else ""
        plain = unicodedata.normalize("NFKD", text)
        if text.isascii() and text.isdigit():
            self._add("number", text, piece)
        elif text in ACCENTS and self.tokens and self.tokens[-1].kind == "name":
            self.tokens[-1] = self.tokens[-1]._replace(text=f"{self.tokens[-1].text}_{ACCENTS[text]}")
        elif form.startswith(("<super>", "<sub>")):
            tag, run = form.split()[0], [piece]
            while len(ahead := self.stream.peek(spaces=True)) == 1 and tag in unicodedata.decomposition(ahead):
                run.append(self.stream.take())
            self._add("sign", "^" if tag == "<super>" else "_", piece)
            inside = [p._replace(text=unicodedata.normalize("NFKC", p.text)) for p in run]
            self._group(self._inner(inside), piece._replace(end=run[-1].end))
        elif plain != text and text != "ℓ":
            self.stream.put_back([piece._replace(text=character) for character in plain])
        elif text.isalpha() and (text.isascii() or text == "ℓ" or "GREEK" in unicodedata.name(text, "")):
            self._add("name", text, piece)
        else:
            self._add("text" if text.isalpha() else "unknown", text, piece)

    def _command(self, piece: Piece) -> None:
        stream, name = self.stream, piece.text
        if name[1:] in GREEK or name[1:] in _OPERATORS:
            self._add("name", GREEK.get(name[1:], name[1:]), piece)
        elif _SIZES.fullmatch(name):
            if not stream.accept(".") and stream:
                bracket = stream.take()
                text = {"<": "⟨", ">": "⟩"}.get(bracket.text, bracket.text)
                stream.put_back([Piece(text, min(piece.start, bracket.start), bracket.end)])
        elif name in ("\\begin", "\\end"):
            self._environment(piece)
        elif name in _TEXT or name in _UPRIGHT:
            stream.accept("*")
            self._words(name, *self._argument(piece))
        elif name in ACCENTS or name in _BOLD or name == "\\bf":
            self._styled(name, *self._argument(piece))
        elif name in _WITHOUT_ARGUMENT:
            stream.accept("*")
            stream.optional()
            stream.argument()
        elif name == "\\hspace":
            stream.accept("*")
            self._add("sign", "\\quad", self._argument(piece)[1])
        elif name in _TRANSPARENT or name in ("\\textcolor", "\\colorbox", "\\cancelto"):
            if name not in _TRANSPARENT:
                stream.argument()
            inside, whole = self._argument(piece)
            self._group(self._inner(inside), whole)
        elif name in ("\\underbrace", "\\overbrace"):
            inside, whole = self._argument(piece)
            self._group(self._inner(inside), whole)
            if stream.accept("_" if name == "\\underbrace" else "^"):
                self._argument(piece)
        elif name in ("\\stackrel", "\\overset", "\\underset"):
            self._stacked(piece)
        elif name == "\\not" and stream.accept("="):
            self._add("sign", "≠", piece)
        elif name in ("\\forall", "\\because"):
            self._add("text", "for all" if name == "\\forall" else "since", piece)
        elif name == "\\_":
            self._add("sign", "_", piece)
        else:
            self._add("unknown", name, piece)

    def _environment(self, piece: Piece) -> None:
        inside, whole = self._argument(piece)
        name = spelling(inside).strip(" *")
        if piece.text == "\\begin":
            if name in ("aligned", "array", "gathered") and self.stream.peek(spaces=True) == "[":
                self.stream.optional()
            if name in _WITH_COLUMNS and self.stream.peek() == "{":
                self.stream.argument()
        self._add(piece.text[1:], name, whole)

    def _words(self, command: str, inside: list[Piece], whole: Piece) -> None:
        text = spelling(inside).replace("\\_", "_").replace("\\ ", " ").replace("~", " ")
        word = text.strip()
        if re.fullmatch(r"[^\W\d_][^\W]*", word) and (word.isascii() or command in _UPRIGHT):
            is_prose = word.lower() in _CONNECTIVES and command != "\\mathit"
            self._add("text" if is_prose else "name", word, whole)
        elif (command in _UPRIGHT and not re.search(r"[a-zA-Z]{2} ", text)) or word.isdigit():
            self._group(self._inner(inside), whole)
        elif word:
            # Mathematics within prose, as in \text{if $i = j$}, counts only in a condition.
            head, dollar, _ = text.partition("$")
            is_condition = dollar and head.strip(" (,").lower() in ("if", "for", "when")
            self._add("text", head.strip() if is_condition else word, whole)
            if is_condition:
                self.tokens += self._inner(inside[[piece.text for piece in inside].index("$") :])

    def _styled(self, command: str, inside: list[Piece], whole: Piece) -> None:
        word = spelling(inside).strip()
        if command not in ACCENTS and re.fullmatch(r"[a-zA-Z][a-z]{2,}", word):
            return self._add("name", word, whole)
        tokens = self._inner(inside)
        if command not in ACCENTS:
            return self._group([token._replace(bold=True) for token in tokens], whole)
        if not tokens or tokens[0].kind not in ("name", "number") or not (len(tokens) == 1 or tokens[1].is_("_", "^")):
            return self._add("unknown", command, whole)
        first = tokens[0]._replace(kind="name", text=f"{tokens[0].text}_{ACCENTS[command]}")
        return self._group([first, *tokens[1:]], whole)

    def _stacked(self, piece: Piece) -> None:
        note, _ = self._argument(piece)
        inside, whole = self._argument(piece)
        tokens = self._inner(inside)
        if len(tokens) == 1 and tokens[0].is_("="):
            said = spelling(note).lower()
            demanded = re.search(r"!|set|\?", said)
            self._add("sign", ":=" if re.search("def|delta|triangle", said) else "←" if demanded else "=", whole)
            return
        self.tokens += tokens
        if piece.text == "\\underset" and tokens and tokens[-1].text in _OPERATORS:
            self._add("sign", "_", whole)
            self._group(self._inner(note), whole)
