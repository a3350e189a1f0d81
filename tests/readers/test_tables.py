import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_rdiv import InputError, compare, limits


def run(p="a.csv", q="b.csv", **settings):
    return compare(p, q, permutations=99, **settings)


def edit(change):
    Path("b.csv").write_text(change(Path("b.csv").read_text()), "utf-8", newline="")


def insert(line, at):
    return lambda text: "\n".join([*text.splitlines()[:at], line, *text.splitlines()[at:]]) + "\n"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("price,size", " Price ,SIZE"),
        insert("", 5),
        insert(",,,", 5),
        insert("Sales in March", 0),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace("north", "North"),
    ],
)
def test_saved_another_way_gives_the_clean_result(change, sales):
    expected = run(*sales).statistic
    edit(change)
    assert run().statistic == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        (
            "b.csv.gz",
            lambda table, name: Path(name).write_bytes(
                gzip.compress(table.to_csv(index=False).encode())
            ),
        ),
        ("b.parquet", lambda table, name: table.convert_dtypes().to_parquet(name)),
        ("b.xlsx", lambda table, name: table.to_excel(name, index=False)),
        ("b.jsonl", lambda table, name: table.to_json(name, orient="records", lines=True)),
        ("it's [b]*.csv", lambda table, name: table[table.columns[::-1]].to_csv(name, index=False)),
    ],
)
def test_formats_agree(name, save, sales):
    save(sales[1], name)
    assert run(q=name).statistic == pytest.approx(run().statistic)


def test_no_header(sales):
    expected = run().statistic
    sales[1].to_csv("b.csv", index=False, header=False)
    with pytest.raises(InputError, match="seems to have none"):
        run()
    sales[0].to_csv("a.csv", index=False, header=False)
    assert run().statistic == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message", "mend"),
    [
        (lambda text: text.replace(",", ";").replace(".", ","), "read.decimal=,", {"decimal": ","}),
        (insert("9,9,Total,", 999), "is a total", {"footer": 1}),
        (
            insert("#DIV/0!,,,", 3),
            r"b.csv, row 2, column 'price': '#DIV/0!'",
            {"missing": ["#DIV/0!"]},
        ),
        (insert("EUR,m2,,", 1), "units", {"missing": ["EUR", "m2"]}),
    ],
    ids=["decimal commas", "total", "formula error", "units"],
)
def test_ambiguous_files_name_the_cause_and_its_mend_works(change, message, mend, sales):
    expected, clean = run("a.csv", "b.csv").statistic, Path("a.csv").read_text()
    edit(change)
    with pytest.raises(InputError, match=message):
        run()
    Path("a.csv").write_text(change(clean))
    assert run(read=mend).statistic == pytest.approx(expected)


def test_another_encoding(sales):
    sales[1].replace("north", "nörth").to_csv("b.csv", index=False, encoding="latin-1")
    with pytest.raises(InputError, match=r"read\.encoding"):
        run()
    assert "nörth" in " ".join(run(read={"encoding": "latin-1"}).notices)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (insert("inf,1,north,no", 4), "b.csv, row 3, column 'price': the value is infinite"),
        (insert("1,2,north,no,5,6", 60), "number of cells"),
        (lambda text: text.replace("price", "cost"), "--ignore 'price'"),
        (lambda text: text.splitlines()[0], "no rows"),
        (lambda text: "", "empty"),
    ],
)
def test_broken_files(change, message, sales):
    edit(change)
    with pytest.raises(InputError, match=message):
        run()


@pytest.mark.parametrize("name", ["b.parquet", "b.xlsx", "b.npy", "b.npz", "b.jsonl", "b.pkl"])
def test_a_file_that_is_not_what_its_name_says(name, sales):
    Path(name).write_text("price\n1\n")
    with pytest.raises(InputError, match=name):
        run(q=name)


def test_pickled_arrays_are_refused():
    np.savez("p.npz", x=np.array([{}, {}]))
    with pytest.raises(InputError, match="pickle"):
        run("p.npz", "p.npz")


def test_a_file_past_the_limit_is_refused_unread(sales):
    with open("b.csv", "ab") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit is"):
        run()


@pytest.mark.parametrize("marker", ["", "NA", "n/a", "?"])
@pytest.mark.parametrize("rows", [50, 150])
def test_missing_values_are_a_shift(marker, rows, sales):
    sales[0].assign(size=[marker] * rows + list(sales[0]["size"][rows:])).to_csv(
        "b.csv", index=False
    )
    result = run()
    assert result.reject
    assert result.columns[0] == {"column": "size", "p_value": 0.01, "changed": True}


def test_a_new_category_is_reported(sales):
    result = run(sales[0], sales[0].replace("east", "west"))
    assert result.columns[0]["column"] == "region"
    assert "Only q has the category 'west' in 'region'." in result.notices


def test_columns_that_only_identify_a_row_are_left_out(sales):
    p, q = (
        sales[0].assign(
            line=np.arange(150) + start,
            orderId=np.arange(150) * 7 + 9 * start,
            day=pd.date_range("2024-01-01", periods=150).shift(start).strftime("%d/%m/%Y"),
            created_at=1.7e9 + 60 * np.arange(150) + 60 * start,
            ticket=[f"T-{start + i}" for i in range(150)],
        )
        for start in (0, 150)
    )
    result = run(p, q)
    assert not result.reject
    assert list(result.source.left_out) == ["line", "orderId", "day", "created_at", "ticket"]
    assert run(p, q, keep="line").columns[0]["column"] == "line"


def test_labels_that_differ_in_spelling(sales):
    result = run(sales[0], sales[0].assign(sold=sales[0]["sold"] + "."))
    assert not result.reject
    assert "do not overlap" in result.notices[0]


def test_rows_keep_their_file_and_number(sales):
    rows = run().rows
    assert rows.iloc[153][["sample", "file", "row"]].tolist() == ["q", "b.csv", 3]


def test_a_padded_title_is_named_and_can_be_skipped(sales):
    expected = run().statistic
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("Sales in March,,,\n,,,\n" + Path(name).read_text())
    with pytest.raises(InputError, match=r"Skip title rows with read\.skip"):
        run()
    assert run(read={"skip": 2}).statistic == pytest.approx(expected)


@pytest.mark.parametrize("first", ["column0", "id"])
def test_a_header_may_number_its_columns(first, rng):
    for name in ("a.csv", "b.csv"):
        table = pd.DataFrame(rng.normal(size=(30, 3)), columns=[first, "column1", "column2"])
        table.to_csv(name, index=False)
    assert {"column1", "column2"} <= {entry["column"] for entry in run().columns}


def test_composed_and_decomposed_accents_are_one_category(sales):
    expected = run(*sales).statistic
    p, q = sales[0].replace("north", "nörd"), sales[1].replace("north", "no\u0308rd")
    result = run(p, q)
    assert result.statistic == pytest.approx(expected)
    assert "differ only in spelling" in result.notices[0]
