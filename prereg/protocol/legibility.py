"""An author's text, made safe to print beside the tool's: nothing in it is hidden, reordered or padded."""

import re
import unicodedata

STAND_IN = "\ufffd"  # printed in place of characters that cannot be shown faithfully
LONGEST_TITLE = 200  # characters; also of a subtitle
LONGEST_CHECK_TITLE = 120
LONGEST_CONSEQUENCE = 240

_MOST_ACCENTS = 2  # on one letter
_OVERLAY = 1  # the combining class of marks that strike through their letter
# Unicode files these under letters, marks, symbols or nothing, but they leave no ink, or any that a font likes.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u2800\u3164\ue000-\uf8ff\ufe00-\ufe0f\uffa0"
    "\ufff0-\ufffc\U0001d159\U000e0000-\U000e0fff]"
)
_TOOL_PHRASES = re.compile(
    r"declared failures?|\bregistered checks?|not met:|(holds|fails) in \W?\d+ of|could not be evaluated:"
    r"|varies by run|\[cited:|\[F\d+\]|\[D\d+|\[exploratory\]|results (were|may have been) known",
    re.IGNORECASE,
)


def legible(text: str) -> str:
    """The text with each run of spaces as one, and a visible stand-in for each run of hidden characters."""
    text = re.sub(r"[A-Za-z]?[^\t\n\r -~]+", lambda run: _shown(run[0]), text)
    text = re.sub(r"\s{2,}|[^\S\u00a0]|\A\s|\s\Z", " ", text)  # one no-break space may join two words
    return re.sub(f"{STAND_IN}( ?{STAND_IN})+", STAND_IN, text)


def hidden_character(text: str) -> str | None:
    """The first character that ``legible`` would replace, by its code point and name."""
    for character, shown in zip(text, _each_shown(text), strict=True):
        if shown == STAND_IN != character:
            return f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
    return None


def bounded(text: str, most: int) -> str:
    """The legible text, cut to ``most`` characters."""
    text = legible(text).strip()
    return text if len(text) <= most else text[: most - 1].rstrip() + "…"


def tool_phrase(text: str) -> str | None:
    """The first words in which the text speaks as the tool does."""
    phrase = _TOOL_PHRASES.search(" ".join(unicodedata.normalize("NFKC", text).split()))
    return phrase[0] if phrase else None


def quoted(text: str, most: int | None = None) -> str:
    """The text in quotation marks, which nothing in it can close. With ``most``, it is ``bounded`` first."""
    text = text if most is None else bounded(text, most)
    return "“" + re.sub("[“”„‟\"ʺ˝ˮ″‶❝❞〝〞]|['\u2018’]{2,}", "'", text) + "”"


def attributed(text: str) -> str:
    """The text, named as the author's if it could be taken for the tool's."""
    return f"In the author’s words, {quoted(text)}" if tool_phrase(text) else text


def _shown(text: str) -> str:
    return "".join(_each_shown(text))


def _each_shown(text: str) -> list[str]:
    shown, room = [], 0  # for accents on the last letter
    for character in text:
        category = unicodedata.category(character)
        if character == "\u00ad":  # a soft hyphen, which at the end of a line would pass for a minus sign
            shown.append("")
        elif _BLANK.match(character) or (category in ("Cc", "Cf", "Cs", "Me") and not character.isspace()):
            shown.append(STAND_IN)
            room = 0
        elif category == "Mn":
            shown.append(character if room > 0 and unicodedata.combining(character) != _OVERLAY else STAND_IN)
            room -= 1
        else:
            shown.append(character)
            room = _MOST_ACCENTS if character.isalpha() or category == "Mc" else 0
    return shown
