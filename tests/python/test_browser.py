"""The report in headless Chromium."""

import os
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
    found["many"] = burnprobe.LatentSpace(list(deep.values())[-2:]).sweep(labels, **quick)

    table = pd.DataFrame({HOSTILE: np.where(labels[:, 0], HOSTILE, "b"), f"g{HOSTILE}": np.arange(200) // 2})
    space = burnprobe.LatentSpace({HOSTILE: deep["model.decoder.layers.79.mlp"], "other": random.normal(size=(200, 4))})
    named = {"probe": {"name": HOSTILE}, "baseline": {"name": HOSTILE, "random_subspace": 1}, "directions": {}}
    found["hostile"] = space.sweep(HOSTILE, groups=f"g{HOSTILE}", table=table, **named)

    needles = Needles.draw()
    tokens = {"table": needles.token_table.assign(token=HOSTILE * 3), "sequence": "sequence", "monitor": {}}
    tokens["data"] = {"text": "token"}
    found["tokens"] = burnprobe.LatentSpace(needles.tokens).sweep("y", probe={"kind": "multimax"}, **tokens)
    return found


@pytest.mark.parametrize("width", [360, 1100])
@pytest.mark.parametrize(
    "name", ["agreement", "capacity", "evidence", "geometry", "edited", "deep", "many", "hostile", "tokens"]
)
def test_the_page_fits_its_screen_and_labels_their_figures(show, studies, name, width):
    page = show(studies[name], width)
    page.evaluate("document.querySelector('.task')?.setAttribute('open', '');" + UNFOLD)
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
    figures = page.locator("figure").all()
    for figure in figures:
        with page.expect_download() as download:
            figure.get_by_role("button").click()
        svg = ElementTree.parse(download.value.path()).getroot()
        texts = [own.text for own in svg.iter("{http://www.w3.org/2000/svg}text")]
        assert download.value.suggested_filename.endswith(".svg") and svg.get("fill") == "#1c1f23"
        assert len(texts) == figure.locator("text").count() > 2 and float(svg.get("width")) > 0
        # Chromium drops downloads that come faster than ten a second.
        page.wait_for_timeout(110)
    assert len(figures) >= 5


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


def test_many_tasks_fold_away_behind_a_table_of_verdicts(show, studies):
    page = show(studies["many"])
    assert page.locator("#verdicts tbody tr").count() == 500 and not page.locator("figure").first.is_visible()
    page.get_by_role("link", name="label_499", exact=True).click()
    assert page.locator(".task").last.locator("figure").first.is_visible()


def test_names_stay_text(show, studies):
    page = show(studies["hostile"])
    assert page.locator("img").count() == 0 and page.locator("#verdicts h2").text_content() == HOSTILE


def test_tokens_are_shaded_and_stay_text(show, studies):
    page = show(studies["tokens"])
    tokens = page.locator("details > p.tokens").first.locator("span")
    assert page.locator("img").count() == 0 and set(tokens.all_text_contents()) == {HOSTILE * 3}
    shades = page.locator("details > p.tokens span").evaluate_all(
        "all => all.map(own => getComputedStyle(own).background)"
    )
    assert len(set(shades)) > 3


def test_a_notebook_shows_the_report_and_can_download_from_it(browser, studies):
    with browser.new_page(offline=True) as page:
        page.set_content(studies["hostile"]._repr_html_())
        with page.expect_download() as download:
            page.frame_locator("iframe").locator("figure button").first.click()
        assert download.value.suggested_filename == "test-accuracy-by-depth.svg" and page.locator("img").count() == 0
