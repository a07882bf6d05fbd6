"""Rendering of an invite as a QR code, with two modules in each character cell."""

_QUIET_ZONE = 2


def render_qr_lines(code: str) -> list[str]:
    """Return lines to print black on white, because many scanners reject inverted colors."""
    import segno

    # Upper case allows the more compact alphanumeric mode, and invite codes are case-insensitive.
    symbol = segno.make_qr(code.upper(), error="L")
    rows = [list(row) for row in symbol.matrix_iter(border=_QUIET_ZONE)]
    rows.append([0] * len(rows))  # A symbol has an odd number of rows.
    return [
        "".join(" ▄▀█"[2 * high + low] for high, low in zip(upper, lower, strict=True))
        for upper, lower in zip(rows[::2], rows[1::2], strict=True)
    ]
