"""How much input is accepted. Everything is held in memory, so more is refused up front."""

from lightning_rdiv.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
MAX_WORKBOOK_BYTES = 200 * 2**20
MAX_CELLS = 500_000_000
MAX_COLUMNS = 20_000
MAX_PIXEL_VALUES = 4_000_000_000
MAX_CLASSES = 2_000


def require_within(what: str, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise InputError(
            f"{what} has {amount:,} {unit}, and the limit is {limit:,}. Use a random part of it."
        )
