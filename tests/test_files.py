"""Files as people save them: the numbers that were written, or a message that names the cause."""

import csv
import datetime
import io
import random
import re
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from symle import DataError
from symle.cli import files
from symle.cli.options import DELIMITERS, FileOptions
from symle.cli.table import read_table

CLEAN = "durée,site,y\n1.5,Zürich,7\n2.25,Bern,8\n1200,Zürich,9\n"
VALUES = [1.5, 2.25, 1200]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, names=("x",), label=None, allow_any_name=False, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = read_table(str(path), names, label, FileOptions(**options), allow_any_name)
        columns = [column.tolist() for column in table.columns]
        if label:
            columns[-1] = [None if np.isnan(i) else table.labels[int(i)] for i in columns[-1]]
        return columns

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        *(EUROPEAN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("durée", " DURÉE "),
        CLEAN.replace("8\n", "8\n\n,,\n  \n") + ",,\n\n",
        CLEAN.replace("1200", '"1,200"').replace("Bern", '"Bern"'),
        CLEAN.replace(",y", ',"two\nlines"').replace(",8", ',"a,\nb"'),
        EUROPEAN.replace("1200", "1.200"),
        EUROPEAN.replace("1200", "1\u202f200,0"),
        "Trial 3, March 2024\n\n" + EUROPEAN,
        "sep=;\n" + EUROPEAN,
        "Columns,durée,site\n" + CLEAN,
        "# note 1\n" * 150 + CLEAN,
        "# " + CLEAN,
        "# " + CLEAN.replace(",", " "),
        "Run 1 of 2024\n" * 10 + CLEAN,
        CLEAN.replace("7", "a;1").replace("8", "b;2").replace("9", "c;3"),
        CLEAN.replace("7", "a" * 140_000),
        CLEAN.replace("Zürich,9", "Zu\u0308rich,9"),
        EUROPEAN.replace(";", " "),
        '"durée" "site"\n"1" 1.5 "Zürich"\n"2" 2.25 "Bern"\n"5" 1200 "Zürich"\n',
        "| durée | site |\n|--:|---|\n| 1.5 | Zürich |\n| 2.25 | Bern |\n| 1200 | Zürich |\n",
    ],
    ids=lambda content: "",
)
def test_the_same_table(read, content):
    assert read(content, ["durée"], "site") == [VALUES, ["Zürich", "Bern", "Zürich"]]


