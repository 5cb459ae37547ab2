"""A Hypothesis strategy that corrupts a valid text file, as a bad edit or a disk fault would."""

import re

from hypothesis import strategies as st

_REPLACEMENT_TOKENS = [
    *("", "0", "-1", "1e999", "nan", "inf", "9" * 30, "0.5", "true", "null", "[]", "{}", '""'),
    *('"x"', '"\\u0000"', '"../.."', '"' + "é" * 300 + '"', "[[1]]", '{"a": 1}', "<a>", "\n", "\0"),
]


@st.composite
def corrupt_text(draw, text):
    """Return the text as bytes, with one to three tokens replaced.

    Some results are also truncated, or contain a byte that is not valid UTF-8.
    """
    parts = re.split(r'("[^"\n]*"|[\w.+-]+)', text)  # Tokens are at the odd indices.
    for _ in range(draw(st.integers(1, 3))):
        token_index = 2 * draw(st.integers(0, len(parts) // 2 - 1)) + 1
        replacements = st.sampled_from(_REPLACEMENT_TOKENS) | st.sampled_from(parts[1::2])
        parts[token_index] = draw(replacements)
    content = "".join(parts).encode()
    offset = draw(st.integers(0, len(content)))
    truncated_content = content[:offset]
    invalid_utf8_content = content[:offset] + b"\xff" + content[offset:]
    return draw(st.sampled_from([content] * 6 + [truncated_content, invalid_utf8_content]))
