"""Numbers written as text, with either decimal mark."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.cells import matches, reject, try_cast

FLAGS = "true|false"
MINUS = "\N{MINUS SIGN}"
SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _spelling(mark: str, separators: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{separators}{SPACERS}]\d{{3}})+"
    return rf"[-+{MINUS}]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


WITH_POINT = _spelling(".", ",")
WITH_COMMA = _spelling(",", ".")
NUMBER = f"(?:{WITH_POINT}|{WITH_COMMA})"
NOT_FINITE = "[-+]?(?:inf|infinity|nan)"


def shows_decimal_commas(cells: Iterable[str]) -> bool:
    """Whether more cells can only be numbers with a decimal comma than with a decimal point."""
    trimmed = [cell.strip() for cell in cells]
    if not any("," in cell for cell in trimmed):
        return False
    return sum(bool(re.fullmatch(WITH_COMMA, cell)) - bool(re.fullmatch(WITH_POINT, cell)) for cell in trimmed) > 0


def parse_numbers(text: pa.ChunkedArray, *, decimal_commas: bool) -> np.ndarray:
    """One file's column, in which missing cells are null. `decimal_commas`: the file has them somewhere."""
    if not (decimal_commas and _holding(text, ".").any()):
        numbers = try_cast(pc.replace_substring(text, ",", ".") if decimal_commas else text, pa.float64())
        if numbers is not None:
            return numbers.to_numpy()
    plain = pc.replace_substring(pc.utf8_lower(text), MINUS, "-")
    plain = pc.if_else(pc.equal(plain, "true"), "1", pc.if_else(pc.equal(plain, "false"), "0", plain))
    neutral = np.asarray(plain.is_null()) | matches(plain, NOT_FINITE)
    fits_point, fits_comma = neutral | matches(plain, WITH_POINT), neutral | matches(plain, WITH_COMMA)
    if (unfit := ~fits_point & ~fits_comma).any():
        token = text[int(unfit.argmax())].as_py()[:60]
        remedy = f"Write it like -1234.5, with no unit. If it means a missing value, declare it: --missing {token!r}."
        reject(unfit, "is not a number", remedy)
    separator = _thousands_separator(plain, ~fits_comma, ~fits_point, decimal_commas)
    digits = pc.replace_substring_regex(plain, f"[{separator}{SPACERS}]", "")
    return pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()


def _holding(text: pa.ChunkedArray, mark: str) -> np.ndarray:
    return np.asarray(pc.fill_null(pc.match_substring(text, mark), False))


def _thousands_separator(
    text: pa.ChunkedArray, needs_point: np.ndarray, needs_comma: np.ndarray, decimal_commas: bool
) -> str:
    """Which of point and comma is not the decimal mark, given the cells that can be read with only one of them."""
    uses_comma = needs_comma.sum() > needs_point.sum() or (decimal_commas and not needs_point.any())
    fault = "is not a number with the decimal mark of the rest of its column"
    reject(needs_point if uses_comma else needs_comma, fault, "Use one decimal mark throughout.")
    separator, name = (".", "point") if uses_comma else (",", "comma")
    # A separator is believed only if some cell leaves no doubt, as 1,234.5 does.
    separated = _holding(text, separator)
    if not (separated & (needs_point | needs_comma)).any():
        fault = f"could hold a decimal {name} or a thousands separator"
        reject(separated, fault, "Save numbers with a decimal point and no separators.")
    return separator


def are_numbers(text: pa.Array) -> np.ndarray:
    """Which cells are meant as numbers, counting those with a unit, a currency or a percent sign."""
    amount = rf"[-+<>~]? ?[$€£¥]? ?{NUMBER}"
    found = matches(text, rf"{NOT_FINITE}|{FLAGS}|\({NUMBER}\)|{amount}(?:-|\pZ?[%‰°$€£¥]\pL?|\pZ\pL\S{{0,7}})?")
    # Letters with no space before them are a unit only if they repeat: 5kg and 7kg, but not 1a and 2b.
    letters = pc.struct_field(pc.extract_regex(text, rf"^{amount}(?P<unit>\pL[\pL/²³]{{0,7}})$"), "unit")
    units = pc.value_counts(letters.drop_null())
    if len(units) and (counts := np.asarray(units.field("counts"))).max() > max(1, counts.sum() / 2):
        found = found | np.asarray(pc.fill_null(pc.equal(letters, units.field("values")[counts.argmax()]), False))
    return found
