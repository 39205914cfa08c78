"""Reads text in pictures, when the `ocr` extra is installed."""

import functools
import os
from importlib.util import find_spec
from statistics import fmean, median
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from PIL.Image import Image

LONG_SIDE_PIXELS = 2000  # the most that the engine looks at
_UPRIGHT_QUALITY = 0.85


class Line(NamedTuple):
    top: float
    bottom: float
    left: float
    right: float
    text: str


@functools.cache
def available() -> bool:
    return all(find_spec(module) for module in ("rapidocr", "onnxruntime"))


def why_unread() -> str:
    if available():
        return "OCR found no text in the picture. If there is some, scan it again more sharply."
    return (
        "text in a scan or picture needs OCR. Install the server with the `ocr` extra "
        "(agentic-file-search[ocr]) and attach the file again."
    )


@functools.cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    # Each thread's stack counts toward the parser's memory cap.
    threads = min(os.cpu_count() or 1, 4)
    return RapidOCR(
        params={
            "EngineConfig.onnxruntime.intra_op_num_threads": threads,
            "Det.limit_type": "max",  # or small pictures are enlarged until words fall apart
            "Global.use_cls": False,  # it turns sound lines upside down; we turn whole pages
        }
    )


def recognize(image: "Image") -> str:
    """The text of a page, whichever way up it was scanned."""
    readings = []
    for angle in (0, 180, 90, 270):
        lines, quality = _read(image.convert("RGB").rotate(angle, expand=True))
        readings.append((quality, lines))
        if not lines or quality >= _UPRIGHT_QUALITY:
            break
    _, best = max(readings)
    return reading_order(best) if best else ""


def _read(image: "Image") -> tuple[list[Line], float]:
    found = _engine()(image)
    if not found.txts:
        return [], 0
    lines = [
        Line(box[:, 1].min(), box[:, 1].max(), box[:, 0].min(), box[:, 0].max(), text)
        for box, text in zip(found.boxes, found.txts, strict=True)
    ]
    # The engine can read a page that lies on its side, but the lines then come in no order.
    sideways = median(line.bottom - line.top - (line.right - line.left) for line in lines) > 0
    return lines, fmean(found.scores) * (0.75 if sideways else 1)


def reading_order(lines: list[Line]) -> str:
    """Top to bottom, but a column at a time between the lines that cross the page's middle."""
    left, right = min(line.left for line in lines), max(line.right for line in lines)
    middle, slack = (left + right) / 2, (right - left) / 30
    rows: list[str] = []
    band: list[Line] = []
    for line in sorted(lines):
        if line.left < middle - slack and line.right > middle + slack:
            rows += _band_rows(band, middle, right - left) + [line.text]
            band = []
        else:
            band.append(line)
    return "\n".join(rows + _band_rows(band, middle, right - left))


def _band_rows(band: list[Line], middle: float, width: float) -> list[str]:
    first = [line for line in band if line.left + line.right < 2 * middle]
    second = [line for line in band if line.left + line.right >= 2 * middle]
    # Prose fills its column. Short entries are the cells of a table, and are read across.
    if all(
        len(column) > 2 and median(line.right - line.left for line in column) > width / 4
        for column in (first, second)
    ):
        return _rows(first) + _rows(second)
    return _rows(band)


def _rows(lines: list[Line]) -> list[str]:
    rows: list[list[Line]] = []
    for line in lines:
        if rows and (line.top + line.bottom) / 2 < rows[-1][0].bottom:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [" ".join(line.text for line in sorted(row, key=lambda x: x.left)) for row in rows]