@pytest.mark.parametrize(
    "content",
    [
        "1.5\n2.25\n1200",
        "1,5\n2,25\n1200\n",
        "x\n1,5\n2,25\n1200,0\n",
        "hours\n1,5\n2,25\n1200,0\n",
        '"1,5"\n"2,25"\n"1200,0"\n',
        "Lifetimes of 3 bulbs\n\ntime in hours\n1.5\n2.25\n1.2e3\n",
        ",hours\n0,1.5\n1,2.25\n2,1200\n",
        "1.5,\n2.25,\n1200,\n",
        "x\n1,5\n2,25\n1 200\n",
        "1.5\t\n2.25\t\n1200\t\n",
        "x (mm)\n1.5\n2.25\n1200\n",
        "# run 3\n1.5\n2.25\n1200\n",
        '"hours"\n"1"\t1.5\n"2"\t2.25\n"3"\t1200\n',
    ],
)
def test_one_column(read, content):
    assert read(content, allow_any_name=True) == [VALUES]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x\n", "no rows"),
        ("a,b\n1,2\n", "no column 'x'; found 'a', 'b'"),
        ("x,X ,x\n1,2,3\n", "columns 1 and 3"),
        ("Title\n\nx,y\n1,2\n\nabout 3,4\n", "line 6: 'about 3' in column 'x'"),
        ("x\n1\n1_000\n", "line 3"),
        ("x\n1\n10²\n", "line 3"),
        ("x\n1.5\n2,5\n", "line 3: '2,5' .* with '.' as the decimal separator"),
        ("x,y\n1,5,2\n", "line 2 has 3 cells"),
        ("x y\n1 2\n3\n", "line 3 has 1 cells"),
        ('"x","y"\n"1.5","2","note"\n', "line 2 has 3 cells"),
        ("id,x\n1,12,5\n2,13,5\n", "line 2 has 3 cells"),
        ('x,g\n"1\n2",a\n3,b\n', "line 2: .* is not a number"),
        ('x,g\n1,"a\nb"\noops,b\n', "line 4: 'oops'"),
        ("x\n1\n⑩\n", "line 3"),
        ("#DIV/0!\n1\n2\n", "line 1: '#DIV/0!'"),
        ("id hours\n1 120.5\n2 340.1\n", "found 'id', 'hours'"),
        ("id\tx value\nA 1\t5\nA 2\t6\n", "found 'id', 'x value'"),
        ("Results,\n1,5.5\n2,6.5\n", "no column 'x'"),
        ("x\n1 120\n2 340\n", "line 2: '1 120' may be one number or several"),
        ("120 340 560\n230 410 140\n150\n", "line 1: .* --delimiter none"),
        ("x\n1,120\n2,340\n3,56\n", "line 2: '1,120' may be one number or several"),
        ("d;x\n15.02;1.200\n16.02;2.350\n", "decimals or thousands"),
        ("ids;x\n1,2;1,200\n3;950\n", "decimals or thousands"),
        ("0\n12.5\n8.0\n", "line 1: '0' may be a header or data"),
        ("2024\n12\n8\n", "--header 1 or --header 0"),
        (b"x,g\n1,a\n2,\x81\n", "line 3: the byte 0x81 .* --encoding"),
        ('x,y\n1,"a\n2,b\n3,c\n', "line 2: a quotation mark"),
        ("about 3\n1\n2\n", "line 1: 'about 3'"),
        ("hours\noops\n1\n2\n", "line 2: 'oops'"),
        ("1,5\n2,5\n", "one number or several columns"),
        ("1 2\n3 4\n", "2 columns and no header"),
        ("x\n1,234\n2,500\n", "line 2: '1,234' may hold decimals or thousands"),
        ("x\n987\n1.234\n", "line 3: '1.234' may hold decimals or thousands"),
        ("x;y\n1.234;1\n", "decimals or thousands"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(25), "neither text nor"),
        (b"PK\x03\x04broken", "not a readable xlsx"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content, allow_any_name=True)


def test_what_settles_an_ambiguity(read):
    assert read("1,5\n2,5\n", allow_any_name=True, decimal=",") == [[1.5, 2.5]]
    assert read("1,5\n2,5\n", ["2", "1"]) == [[5, 5], [1, 2]]
    assert read("x\n987\n1.234\n", decimal=",") == [[987, 1234]]
    assert read("x\n987\n1.234\n", decimal=".") == [[987, 1.234]]
    assert read("x;y\n1,234;0,5\n") == [[1.234]]
    assert read('x,y\n1.234,"1,2"\n') == [[1.234]]
    assert read("2023,2024\n1,2\n", ["2024"]) == [[2]]


@pytest.mark.parametrize(
    ("content", "name", "options", "expected"),
    [
        ("1 120\n2 340\n", "2", {}, [120, 340]),
        ("x\n1 120\n2 340\n", "2", {}, [120, 340]),
        ("x\n1 120\n2 340\n", "x", {"delimiter": DELIMITERS["none"]}, [1120, 2340]),
        ("1,5 200,5\n2,5 300,5\n", "2", {}, [200.5, 300.5]),
        ("1, 2\n3, 4\n", "2", {}, [2, 4]),
        ("x:y\n1:2\n", "y", {"delimiter": ":"}, [2]),
        (",0\n0,12.5\n1,8.0\n", "2", {"header": 1}, [12.5, 8]),
        ("0,1\n7.5,12.5\n", "1", {"header": 1}, [12.5]),
        ("0,1\n7.5,12.5\n", "1", {"header": 0}, [0, 7.5]),
        ("a,1.5\nb,2.5\n", "2", {"header": 0}, [1.5, 2.5]),
        ('"Title\nTrial 3\n1.5\n', "x", {"header": 2}, [1.5]),
        ("0\n3\n1\n", "x", {}, [0, 3, 1]),
        ("2019\n2021\n", "x", {}, [2019, 2021]),
        ("ids\tx\n1,2\t1.200\n3,4\t1.950\n", "x", {}, [1.2, 1.95]),
        ("g,x\na,1\nb,2\nTotal,3\n", "x", {"all_rows": True}, [1, 2, 3]),
    ],
)
def test_layout_options_and_column_numbers(read, content, name, options, expected):
    assert read(content, [name], allow_any_name=name == "x", **options) == [expected]


