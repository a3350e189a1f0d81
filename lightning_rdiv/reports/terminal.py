"""Short summaries for the terminal."""

import re
import textwrap
from typing import Any

from lightning_rdiv.errors import listing
from lightning_rdiv.notices import by_weight
from lightning_rdiv.results import Audit, Comparison

WIDTH = 100


def what_was_read(inputs: dict[str, Any]) -> str:
    samples = " and ".join(
        f"{sample['name']} ({sample['rows']:,} rows)" for sample in inputs["samples"]
    )
    if shape := inputs["image_shape"]:
        parts = [f"pictures of {shape[2]} × {shape[1]} pixels"]
    else:
        parts = [
            f"{len(inputs['numeric'])} numeric and {len(inputs['categorical'])} categorical columns"
        ]
    parts += [f"label {inputs['target']!r}"] if inputs["target"] is not None else []
    parts += [f"{inputs['groups']:,} groups"] if inputs["groups"] else []
    parts += [f"left out {listing(inputs['left_out'])}"] if inputs["left_out"] else []
    return f"{samples}; {', '.join(parts)}"


def comparison_summary(result: Comparison) -> str:
    lines = [("Read", what_was_read(result.inputs))]
    model = f" with {result.hypothesis}" if result.hypothesis else ""
    lines.append(
        ("Test", f"{result.method}{model}, {len(result.null_distribution):,} permutations")
    )
    if result.gap is not None:
        risks = f"{result.risk_p:.4g} on the first, {result.risk_q:.4g} on the second"
        risks += f"; gap {result.gap:+.4g}"
        if result.gap_interval:
            low, high = result.gap_interval
            risks += (
                f" (approximate {100 * (1 - result.alpha):g}% interval {low:+.3g} to {high:+.3g})"
            )
        lines.append(("Risk", risks))
    if changed := [entry["column"] for entry in result.columns if entry["changed"]]:
        lines.append(("Changed", listing(changed, 8)))
    if result.reject and result.views:
        fired = [name for name, p in result.views.items() if p <= result.alpha] or list(
            result.views
        )[:1]
        lines.append(("Seen in", "; ".join(fired[:3])))
    for title, entries in (("Class", result.by_class), ("Slice", result.by_slice)):
        if result.reject and entries:
            top = entries[0]
            lines.append(
                (title, f"{top['column']} = {top['value']} has a gap of {top['gap']:+.3g}")
            )
    return _render(result.verdict, lines, result.notices)


def audit_summary(audit: Audit) -> str:
    lines = [("Read", what_was_read(audit.inputs)), ("Model", audit.hypothesis)]
    if pairs := audit.confusions[:3]:
        lines.append(
            (
                "Confused",
                "; ".join(
                    f"{p['rows']} given {p['given']} look like {p['suggested']}" for p in pairs
                ),
            )
        )
    return _render(audit.verdict, lines, audit.notices)


def notice_lines(notices: list[str]) -> str:
    return "\n".join(_wrapped("Notice", notice) for notice in dict.fromkeys(notices))


def _render(verdict: str, lines: list[tuple[str, str]], notices: list[str]) -> str:
    major, minor = by_weight(notices)
    lines = [*lines, *(("Notice", notice) for notice in major)]
    if minor:
        lines.append(("Also", f"{len(minor)} minor notice(s), which --json and --report list."))
    return "\n".join([_printable(verdict), *(_wrapped(title, text) for title, text in lines)])


def _wrapped(title: str, text: str) -> str:
    return textwrap.fill(
        _printable(text),
        WIDTH,
        initial_indent=f"  {title:<9}",
        subsequent_indent=" " * 11,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
