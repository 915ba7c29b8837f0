"""The report in headless Chromium."""

import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from needles import Needles
from planted import Planted
from playwright.sync_api import sync_playwright

import burnprobe

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None and "CI" not in os.environ, reason="there is no Chromium on the path")
HOSTILE = '"><img src=x onerror=alert(1)></svg></title>{{ 1 }}\x1b'
UNFOLD = "document.querySelectorAll('details:not(.task)').forEach(own => own.open = true)"
# Text that leaves its figure, and pairs of level labels that overlap.
MISPLACED = """[...document.querySelectorAll('svg')].filter(svg => svg.checkVisibility()).flatMap(svg => {
  const frame = svg.getBoundingClientRect(), box = text => text.getBoundingClientRect();
  const texts = [...svg.querySelectorAll('text')], level = texts.filter(text => !text.hasAttribute('transform'));
  const meet = (a, b) => a.left + 1 < b.right && b.left + 1 < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
  const leaves = own => own.left < frame.left - 2 || own.right > frame.right + 2 || own.bottom > frame.bottom + 2;
  return [
    ...texts.filter(text => leaves(box(text))),
    ...level.filter((text, at) => level.slice(0, at).some(other => meet(box(text), box(other)))),
  ].map(text => `${svg.ariaLabel}: ${text.textContent}`);
})"""
# A4 is this many pixels wide within the report's margins.
A4 = 703
NAMES = ["agreement", "capacity", "evidence", "geometry", "edited", "deep", "several", "many", "hostile", "tokens"]
NAMES += ["pooled", "heads"]
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser):
    """Opens results offline, and afterwards requires that the page asked for nothing and raised nothing."""
    troubles, contexts = [], []

    def open_page(results, width=1100, **options):
        contexts.append(browser.new_context(offline=True, viewport={"width": width, "height": 800}, **options))
        page, address = contexts[-1].new_page(), results.report().as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.on("request", lambda request: request.url.startswith(address) or troubles.append(request))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert troubles == []


