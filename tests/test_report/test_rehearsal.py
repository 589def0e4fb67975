"""What the report would refuse, `sign` refuses."""

import pytest
from studies import CHECK, PROTOCOL, make, prereg, write

TEMPLATE = CHECK + '[report]\ntemplate = "body.html"\n[study]\nlevel = 0.95\n'
SOUND = """<h2>Results</h2><!-- 1 --> &#945; {# 2 #}
{% macro of(m) %}{{ cite('cover', 'cover', '.1%', method=m) }}{% endmacro %}
{% for m in ['t', 'z'] %}<p class="display">{{ of(m) }}</p>{% endfor %}{% if absent is defined %}{% endif %}
{% for name in tables %}{{ whole_table(name) }}{% endfor %}
<p>{{ ref('f') }} at {{ setting('level', '.0%') }}. {{ finding('cover') }} {{ check('cover') }}</p>
{{ figure('cover', 'At ' ~ setting('level'), kind='dots', x='cover', y='method', id='f') }}
{{ table('cover', 'Both.', keys=[('method', 'Method')], columns=[('cover', 'Coverage', '.2f')]) }}
"""


def test_a_sound_template_is_signed_and_reported(tmp_path):
    make(tmp_path, TEMPLATE, files={"body.html": SOUND})
    for command in ("sign", "run", "report"):
        prereg(command, tmp_path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("<p>We use 90% intervals.</p>", "bare figure in “We use 90% intervals.”"),
        ("{% for name in tables %}Table 1{% endfor %}", "bare figure"),
        ("{% for %}", "Expected an expression"),
        ("{{ 'a' | shout }}", "No filter named"),
        ("<table></table>", "<table> is not allowed"),
        ("<p style='color: red'>x</p>", "<p> may have no attribute"),
        ("{{ site('cover') }}", "no function or variable 'site'"),
        ("{% include 'other.html' %}", "cannot read another"),
        ("{{ finding('power') }}", "no finding 'power'"),
        ("{{ check('power') }}", "no check 'power'"),
        ("{{ setting('alpha') }}", "no study.alpha"),
        ("{{ label('0.95') }}", "a figure, not a label"),
        ("{{ formula('\\\\nothing') }}", "formula()"),
        ("{{ cite('cover', 'cover', '2 digits') }}", "is not a format"),
        ("{{ ref('nothing') }}", "no table or figure has the id"),
        ("{{ table('cover', 'All above 90', columns=[('cover', 'C')]) }}", "bare figure"),
        ("{{ table('cover', 'C', columns=[('cover', 'At 95')]) }}", "bare figure"),
        ("{{ table('cover', 'C', columns=[], where='method = 1') }}", "cannot read the rule"),
        ("{{ table('cover', 'C') }}", "columns"),
        ("{{ figure('cover', 'C', kind='pie', x='a', y='b') }}", "no kind of figure 'pie'"),
        ("{{ plot('pie') }}", "there is no plot"),
    ],
)
def test_a_mistake_in_a_template_is_refused_with_its_line(tmp_path, line, cause):
    make(tmp_path, TEMPLATE, files={"body.html": SOUND + line})
    prereg("sign", tmp_path, expect=2, saying=["line 8: ", cause])
    assert not (tmp_path / "signatures").exists()


def test_a_letter_that_no_font_has_is_refused(tmp_path):
    write(make(tmp_path), {"protocol.toml": PROTOCOL.replace("Coverage", "𝛽, é, Ж and 漢")})
    assert prereg("sign", tmp_path, expect=2, saying="U+6F22").output.count("no font") == 1
