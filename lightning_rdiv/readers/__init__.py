"""Files, frames and queries to tables as given. No rule here says what a cell means."""
