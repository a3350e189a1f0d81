"""Text, tables, figures and HTML."""
