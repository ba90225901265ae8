"""The many ways in which TeX and Unicode spell one thing."""

from __future__ import annotations


def _table(text: str) -> dict[str, str]:
    """Each line is a sign and then its other spellings."""
    rows = [line.split() for line in text.strip().split("\n")]
    return {spelling: row[0] for row in rows for spelling in row[1:]}


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


SIGNS = _table(r"""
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
PLAIN_SIGNS = {*SIGNS.values(), *"+=^_{}&;!@?"}
PAIRS = _table(r"""
    := :=
    =: =:
    = ==
    ≤ <=
    ≥ >=
    ≠ !=
    ⇒ =>
    → ->
    ← += -=
    ‖ || ‖‖
    ⊙ .* ·* ·⊙
    … .. …. ·· …·
""")
"""Two signs in a row that make one."""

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
BOLD = _set(r"\mathbf \boldsymbol \bm \pmb \vec \underline \overrightarrow \bold \symbf \mathbfit \vb \bf")
UPRIGHT = _set(r"\mathrm \operatorname \mathit \mathsf \mathtt \mathop \mathnormal")
TEXT = _set(r"\text \textrm \textit \textbf \textsf \texttt \textnormal \mbox \hbox \emph \intertext")
TRANSPARENT = _set(
    r"\boxed \Aboxed \fbox \cancel \bcancel \xcancel \smash \mathrel \mathbin \mathord \mathclap \substack"
)
DROPPED = _set(r"\label \tag \color \phantom \hphantom \vphantom \vspace \eqref \ref \require")
"""Commands that are dropped together with their argument."""
SPACES = {" ", "\\ ", "\\\n", "\\"} | _set(r"""
    \, \; \: \! \> ~ $ \space \enspace \thinspace \nonumber \notag \limits \nolimits \rm \it \sf
    \displaystyle \textstyle \scriptstyle \footnotesize \small \large \Large \LARGE \huge \normalsize
    \hline \allowbreak \displaybreak \qedhere \hfill \strut \mathstrut \xspace \boldmath
""")
OPERATOR_NAMES = _set("""
    log ln lg exp sin cos tan cot sec csc sinh cosh tanh coth arctan arcsin arccos
    max min det tr Tr diag arg argmax argmin lim sup inf sgn sign softmax
""")
CONNECTIVES = _set("""
    if for when and or where with otherwise else then so since as given let by is of at
    thus hence because using all therefore but
""")
"""Words in `\\text` that are prose. Any other single word is a name."""
WITH_COLUMNS = _set("array alignat alignedat IEEEeqnarray subarray")
