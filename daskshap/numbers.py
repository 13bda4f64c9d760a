"""Numbers as people read them."""


def number(value: float, digits: int = 3) -> str:
    """With separators, and an exponent only for the very small or large."""
    short = f"{value:.{digits}g}"
    if 1000 <= abs(float(short)) < 1e15:
        decimals = max(0, digits - len(str(int(abs(value)))))
        return f"{value:,.{decimals}f}".rstrip("0").rstrip(".") if decimals else f"{value:,.0f}"
    return f"{value:.0f}" if "e+" in short and abs(value) < 1000 else short


def signed(value: float, digits: int = 3) -> str:
    return f"{'+' if value > 0 else ''}{number(value, digits)}"


def apart(first: float, second: float) -> tuple[str, str]:
    """With as many digits as it takes to tell the two apart."""
    digits = next((at for at in range(3, 10) if number(first, at) != number(second, at)), 3)
    return number(first, digits), number(second, digits)


def course(old: float, new: float) -> str:
    before, after = apart(old, new)
    return (
        f"{after}, unchanged" if before == after else f"{before} → {after} ({signed(new - old, 2)})"
    )
