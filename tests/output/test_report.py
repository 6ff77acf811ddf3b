import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import latentcd as lcd


class Page(HTMLParser):
    def __init__(self, result, folder, **options):
        super().__init__()
        self.tags, self.texts = [], []
        result.report(folder / "report.html", **options)
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.text = " ".join("".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def test_names_stay_text_in_the_page_and_its_pictures(awkward, tmp_path):
    page = Page(awkward, tmp_path)
    names = {str(name) for name in awkward.variables}
    assert names <= set(page.texts)
    assert "Raising <b> by 1 raises =1+1 by 0.500" in page.text
    assert "Raising HLA-A by 1 lowers p44/42 by 0.500 (95% interval 0.500 to 0.500)" in page.text
    graph = next(attributes["src"] for tag, attributes in page.tags if tag == "img")
    assert names <= set(ElementTree.fromstring(base64.b64decode(graph.partition(",")[2])).itertext())


def test_markup_adds_no_element_and_the_page_needs_nothing_else(tmp_path):
    name = '"><script>alert(1)</script>'
    model = lcd.LinearSEM({(name, "m"): 0.8, ("m", "y"): 0.8})
    study = [lcd.Experiment(model.sample(200, randomized=name, rng=0).data, randomized=name, name=name)]
    page = Page(lcd.discover(study), tmp_path, title=name)
    assert "script" not in {tag for tag, _ in page.tags}
    assert page.text.count(name) > 4
    addresses = [
        value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")
    ]
    assert all(address.startswith(("data:image/", "#")) for address in addresses)


def test_what_is_undetermined_is_told_once(partial, tmp_path):
    text = Page(partial, tmp_path).text
    assert "The experiments do not tell how much of it is direct. Raising x by 1 raises y" in text
    assert "(m -> y)" in text
    assert text.count("Design as understood") == 1
    assert "Direct effects found" not in text


def test_a_failed_check_comes_before_the_findings(tmp_path):
    models = [lcd.LinearSEM({("x", "y"): size}) for size in (0.9, -0.9, 0.9)]
    roles = [{"randomized": "x"}, {"randomized": "x"}, {"randomized": "y"}]
    study = [
        model.sample(300, rng=k, **role) for k, (model, role) in enumerate(zip(models, roles, strict=True))
    ]
    text = Page(lcd.discover(study, method="iv"), tmp_path).text
    assert text.index("does not fit") < text.index("direct effect")


def test_flaws_and_bases_are_on_the_page(flawed, tmp_path):
    page = Page(flawed, tmp_path)
    assert "g" not in {tag for tag, _ in page.tags}
    assert page.text.count("rests on sparsity") == 2
    for words in (
        "Batch offsets: each reading",
        "or noise in 'a'",
        "c -- <g>",
        "Targets 8 rows",
        "Links 21 rows",
    ):
        assert words in page.text
