"""The names of months and days, for a format that states its language, such as `[$-407]mmmm`."""

import re
from typing import NamedTuple

from scheduler.formats.workbook.format_codes import Unsupported


class Names(NamedTuple):
    """A language's months from January, and its days from Monday."""

    months: list[str]
    short_months: list[str]
    days: list[str]
    short_days: list[str]


_NAMES = {
    "en": (
        "January February March April May June July August September October November December",
        "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec",
        "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
        "Mon Tue Wed Thu Fri Sat Sun",
    ),
    "de": (
        "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
        "Jan Feb Mrz Apr Mai Jun Jul Aug Sep Okt Nov Dez",
        "Montag Dienstag Mittwoch Donnerstag Freitag Samstag Sonntag",
        "Mo Di Mi Do Fr Sa So",
    ),
    "es": (
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "ene feb mar abr may jun jul ago sep oct nov dic",
        "lunes martes miércoles jueves viernes sábado domingo",
        "lun mar mié jue vie sáb dom",
    ),
    "fr": (
        "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
        "janv févr mars avr mai juin juil août sept oct nov déc",
        "lundi mardi mercredi jeudi vendredi samedi dimanche",
        "lun mar mer jeu ven sam dim",
    ),
    "it": (
        "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre "
        "dicembre",
        "gen feb mar apr mag giu lug ago set ott nov dic",
        "lunedì martedì mercoledì giovedì venerdì sabato domenica",
        "lun mar mer gio ven sab dom",
    ),
    "nl": (
        "januari februari maart april mei juni juli augustus september oktober november december",
        "jan feb mrt apr mei jun jul aug sep okt nov dec",
        "maandag dinsdag woensdag donderdag vrijdag zaterdag zondag",
        "ma di wo do vr za zo",
    ),
    "pt": (
        "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
        "jan fev mar abr mai jun jul ago set out nov dez",
        "segunda-feira terça-feira quarta-feira quinta-feira sexta-feira sábado domingo",
        "seg ter qua qui sex sáb dom",
    ),
}
# A locale's number has the language in its low ten bits. Above sixteen are calendar and numerals.
_LANGUAGES = {0: "en", 7: "de", 9: "en", 10: "es", 12: "fr", 16: "it", 19: "nl", 22: "pt"}


def names_in(locale: str, needed: bool) -> Names:
    """`locale` is a hexadecimal number, or a tag such as `de-de` with a calendar after a comma."""
    tag, _, options = locale.partition(",")
    language = tag.partition("-")[0] or "en"
    number = int(options, 16) << 16 if re.fullmatch("[0-9a-f]+", options) else 0
    if re.fullmatch("[0-9a-f]+", tag) and tag != "de":
        number = int(tag, 16)
        language = _LANGUAGES.get(number & 0x3FF, "")
    is_western = (number >> 16) & 0x7F <= 2 and number >> 24 <= 1
    if not is_western or (needed and language not in _NAMES):
        raise Unsupported
    return Names(*map(str.split, _NAMES.get(language, _NAMES["en"])))
