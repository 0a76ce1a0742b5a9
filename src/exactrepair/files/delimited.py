"""Delimited text. Every value stays text, and is written back as it came."""

import codecs
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from exactrepair.core.errors import InputError
from exactrepair.core.frames import layout_of, names_of
from exactrepair.files.dialect import survey
from exactrepair.files.kinds import refuse_other_content, suffixes
from exactrepair.files.sheet import as_filed, finish, stretches, text_array

_HEAD_BYTES = 1 << 20  # what the survey sees; a longer file packs its repeated values
_BLOCK_BYTES = 4 << 20  # Arrow parses a block in one thread, and no row may be longer
_BATCH_ROWS = 200_000


def read(
    path: Path, separator: str | None, encoding: str | None, names: Sequence[str] | None
) -> pd.DataFrame:
    try:
        with _opened(path, "r") as stream:
            data = stream.read()
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"the compressed file is damaged ({error})") from None
    try:
        data = data.decode(encoding).encode() if encoding else data
        refuse_other_content(data[:_HEAD_BYTES])
        head = codecs.getincrementaldecoder("utf-8")().decode(data[:_HEAD_BYTES])
        layout, header, sample = survey(head, suffixes(path)[0], separator, names)
        start = len((layout["above"] + layout["header_text"]).encode())
        body = _parsed(data, start, layout, len(header), sample)
    except UnicodeError:
        raise InputError(
            f"it is not {encoding or 'UTF-8'} text; save it again as UTF-8 (in a spreadsheet, "
            "'CSV UTF-8'), or name its encoding (--encoding), such as cp1252 or utf-16"
        ) from None
    pa.default_memory_pool().release_unused()
    return finish(body, header, layout | {"encoding": encoding})


def write(frame: pd.DataFrame, path: Path) -> None:
    suffix, source = suffixes(path)[0], layout_of(frame)
    frame, layout = as_filed(frame)
    separator = "\t" if suffix in (".tsv", ".tab") else ","
    if "separator" in source and (suffix == source["suffix"] or suffix not in (".csv", ".tsv")):
        separator = source["separator"]
    same = layout.get("separator") == separator
    newline = layout["newline"] if same else "\n"
    bare = layout["bare"] if same else [None] * frame.shape[1]
    joint = separator + " " if same and layout["padded"] else separator
    with _opened(path, "w") as stream:
        if same and layout["encoding"]:
            stream = codecs.EncodedFile(stream, "utf-8", layout["encoding"])
        if same:
            stream.write((layout["above"] + layout["header_text"]).encode())
        else:
            names = pd.DataFrame([layout.get("header", names_of(frame))])
            stream.write(_lines(names, separator, newline, bare))
        for rows, blank in stretches(frame, layout):
            for start in range(0, len(rows), _BATCH_ROWS):
                stream.write(_lines(rows.iloc[start : start + _BATCH_ROWS], joint, newline, bare))
            stream.write((separator * (frame.shape[1] - 1) + newline).encode() * blank)


@contextmanager
def _opened(path: Path, mode: Any) -> Iterator[IO[bytes]]:
    """A file's bytes, through the compression that its extension names."""
    from xopen import xopen

    compression = suffixes(path)[1][1:]
    if compression != "zip":
        with xopen(path, mode + "b", threads=0, format=compression or None) as stream:
            yield stream
        return
    with zipfile.ZipFile(path, mode, zipfile.ZIP_DEFLATED) as archive:
        names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        if mode == "r" and len(names) != 1:
            raise InputError(f"the archive holds {len(names)} files, not one")
        with archive.open(names[0] if names else path.stem, mode, force_zip64=True) as stream:
            yield stream