@pytest.mark.parametrize(
    "content", ["0,1\n7,12\n", ",0\n0,12\n", "10,20\n1.5,2.5\n", "2023,2024\n1,2\n"]
)
def test_numeric_header_is_not_read_as_data(read, content):
    with pytest.raises(DataError, match="--header 1 or --header 0"):
        read(content, ["2"])


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("cp1250", ["Łódź", "Gdańsk"]), ("cp1251", ["Москва", "Казань"]), ("gbk", ["北京", "上海"])],
)
def test_labels_in_another_code_page_need_the_encoding(read, encoding, labels):
    content = f"g,x\n{labels[0]},1\n{labels[1]},2\n".encode(encoding)
    with pytest.raises(DataError, match=r"line \d: .*--encoding"):
        read(content, label="g")
    assert read(content, label="g", encoding=encoding) == [[1, 2], labels]


def test_missing_labels(read):
    labels = ["NA", "", "null", "?", "none", "-", "Na"]
    content = "g,x\n" + "".join(f"{label},1\n" for label in labels)
    assert read(content, label="g")[1] == [None] * 4 + ["none", "-", "Na"]


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("a,1 b,2 c,7 Total,10", 5),
        ("TOTAL:,10 a,1 b,2 c,7", 2),
        ("a,1 b,2 c,7 Mean,3.3 SD,3.2", 5),
        ("Average,3.33 a,1 b,2 c,7", 2),
        ("a,1 b,2 c,7 Median,2 Source,", 5),
        ("a,1 b,2 c,7 N,3", 5),
        ("a,1 b,2 c,7 Max,7", 5),
        ("a,1 a,2 Subtotal,3 b,4 b,5 Subtotal,9", 4),
        ("a,1 a,2 Mean,1.5 b,4 b,5 Mean,4.5 c,1", 4),
        ("a,1 a,2 b,4 b,5 b-Total,12", 6),
        ("a,1 #b,999 c,7", 3),
        ("a,1.1 b,2 c,7 d,4 e,3 ,17.1", 7),
    ],
)
def test_summary_row_raises_with_its_line(read, rows, line):
    with pytest.raises(DataError, match=f"line {line}: .*--all-rows"):
        read("id,x\n" + rows.replace(" ", "\n"))


@pytest.mark.parametrize(
    "rows",
    [
        "good,1 average,9 poor,3 good,4 average,5",
        "CA,1 NY,2 SD,7",
        "Ann,1 Bob,9 Max,7",
        "Y,1 Y,2 Y,4 Y,4 N,5 N,6",
        "total,1 free,2 total,4 free,5",
        "a,1 total-knee,9 b,3",
        "#1,1 #2,2 #3,3",
        "a,1 b,2 c,3 d,6",
    ],
)
def test_observation_is_not_taken_for_a_summary(read, rows):
    expected = [float(row.split(",")[1]) for row in rows.split()]
    assert read("id,x\n" + rows.replace(" ", "\n")) == [expected]


