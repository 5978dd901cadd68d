"""The options that settle an ambiguous file, and the error that asks for them."""

from dataclasses import dataclass


class TableError(ValueError):
    """A table cannot be used. The message is one line that names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


@dataclass(frozen=True)
class ReadOptions:
    """What to assume about a file. Whatever is left as None is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        spelled_out = {"tab": "\t", "\\t": "\t", "space": " "}
        if self.separator is not None:
            separator = spelled_out.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or separator in '"\r\n' or not separator.isascii():
                raise TableError("--separator takes one character such as ';', 'tab' or 'space'.")
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise TableError("--decimal takes '.' or ','.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise TableError(f"--encoding {self.encoding} is not a known encoding.") from None


DEFAULT_OPTIONS = ReadOptions()
