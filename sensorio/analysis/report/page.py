"""The frame of a report: a page that may load nothing and run nothing."""

from __future__ import annotations

import base64
import hashlib
from dataclasses import dataclass, field

import sensorio
from sensorio.analysis.report.plots import COLORS
from sensorio.base.errors import plural
from sensorio.base.markup import Html, join, shortened, tag

_MOST_PROBLEMS, _PROBLEMS_IN_VIEW = 300, 12
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 1200px; margin: 0 auto;
  padding: 12px 20px 40px; overflow-wrap: anywhere }
h1 { font-size: 24px; margin-bottom: 4px } h2 { font-size: 19px; margin-top: 32px; border-bottom: 1px solid #d5d9de }
h3 { font-size: 16px; margin: 22px 0 6px } nav a { margin-right: 16px } a { color: #1f6fb2 }
table { border-collapse: collapse; margin: 8px 0; font-size: 14px }
th, td { text-align: left; padding: 2px 18px 2px 0; border-bottom: 1px solid #eceef1; vertical-align: top }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.wrong, .ok { padding: 8px 16px; border-left: 5px solid #d62728; background: #fdf3f3 }
.ok { border-color: #1b9e77; background: #f1faf6 } li { white-space: pre-line; margin: 4px 0 }
ul { padding-left: 20px; margin: 4px 0 } summary { cursor: pointer; color: #1f6fb2 } small, footer { color: #59636e }
figure { display: inline-block; vertical-align: bottom; margin: 6px 12px 6px 0; max-width: 100% }
figcaption { font-size: 14px; width: 0; min-width: 100% } img { max-width: 100%; height: auto; display: block }
footer { margin-top: 32px }
""" + "".join(f".line{number} {{ color: {color} }}\n" for number, color in enumerate(COLORS))


@dataclass
class Page:
    """A report as it is put together.

    Attributes:
        subject: What the input is, as a sentence.
        problems: What is wrong, in words.
        checked: What was looked at to find that.
        left_out: What the page does not show.
        damage_listed: The file name and first offset of the damage that `problems` holds already.
    """

    title: str
    subject: str = ""
    checked: str = ""
    problems: list[str] = field(default_factory=list)
    sections: dict[str, list[str]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    damage_listed: set[tuple[str, int | None]] = field(default_factory=set)

    def add(self, section: str, *content: str) -> None:
        self.sections.setdefault(section, []).extend(content)

    @property
    def verdict(self) -> str:
        return plural(len(self.problems), "problem") if self.problems else "nothing wrong found"

    def html(self) -> str:
        sections = {"What is wrong": [self._problems(), tag("p", tag("small", self.checked))]} | self.sections
        if self.left_out:
            sections["Left out"] = [bullets(self.left_out)]
        anchors = {title: title.lower().replace(" ", "-") for title in sections}
        digest = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
        policy = f"default-src 'none'; img-src data:; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
        head = tag(
            "head",
            tag("meta", charset="utf-8"),
            Html(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("link", rel="icon", href="data:,"),
            tag("title", f"{self.title}: {self.verdict}"),
            tag("style", Html(_STYLE)),
        )
        body = tag(
            "body",
            tag("h1", self.title),
            tag("p", self.subject),
            tag("nav", *(tag("a", title, href=f"#{anchor}") for title, anchor in anchors.items())),
            *(tag("section", tag("h2", title), *content, id=anchors[title]) for title, content in sections.items()),
            tag("footer", f"Made by sensorio {sensorio.__version__}."),
        )
        return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"

    def _problems(self) -> Html:
        if not self.problems:
            return tag("div", "Nothing wrong was found.", class_="ok")
        first, rest = self.problems[:_PROBLEMS_IN_VIEW], self.problems[_PROBLEMS_IN_VIEW:]
        listed = rest[:_MOST_PROBLEMS]
        if len(rest) > _MOST_PROBLEMS:
            listed.append("And more, which sensorio check lists.")
        more = tag("details", tag("summary", f"{len(rest):,} more"), bullets(listed)) if rest else ""
        return tag("div", bullets(first), more, class_="wrong")


def bullets(texts: list[str]) -> Html:
    return tag("ul", *(tag("li", shortened(text, 2000)) for text in texts))


def figure(image: Html, *caption: str) -> Html:
    return tag("figure", tag("figcaption", join(caption)), image)