def _parsed(
    data: bytes, start: int, layout: dict[str, Any], width: int, sample: list[list[str]]
) -> pd.DataFrame:
    """The rows from byte ``start`` on, with a message for the first that is malformed."""
    from pyarrow import csv

    separator = layout["separator"]
    packed = [
        len(data) > _HEAD_BYTES
        and len({tuple(row[at : at + 1]) for row in sample}) < 0.95 * len(sample)
        for at in range(width)
    ]
    if len(data) <= start:
        return pd.DataFrame(columns=range(width), dtype=object)
    if layout["padded"] or separator == " " or any(len(row) > width for row in sample):
        data = data[:start] + _without_padding(data[start:], separator, layout["padded"], width)
    body = pa.py_buffer(data)[start:]
    # Arrow is a third slower if a value may hold a line end, so first see whether any does.
    multiline = data.find(b'"', start) >= 0 and _unclosed_quote(body, separator, "\\r\\n") >= 0
    if multiline and (place := _unclosed_quote(body, separator)) >= 0:
        line, text = _line_at(data, start + place)
        raise InputError(
            f"in line {line}, a quote that opens a value is not closed where the value ends: {text}"
        )
    malformed = []

    def skip_if_blank(row: Any) -> str:
        malformed.extend([row] if row.text.strip(" \t" + separator) else [])
        return "error" if malformed else "skip"

    kinds = {
        str(at): pa.dictionary(pa.int32(), pa.string()) if yes else pa.string()
        for at, yes in enumerate(packed)
    }
    try:
        table = csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=list(kinds), block_size=_BLOCK_BYTES),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=multiline, invalid_row_handler=skip_if_blank
            ),
            csv.ConvertOptions(
                column_types=kinds,
                null_values=["NA"],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        data.decode()
        raise (
            _malformed(data, start, malformed[0]) if malformed else InputError(str(error))
        ) from None
    return pd.DataFrame(dict(enumerate(map(_series, table.columns, layout["bare"]))), copy=False)


def _series(values: pa.ChunkedArray, bare: list[str] | None) -> pd.Series:
    """A column. A bare NA is a missing value where other text is quoted, and text elsewhere."""
    column = (values if bare else values.fill_null("NA")).to_pandas()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.reorder_categories(column.cat.categories.sort_values())
    return column


def _without_padding(body: bytes, separator: str, padded: bool, width: int) -> bytes:
    """Rows without what Arrow cannot skip: spaces before values, and empty fields past the last."""
    mark = re.escape(separator)
    quoted = rf'(?<![^{mark} \r\n])"(?:[^"]++|"")*+"'
    if padded or separator == " ":
        spaces = rf"(?<![^{mark}\r\n]) +" + r"| +(?![^\r\n])" * (separator == " ")
        body = re.sub(f"({quoted})|{spaces}".encode(), rb"\1", body)
    field = rf"(?>{quoted}|[^{mark}\r\n]*)"
    row = rf"(?<![^\r\n])((?:{field}{mark}){{{width - 1}}}{field})(?:[{mark} ]*(?![^\r\n]))?"
    return re.sub(row.encode(), rb"\1", body)


def _unclosed_quote(body: pa.Buffer, separator: str, barred: str = "") -> int:
    """Where the first badly quoted field starts, or -1. Arrow would join it to what follows.

    A field that quotes one of the ``barred`` characters counts as badly quoted too.
    """
    ends = f"\\x{ord(separator):02x}\\r\\n"
    fields = f'^(?:(?:"(?:[^"{barred}]|"")*"|[^"{ends}][^{ends}]*)?(?:[{ends}]|$))*'
    offsets = pa.py_buffer(np.array([0, body.size], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, body])
    rest = pc.binary_length(pc.replace_substring_regex(whole, fields, ""))[0].as_py()
    return int(body.size - rest) if rest else -1


def _malformed(data: bytes, start: int, row: Any) -> InputError:
    found = re.compile(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.text.encode())).search(
        data, start
    )
    line, text = _line_at(data, found.start() if found else start)
    return InputError(
        f"line {line} has {row.actual_columns} field{'s' * (row.actual_columns != 1)} where the "
        f"header has {row.expected_columns}: {text}; mend or delete it, and put quotes around a "
        "value that holds the separator"
    )


def _line_at(data: bytes, place: int) -> tuple[int, str]:
    """The number of the line that holds a byte, and how that line begins."""
    ends = [data.count(end, 0, place) for end in (b"\n", b"\r", b"\r\n")]
    start = max(data.rfind(b"\n", 0, place), data.rfind(b"\r", 0, place)) + 1
    text = data[start : start + 240].splitlines()[0].decode(errors="replace")
    return ends[0] + ends[1] - ends[2] + 1, repr(text.strip()[:60])


def _lines(rows: pd.DataFrame, joint: str, newline: str, bare: Sequence[Any]) -> bytes:
    """Rows as the bytes of a file. No library's writer keeps each column's own quoting."""
    fields = [_fields(rows.iloc[:, place], joint, values) for place, values in enumerate(bare)]
    lines = _joined([_joined(fields, joint), _text("")], newline)
    return bytes(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _fields(column: pd.Series, joint: str, bare: list[str] | None) -> pa.Array:
    """A column as text, in quotes where needed, or everywhere but on the ``bare`` values."""
    if isinstance(column.dtype, pd.CategoricalDtype) and len(column.dtype.categories) < len(column):
        levels = pd.Series([*text_array(column.dtype.categories.to_series()).to_pylist(), None])
        return _fields(levels, joint, bare).take(column.array.codes % np.int32(len(levels)))
    text = text_array(column)
    if bare is None:
        needy = f'["\r\n]|{re.escape(joint[0])}' + "|^ " * (len(joint) > 1) + "|^$" * (joint == " ")
        text = text.fill_null("")
        wrap = pc.match_substring_regex(text, needy)
    else:
        wrap = pc.not_equal(text, "") if "" in bare else text.is_valid()
    if pc.any(wrap).as_py():
        quoted = _joined([_text('"'), pc.replace_substring(text, '"', '""'), _text('"')], "")
        text = pc.if_else(wrap, quoted, text)
    return text.fill_null("NA" if bare and "NA" in bare else "")


def _joined(parts: Sequence[Any], joint: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _text(joint))


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())
