"""A page as its reader sees it, without a browser."""

import json
import re
from xml.etree import ElementTree

from daskshap.report.page import page


def parsed(html):
    main = html[html.index("<main>") : html.index("</main>") + len("</main>")]
    return ElementTree.fromstring(main.replace(" hidden>", ">"))


def of(results, **options):
    return parsed(page(results._plot_data(), **options))


def text(element):
    return " ".join("".join(element.itertext()).split())


def answers(main):
    """The mood and the words of each."""
    found = [x for x in main.iter("div") if "answer" in x.get("class", "")]
    return [(x.get("class").split()[-1], text(x.find("div"))) for x in found]


def figures(html):
    """By their captions."""
    drawn = json.loads(re.search(r'id="figures">(.*?)</script>', html, re.S)[1])
    shown = parsed(html).iter("figure")
    return [(text(x[0]), drawn[int(x[-1].get("data-figure"))]) for x in shown]
