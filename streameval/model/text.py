"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """With its control characters spelled out, so that it can neither break a line nor drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size_in_words(size: int) -> str:
    return f"{size / 2**30:,.4g} GiB" if size >= 2**30 else f"{size / 2**20:,.4g} MiB"
