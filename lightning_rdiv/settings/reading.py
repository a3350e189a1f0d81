"""The `read.*` keys."""

import io
from dataclasses import dataclass, field

from lightning_rdiv.errors import InputError, require_choice, require_positive


@dataclass
class ReadSettings:
    """How files are read. `None` leaves the choice to the reader."""

    delimiter: str | None = None
    header: bool | None = None
    skip: int | None = None
    footer: int = 0
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    missing: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    image_size: int | None = None
    values: list[str] = field(default_factory=list)
    query: str | None = None
    sample: int | None = None

    def __post_init__(self) -> None:
        require_choice("read.decimal", self.decimal, (".", ","))
        require_positive(**{"read.image_size": self.image_size, "read.sample": self.sample})
        if self.footer < 0 or (self.skip or 0) < 0:
            raise InputError("read.skip and read.footer count rows, so they cannot be negative.")
        if self.delimiter is not None and (
            not self.delimiter or set(self.delimiter) & set('"\r\n')
        ):
            raise InputError(f"read.delimiter cannot be {self.delimiter!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(
                f"Unknown read.encoding {self.encoding!r}. It takes Python's codecs, such as "
                "utf-8, cp1252, latin-1, utf-16 and shift_jis."
            ) from None

    @property
    def narrows(self) -> bool:
        """Whether only some rows are kept, so that a file's size says nothing of the result's."""
        return self.sample is not None or self.query is not None