@pytest.mark.parametrize("seed", range(60))
def test_random_pandas_export_is_read_exactly(read, seed):
    rng = random.Random(seed)
    labels = ["New York", "a, b", "c; d", "1,2", "01.02", 'a "b"', "é|e", "two\nlines"]
    row_count, decimal_count = rng.choice([2, 5, 150, 3000]), rng.choice([0, 1, 2, 4])
    frame = pd.DataFrame(
        {
            "x": [round(rng.uniform(-50, 5000), decimal_count) for _ in range(row_count)],
            "site name": rng.choices(labels, k=row_count),
            "count": rng.choices(range(1000), k=row_count),
        }
    )
    delimiter = rng.choice(",;\t|")
    text = frame[rng.sample(list(frame), 3)].to_csv(
        sep=delimiter,
        decimal=rng.choice(".,"),
        index=rng.random() < 0.5,
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    title = rng.choice(["", "Trial 3, March 2024\n\n", "# values of x\n"])
    content = (title + text).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    assert read(content, label="site name") == [list(frame["x"]), list(frame["site name"])]
    assert read(content) == [list(frame["x"])]


def test_words(read):
    (values,) = read('NA\n−1\n""\nTRUE\n-inf\n', allow_any_name=True)
    np.testing.assert_array_equal(values, [np.nan, -1, np.nan, 1, -np.inf])


def test_labels_keep_their_marks(read):
    assert read("x;g\n1,5;a.b\n2,5;c,d\n", label="g") == [[1.5, 2.5], ["a.b", "c,d"]]


def test_a_mark_that_appears_late(read):
    assert read("x\n" + "1\n" * 500 + "2,5\n") == [[1] * 500 + [2.5]]


@pytest.mark.parametrize("mark", ".,")
def test_every_digit_survives(read, mark):
    values = np.random.default_rng(0).lognormal(0, 20, 1000).tolist()
    assert read("x\n" + "\n".join(map(repr, values)).replace(".", mark)) == [values]


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return (tmp_path / "book.xlsx").read_bytes()

    return workbook


def test_workbooks(read, workbook):
    rows = [["A title"], [], [None, "X ", "note"], [None, 1.234, "a\nb"], [], [None, 987]]
    assert read(workbook(notes=[["Read me"]], data=rows)) == [[1.234, 987]]
    two = workbook(a=rows, b=[["x"], [5]])
    assert read(two, sheet="b") == [[5]]
    with pytest.raises(DataError, match="--sheet: a, b"):
        read(two)
    with pytest.raises(DataError, match="line 7: '2024-03-01"):
        read(workbook(data=[*rows, [None, datetime.date(2024, 3, 1)]]))


def test_workbook_values_keep_their_type(read, workbook):
    content = workbook(data=[["g", "x"], [1.125, 1.234], [2, 987], [2, "2,5"]])
    assert read(content, label="g") == [[1.234, 987, 2.5], ["1.125", "2", "2"]]
    with pytest.raises(DataError, match="--header 1"):
        read(workbook(data=[[0], [1.5], [2]]), allow_any_name=True)


def test_formula_needs_a_saved_value(read, workbook):
    content = workbook(data=[["x", "unused"], [1, "=1+1"], ["=A2*3"]])

    def save_value(value, is_computed):
        source, output = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
        with zipfile.ZipFile(output, "w") as archive:
            for name in source.namelist():
                xml = re.sub(rb"(?<=3</f>)<v ?(/>|></v>)", b"<v>%d</v>" % value, source.read(name))
                archive.writestr(
                    name, xml.replace(b'fullCalcOnLoad="1"', b"") if is_computed else xml
                )
        return output.getvalue()

    assert read(save_value(3, is_computed=True)) == [[1, 3]]
    assert read(save_value(0, is_computed=True)) == [[1, 0]]
    for uncomputed in (content, save_value(0, is_computed=False)):
        with pytest.raises(DataError, match=r"line 3: the formula '=A2\*3' has no saved value"):
            read(uncomputed)


@pytest.mark.parametrize(
    ("module", "options"), [("openpyxl", []), ("matplotlib", ["--plot", "a.png"])]
)
def test_missing_library_is_named(workbook, tmp_path, module, options):
    workbook(data=[["x"], [1]])
    code = f"import sys; sys.modules[{module!r}] = None; from symle.cli.main import main; main()"
    command = [sys.executable, "-c", code, "fit", "normal", "book.xlsx", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.stderr.endswith(f"pip install {module}\n")


def test_oversized_file_is_not_opened(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    monkeypatch.setattr(files, "open", pytest.fail, raising=False)
    with pytest.raises(DataError, match="limit"):
        read("x\n" + "1\n" * 10)
