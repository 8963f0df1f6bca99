"""Reading xlsx workbooks, a row at a time, with each cell as Excel shows it; and writing them.

`archive` opens the file, and `sheet` gives a sheet's cells as they are stored. `cell_text` turns
those into text, through `number_formats` and `formulas`. `merges` spreads merged cells, and from
there a sheet is read as a CSV file is.

`copying` gives a workbook back with more columns. It edits the XML of `original` as `markup`, and
`package` copies the rest. `new_book` writes a table where there is no workbook to copy.

The XML is not read through openpyxl. Row by row, it gives no links and no merged ranges, and a
formula or its value but not both. Otherwise it holds the whole workbook in memory.
"""

from scheduler.formats.workbook.book import Workbook

__all__ = ["Workbook"]
