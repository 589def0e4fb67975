"""Which of an author's formulas may reach LaTeX as mathematics. Any other is exported as the text that was typed."""

import re

# What LaTeX, amsmath and amssymb define, and what only draws.
_COMMANDS = """
alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi varpi rho varrho
sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
hat widehat bar overline underline tilde widetilde vec dot ddot check frac tfrac dfrac binom sqrt left right big Big
text mathrm mathbf mathit mathsf mathtt mathcal mathbb boldsymbol operatorname
sum prod int partial nabla infty ell prime top perp mid vert Vert lvert rvert lVert rVert langle rangle
lfloor rfloor lceil rceil le leq ge geq ne neq ll gg approx sim simeq equiv propto in notin subset subseteq cup cap
times cdot pm mp div ast star circ to rightarrow leftarrow Rightarrow mapsto dots ldots cdots quad qquad forall exists
log ln exp min max sup inf lim arg det sin cos tan Pr
"""
COMMANDS = frozenset(_COMMANDS.split())


def safe(tex: str) -> str | None:
    """The formula, on one line, if it can do nothing but draw itself."""
    tex = " ".join(tex.split())
    bare = re.sub(r"\\[A-Za-z]+|\\[,;!{}|%_ ]", "", tex)
    if not COMMANDS.issuperset(re.findall(r"\\([A-Za-z]+)", tex)) or "^^" in tex:
        return None
    if not re.fullmatch(r"[A-Za-z0-9 {}^_()\[\]+\-*/=<>|.,;:!']*", bare) or not tex:
        return None
    if re.search(r"\\text ?\{[^{}]*[\\^_]", tex):  # text that pdflatex would refuse
        return None
    depth = 0
    for brace in re.findall("[{}]", bare):
        depth += 1 if brace == "{" else -1
        if depth < 0:
            return None
    # A bar would end a cell in Markdown, and Quarto reads {{< as a command.
    tex = tex.replace("\\|", r"\Vert ").replace("|", r"\vert ").replace("<", " < ")
    return None if depth else tex.strip()
