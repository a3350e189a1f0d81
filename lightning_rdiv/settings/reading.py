"""The `read.*` keys."""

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

    def __post_init__(self) -> None:
        require_choice("read.decimal", self.decimal, (".", ","))
        require_positive(image_size=self.image_size)
        if self.footer < 0 or (self.skip or 0) < 0:
            raise InputError("read.skip and read.footer count rows, so they cannot be negative.")