@pytest.fixture(scope="module")
def studies():
    configs, random = Path(__file__).parents[2] / "configs", np.random.default_rng(0)
    found = {file.stem: burnprobe.run(file) for file in configs.glob("*.toml")}
    found["edited"] = Planted([3.0]).intervene().results

    labels, quick = random.integers(0, 2, (200, 500)), {"probe": {"l2": 0.1}, "controls": {"permutations": 1}}
    deep = {
        f"model.decoder.layers.{at}.mlp": random.normal(size=(200, 4)) + at / 40 * labels[:, :1] for at in range(80)
    }
    found["deep"] = burnprobe.LatentSpace(deep).sweep(labels[:, 0], groups=np.arange(200) // 2, **quick)
    burnprobe.compare(deep, metrics=["cka"], out=found["deep"].folder)
    found["several"] = burnprobe.LatentSpace(list(deep.values())[-2:]).sweep(labels[:, :8], **quick)

    # Ten concepts lie in layer 0 and ten in layer 8. The others are noise, and all are rare.
    states = {f"layer_{depth}": random.normal(size=(800, 10)) for depth in (0, 4, 8)}
    concepts = np.column_stack([states["layer_0"], states["layer_8"], random.normal(size=(800, 20))]) > 1.1
    concepts = pd.DataFrame(concepts).add_prefix("c").rename(columns={"c39": HOSTILE})
    found["many"] = burnprobe.LatentSpace(states).sweep(concepts, probe={"l2": 0.1}, controls={"permutations": 99})

    def signal(strength):
        return random.normal(size=(200, 4)) + strength * labels[:, :1]

    pools = {f"{pool}/layer_{at}": signal(at / 8) for pool in ("first", "mean", "last") for at in (0, 1, 8)}
    found["pooled"] = burnprobe.LatentSpace(pools).sweep(labels[:, 0], **quick)
    heads = {f"head_{block}_{head}": signal(head / 4) for block in (1, 2, 3) for head in range(4)}
    found["heads"] = burnprobe.LatentSpace(heads).sweep(labels[:, 0], **quick)

    table = pd.DataFrame({HOSTILE: np.where(labels[:, 0], HOSTILE, "b"), f"g{HOSTILE}": np.arange(200) // 2})
    space = burnprobe.LatentSpace({HOSTILE: deep["model.decoder.layers.79.mlp"], "other": random.normal(size=(200, 4))})
    named = {"probe": {"name": HOSTILE}, "baseline": {"name": HOSTILE, "random_subspace": 1}, "directions": {}}
    found["hostile"] = space.sweep(HOSTILE, groups=f"g{HOSTILE}", table=table, **named)

    needles = Needles.draw()
    tokens = {"table": needles.token_table.assign(token=HOSTILE * 3), "sequence": "sequence", "monitor": {}}
    tokens["data"] = {"text": "token"}
    found["tokens"] = burnprobe.LatentSpace(needles.tokens).sweep("y", probe={"kind": "multimax"}, **tokens)
    return found


def open_task(page, name):
    page.locator("#tasks").get_by_role("link", name=name, exact=True).click()
    task = page.locator(".task[open]", has=page.locator("summary").get_by_text(name, exact=True))
    task.locator("figure").first.wait_for()
    return task


def figure_of(page, title):
    return page.locator("figure", has=page.locator(".title", has_text=title)).first


def attributes(locator, name):
    return locator.evaluate_all("(all, name) => all.map(node => node.getAttribute(name))", name)


def listed(page, column=0):
    """The cells of a column of the table of tasks, in the rows that the filters leave."""
    return page.locator(f"#tasks tbody tr:not([hidden]) > :nth-child({column + 1})").all_text_contents()


@pytest.mark.parametrize("width", [360, 1100])
@pytest.mark.parametrize("name", NAMES)
def test_the_page_fits_its_screen_and_labels_their_figures(show, studies, name, width):
    page = show(studies[name], width)
    if page.locator("#tasks").count():
        open_task(page, page.locator("#tasks a").first.text_content())
    page.evaluate(UNFOLD)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate(MISPLACED) == [] and page.locator("figure svg").first.is_visible()


@pytest.mark.parametrize("name", ["agreement", "capacity", "evidence", "geometry", "deep"])
def test_the_depth_figure_is_beside_the_verdict_on_the_first_screen(show, studies, name):
    page = show(studies[name])
    verdict, figure = (page.locator(part).first.bounding_box() for part in (".conclusion", "figure"))
    assert "by depth" in page.locator("figcaption").first.text_content()
    assert figure["x"] >= verdict["x"] + verdict["width"] and figure["y"] + figure["height"] <= 800


def test_untested_steps_fold_away_as_questions(show, studies):
    page = show(studies["agreement"])
    question = page.get_by_text("Is the direction stable?").first
    assert not question.is_visible() and page.get_by_text("The direction is stable").count() == 0
    page.locator(".untested summary").first.click()
    assert question.is_visible()


def test_the_verdict_names_the_model_and_one_layer_has_no_depth_figure(show, studies):
    page, model = show(studies["edited"]), studies["edited"].manifest["extraction"]["model"]
    assert f"from h of {model}" in page.locator(".conclusion").text_content()
    assert page.locator("figcaption", has_text="by depth").count() == 0


@pytest.mark.parametrize("name", ["geometry", "hostile"])
def test_every_figure_downloads_as_an_svg_that_stands_alone(show, studies, name):
    page = show(studies[name], color_scheme="dark")
    page.evaluate(UNFOLD)
    figures, names = page.locator("figure").all(), set()
    for figure in figures:
        with page.expect_download() as download:
            figure.get_by_role("button").click()
        svg = ElementTree.parse(download.value.path()).getroot()
        texts = [text.text for text in svg.iter(f"{SVG}text")]
        caption = "".join(figure.locator(".title, .about").all_text_contents()).replace("\x1b", "\ufffd")
        assert "".join(texts[figure.locator("text").count() :]) == caption
        names.add(download.value.suggested_filename)
        assert download.value.suggested_filename.endswith(".svg") and svg.get("fill") == "#1c1f23"
        assert figure.locator("text").count() > 2 and float(svg.get("width")) > 0
        # Chromium drops downloads that come faster than ten a second.
        page.wait_for_timeout(110)
    assert len(names) == len(figures) >= 5


def test_a_point_has_its_value_under_the_pointer(show, studies):
    page, row = show(studies["agreement"]), studies["agreement"].summary.iloc[3]
    page.locator("circle", has_text="layer_3, real labels").first.hover()
    shown = f"{row.accuracy:.1%} ({row.accuracy_low:.1%} to {row.accuracy_high:.1%})"
    assert page.locator("circle:hover title").text_content() == f"layer_3, real labels: {shown}"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_from_the_page(show, studies, scheme):
    page = show(studies["agreement"], color_scheme=scheme)

    def luminance(selector, style):
        colour = page.locator(selector).first.evaluate(f"own => getComputedStyle(own).{style}")
        shares = np.array(colour.removeprefix("rgb(").removesuffix(")").split(","), float) / 255
        return ((shares + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05

    paper = luminance("body", "backgroundColor")
    assert (paper > 0.5) == (scheme == "light")
    for ink in [("p", "color"), (".muted", "color"), (".not-supported", "color"), ("svg text", "fill")]:
        assert max(luminance(*ink) / paper, paper / luminance(*ink)) > 4.5, ink


def test_many_tasks_are_counted_and_compared_by_auroc(show, studies):
    page, chosen = show(studies["many"]), studies["many"].summary.query("selected").set_index("task")
    decoded, discoveries = (chosen.auroc_low > 0.5).sum(), (chosen.q_value <= 0.05).sum()
    assert f"{decoded} of 40 tasks can be decoded" in page.locator(".conclusion").text_content()
    assert f"{discoveries} beat their permutations" in page.locator("#verdicts").text_content() and discoveries >= 20
    headings = page.locator("#tasks thead th").all_text_contents()
    scores = [cell.split()[0] for cell in listed(page, headings.index("Test AUROC"))]
    assert scores == [f"{auroc:.3f}" for auroc in chosen.auroc[listed(page)]] == sorted(scores, reverse=True)
    q_values = [float(cell.removeprefix("≤")) for cell in listed(page, headings.index("q"))]
    assert q_values == pytest.approx(list(chosen.q_value[listed(page)]), abs=0.001)


def test_the_map_of_tasks_is_dark_where_each_concept_lies(show, studies):
    figure = figure_of(show(studies["many"]), "Test AUROC by task and layer")
    names = [hover.split(": ")[0] for hover in figure.locator("rect title").all_text_contents()]
    paths = figure.locator(".shades path")
    shades = dict(zip(attributes(paths, "d"), attributes(paths, "stroke-opacity"), strict=True))
    dark = [path for path, shade in shades.items() if float(shade) > 0.8]
    cells = {(names[int(row)], int(column)) for column, row in re.findall(r"M(\d+) (\d+)", "".join(dark))}
    assert cells == {(f"c{concept}", 0 if concept < 10 else 2) for concept in range(20)} and len(names) == 40


def test_the_table_of_tasks_sorts_and_filters_by_keyboard(show, studies):
    page, chosen = show(studies["many"]), studies["many"].summary.query("selected").set_index("task")
    page.get_by_label("Name").focus()
    page.keyboard.type("C1")
    assert set(listed(page)) == {"c1", *(f"c1{digit}" for digit in range(10))}
    assert page.locator("#shown").text_content() == "11 of 40 tasks"
    page.get_by_role("button", name="Task", exact=True).press("Enter")
    assert listed(page)[:3] == ["c1", "c10", "c11"]
    page.keyboard.press("Space")
    assert listed(page)[0] == "c19" and attributes(page.locator("[aria-sort]"), "aria-sort") == ["descending"]

    page.get_by_label("Name").clear()
    page.get_by_role("button", name="q", exact=True).press("Enter")
    assert chosen.q_value[listed(page)].is_monotonic_increasing
    page.get_by_label("q ≤ 0.05").press("Space")
    assert set(listed(page)) == set(chosen.index[chosen.q_value <= 0.05])
    page.keyboard.press("Space")
    page.get_by_label("Decodable?").select_option("not shown")
    assert set(listed(page)) == set(chosen.index[chosen.auroc_low <= 0.5])


@pytest.mark.parametrize(("name", "task"), [("several", "label_7"), ("many", "c12")])
def test_a_task_opens_from_the_table_and_leads_back_by_keyboard(show, studies, name, task):
    page = show(studies[name])
    assert not page.locator(".task figure").first.is_visible()
    page.locator("#tasks").get_by_role("link", name=task, exact=True).press("Enter")
    page.locator(".task[open] > summary:focus").wait_for()
    assert page.locator(".task[open] .about").first.text_content() == f"{task}, linear probe"
    page.get_by_role("link", name="Back to the table").press("Enter")
    assert page.locator("#tasks a:focus").text_content() == task


def test_a_rare_concept_is_judged_and_drawn_by_auroc(show, studies):
    task = open_task(show(studies["many"]), "c12")
    assert "It can be decoded from layer_8" in task.locator(".conclusion").text_content()
    assert task.locator(".title").first.text_content() == "Test AUROC by depth"


def test_a_name_stays_text_in_the_overview_and_once_it_is_unpacked(show, studies):
    page = show(studies["many"])
    page.get_by_label("Name").fill("<img")
    page.locator("#tasks tr:not([hidden]) a").click()
    assert page.locator(".task[open] .about").first.text_content() == f"{HOSTILE}, linear probe"
    assert listed(page) == [HOSTILE] and page.locator("img").count() == 0


def test_a_large_study_takes_under_ten_kilobytes_a_task(show):
    random = np.random.default_rng(0)
    space = burnprobe.LatentSpace([random.normal(size=(120, 2)) for _ in range(32)])
    quick = {"probe": {"l2": 0.1}, "controls": {"permutations": 1}, "output": {"report": False}}
    results = space.sweep(random.integers(0, 2, (120, 320)), **quick)
    page = show(results)
    assert (results.folder / "report.html").stat().st_size < 320 * 10_000
    assert open_task(page, "label_319").locator("circle", has_text="real labels").count() == 32


@pytest.mark.parametrize("name", NAMES)
def test_a_printed_page_has_every_column_and_what_is_folded(show, studies, name):
    page = show(studies[name], A4, color_scheme="dark")
    page.emulate_media(media="print")
    parts = page.locator("th, td, figure, .steps li, .warnings li").evaluate_all(
        "all => all.map(part => [part.checkVisibility(), part.getBoundingClientRect().right])"
    )
    assert all(is_visible and right <= A4 + 0.5 for is_visible, right in parts) and len(parts) > 20

    def style(selector, key):
        return page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{key}")

    assert style("body", "backgroundColor") == "rgb(255, 255, 255)" and style(".scroll", "maxHeight") == "none"
    assert style(".supported", "printColorAdjust") == "exact" and style("figure", "breakInside") == "avoid"


def test_the_names_of_rows_stay_in_view(show, studies):
    scroller = show(studies["agreement"], 360).locator(".scroll").first
    name = scroller.locator("tbody th").first
    before = name.bounding_box()
    assert scroller.evaluate("node => { node.scrollLeft = 500; return node.scrollLeft }") > 100
    assert name.bounding_box() == before and before["width"] < 180


def test_tabs_figures_and_buttons_have_names_of_their_own(show, studies):
    pages = [show(studies[name]) for name in ("agreement", "capacity", "evidence", "geometry")]
    assert len({page.title() for page in pages}) == 4 and pages[3].title().startswith("subject_number in distilbert")
    for page in pages:
        for names in (attributes(page.locator(part), "aria-label") for part in ("figure svg", "figure button")):
            assert len(set(names)) == len(names) > 3


def test_the_audit_of_folds_is_judged_and_names_their_layers(show, studies):
    page, chosen = show(studies["evidence"]), studies["evidence"].summary.query("selected").iloc[0]
    assert attributes(page.locator(".marks span"), "class")[:2] == ["supported"] * 2
    assert chosen.fold_layers in page.locator(".verdict").text_content()


def test_depth_is_to_scale(show, studies):
    dots = figure_of(show(studies["capacity"]), "by depth").locator("circle", has_text="real labels")
    places = np.array(attributes(dots, "cx"), float)
    assert 6 * (places - places[0]) / np.ptp(places) == pytest.approx([0, 2, 3, 4, 6], abs=0.01)


def test_each_pooling_is_a_line_and_each_head_a_point(show, studies):
    figure = figure_of(show(studies["pooled"]), "by depth")
    for pool in ("first", "mean", "last"):
        line = figure.locator("svg > g", has_text=f"{pool}/layer_0, {pool}, real labels")
        layers = [hover.split(",")[0] for hover in line.locator("title").all_text_contents()]
        assert layers == [f"{pool}/layer_{at}" for at in (0, 1, 8)] and line.locator("polyline").count() == 1
    heads = figure_of(show(studies["heads"]), "by depth").locator("svg > g", has_text="head_1_0, real labels")
    assert len(set(attributes(heads.locator("circle"), "cx"))) == 3 and heads.locator("polyline").count() == 0


def test_series_can_be_told_apart(show, studies):
    page = show(studies["capacity"])
    capacity, gap = (figure_of(page, title) for title in ("Capacity on", "Gap to the linear probe"))
    texts = capacity.locator("text").all_text_contents()
    assert {"“low-rank” lies on “linear”", "rank 2", "rank 16", "hidden 4", "hidden 32", "features 512"} <= set(texts)
    marks = {path[path.index("m") : path.index("z")] for path in attributes(gap.locator(".outlines"), "d")}
    assert len(marks) == 5 and len(set(attributes(gap.locator("polyline"), "stroke-dasharray"))) == 3
    for figure in (gap, figure_of(show(studies["geometry"]), "Erasure beside")):
        starts = {path.split()[0] for path in attributes(figure.locator(".bars"), "d")}
        assert len(starts) == 5 and figure.locator("polygon").count() == 0


def test_learning_curves_share_a_figure_and_the_contents_lead_to_each_probe(show, studies):
    page = show(studies["capacity"])
    curves = page.locator("figure", has_text="Learning curve of each probe on real labels")
    assert curves.locator(".about").all_text_contents() == ["numbers_match", "distance"]
    assert curves.first.locator("polyline").count() == 6
    page.get_by_label("Figures of distance").get_by_role("link", name="mlp probe").click()
    assert page.locator(":target").text_content() == "mlp probe for distance"


def test_geometry_is_explained_in_one_unit(show, studies):
    page = show(studies["geometry"])
    terms = set(page.locator(".terms dt").all_text_contents())
    assert {"mahalanobis", "null share", "keep:"} <= terms and "The control ceiling is" in page.content()
    agreement = re.search(r"agreement ([\d.]+%)", page.locator("#audit").text_content())[1]
    assert page.locator("tr", has_text="resample").locator("td").last.text_content() == agreement
    shares = page.locator("table", has_text="null share").locator("td:nth-of-type(2)").all_text_contents()
    assert len(shares) == 5 and "0.0%" not in shares
    same = figure_of(page, "angle between methods").locator("rect", has_text="lda, lda: 0°")
    assert same.get_attribute("fill-opacity") == "1.0"


def test_a_monitor_gives_the_rate_that_was_meant_and_what_it_flags(show, studies):
    page, rates = show(studies["tokens"]), studies["tokens"].table("monitor")
    assert page.locator("h3", has_text="Monitor").text_content() == "Monitor y, multimax probe"
    assert "false positive rate of 1%" in page.locator(".paste").text_content()
    validation = page.locator("tr", has_text="sets the threshold").first.locator("td").all_text_contents()
    assert validation[2:4] == ["1%", "not used"]
    (examples,) = json.loads((studies["tokens"].folder / "examples.json").read_bytes())
    flags = ["flagged" if example["score"] > rates.threshold[0] else "not flagged" for example in examples["examples"]]
    assert page.locator(".example strong").all_text_contents() == flags and len(set(flags)) == 2


def test_the_sign_of_a_features_weight_is_put_in_words(show):
    labels = np.arange(200) % 2 == 1
    features = np.random.default_rng(0).normal(size=(200, 2)) + np.outer(labels, [-3, 2])
    page = show(burnprobe.LatentSpace(features).sweep(labels, probe={"kind": "sparse", "k": 2}, controls=False))
    effects = page.locator("table", has_text="A higher value").locator("td:nth-of-type(3)").all_text_contents()
    assert effects == ["counts against True", "counts for True"]


def test_names_stay_text(show, studies):
    page = show(studies["hostile"])
    assert page.locator("img").count() == 0 and page.locator("#verdicts h2").text_content() == HOSTILE


def test_tokens_are_shaded_and_stay_text(show, studies):
    page = show(studies["tokens"])
    tokens = page.locator(".example .tokens").first.locator("span")
    assert page.locator("img").count() == 0 and set(tokens.all_text_contents()) == {HOSTILE * 3}
    shades = page.locator(".example .tokens span").evaluate_all(
        "all => all.map(own => getComputedStyle(own).background)"
    )
    assert len(set(shades)) > 3


def test_a_notebook_shows_the_report_and_can_download_from_it(browser, studies):
    with browser.new_page(offline=True) as page:
        page.set_content(studies["hostile"]._repr_html_())
        with page.expect_download() as download:
            page.frame_locator("iframe").locator("figure button").first.click()
        assert download.value.suggested_filename.endswith("-probe-test-accuracy-by-depth.svg")
        assert page.locator("img").count() == 0


def test_a_task_opens_within_a_notebooks_frame(browser, studies):
    with browser.new_page(offline=True) as page:
        page.set_content(studies["many"]._repr_html_())
        assert "can be decoded" in open_task(page.frame_locator("iframe"), "c3").text_content()
