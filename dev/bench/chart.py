"""The wait at each turn, as an SVG with a logarithmic axis."""

import math

_COLOURS = ("#0a7ea4", "#1a7f37", "#bf8700", "#bc4c00", "#8250df", "#cf222e")
_LEFT, _WIDTH, _HEIGHT, _DECADES = 60, 480, 300, range(-3, 3)


def draw(waits: dict[str, list[float]]) -> str:
    turns = max(map(len, waits.values()))

    def x(turn: int) -> float:
        return _LEFT + _WIDTH * (turn - 1) / (turns - 1)

    def y(seconds: float) -> float:
        decade = max(math.log10(seconds), _DECADES[0])
        return 40 + _HEIGHT * (_DECADES[-1] - decade) / (len(_DECADES) - 1)

    parts = [_label(_LEFT, 22, "Wait for the first token, by turn")]
    for seconds in (10**decade for decade in _DECADES):
        parts.append(f'<path d="M{_LEFT} {y(seconds):.0f}h{_WIDTH}" stroke="#ddd"/>')
        parts.append(_label(12, y(seconds) + 4, f"{seconds:g} s"))
    parts += [_label(x(turn) - 6, _HEIGHT + 60, str(turn)) for turn in (1, *range(5, turns + 1, 5))]
    for row, ((name, seconds), colour) in enumerate(zip(waits.items(), _COLOURS, strict=False)):
        points = " ".join(f"{x(turn):.0f},{y(s):.0f}" for turn, s in enumerate(seconds, 1))
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts.append(_label(_LEFT + _WIDTH + 16, 60 + 22 * row, name, colour))
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 375" font-family="sans-serif" '
        'font-size="13">\n<rect width="800" height="375" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _label(x: float, y: float, text: str, colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}">{text}</text>'
