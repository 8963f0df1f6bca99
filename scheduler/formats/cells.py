"""The cells of a table."""


class SheetCell(str):
    """The text that a spreadsheet shows in a cell, where that is not all that the cell holds."""

    link: str | None = None  # where a click on it leads
    number: str | None = None  # as JSON writes it, where a number format shows it otherwise
    error: str | None = None  # why no job may use it, as a clause to follow "its 'name' cell"
    link_error: str | None = None  # likewise, why it is a link that gives no URL
