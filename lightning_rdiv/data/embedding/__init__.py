"""`features`: a fixed network or function that turns texts or pictures into vectors."""

from lightning_rdiv.data.embedding.columns import (
    embed_columns,
    embeds_whole_rows,
    with_embedded_rows,
)

__all__ = ["embed_columns", "embeds_whole_rows", "with_embedded_rows"]
