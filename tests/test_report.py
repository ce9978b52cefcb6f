"""The group report, in a real browser."""

import base64
import re
import shutil

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from helpers import edit_table, group_table, write_cohort, write_table
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import bidsnet
from bidsnet.cli.main import run
from bidsnet.figures.style import to_svg

HOSTILE = "<script>alert(1)</script>", "$x_{"
PIPELINES = "auto", "pearson+edges+ks+pca+gcn"
EXPLAINERS = "patterns", "occlusion", "qc-fc", "embedding", "curves", "group-differences"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A class, a site, a region and a network are named like markup."""
    data = write_cohort(tmp_path_factory.mktemp("report") / "data", 48, effect=0.55)
    for path in data.rglob("*_timeseries.tsv"):
        edit_table(path, lambda series: series.rename(columns={"R1": HOSTILE[0], "R2": HOSTILE[1]}))
    regions = pd.DataFrame(np.random.default_rng(0).uniform(-50, 50, (10, 3)), columns=[*"xyz"])
    names = [*HOSTILE, *(f"R{number}" for number in range(3, 11))]
    write_table(
        data / "atlas-Toy_dseg.tsv",
        regions.assign(index=range(1, 11), name=names, network=np.repeat(HOSTILE, 5)),
    )

    def change(table):
        is_patient = table["diagnosis"] == "patient"
        table["site"] = np.where(is_patient ^ (table.index % 8 < 2), *HOSTILE)
        table["mean_fd"] = 0.1 + 0.1 * is_patient + table.index / 500
        table["diagnosis"] = np.where(is_patient, " ".join(HOSTILE), "control")
        return table.drop([0, 1, 2])

    edit_table(data / "participants.tsv", change)
    return data


@pytest.fixture(scope="module")
def out(data):
    command = [str(data), str(data.parent / "out"), "group", "--n-cpus=1", "--cv=kfold:4"]
    assert (
        run(
            [
                *command,
                "--target=diagnosis",
                "--set=ks.q=1e-12",
                "--pipeline",
                *PIPELINES,
                "--explain",
                *EXPLAINERS,
            ]
        )
        == 0
    )
    assert run([*command, "--target=age"]) == 0
    return data.parent / "out"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("browser tests: install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def opened(browser, path, width=1280):
    page, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, events.append)
    page.on("request", lambda request: request.url != path.as_uri() and events.append(request.url))
    page.goto(path.as_uri())
    return page, events


def column(page, table, number):
    return [
        cell.split("\n")[0]
        for cell in page.locator(f"#table-{table} td:nth-child({number})").all_inner_texts()
    ]


@pytest.mark.parametrize("name", ["diagnosis", "age"])
@pytest.mark.parametrize("width", [1280, 400])
def test_it_is_quiet_whole_and_fits_the_window(browser, out, name, width):
    page, events = opened(browser, out / f"group/{name}/report.html", width)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert not events
    if width == 1280:
        first = page.locator("img").first.bounding_box()
        assert first["y"] + first["height"] < 800


def test_the_page_has_the_tables_numbers_and_sorts_them(browser, out):
    page, _ = opened(browser, out / "group/diagnosis/report.html")
    metrics = group_table(out, "metrics")
    for number, (_, rows) in enumerate(metrics.groupby("metric", sort=False), 2):
        cells = page.locator(f"#table-metrics td:nth-child({number})").all_inner_texts()
        expected = [f"{r.mean:.3f}\n{r.ci_low:.3f} to {r.ci_high:.3f}" for r in rows.itertuples()]
        expected = [text.removesuffix("nan to nan") for text in expected]  # chance has no interval
        assert [cell[: len(text)] for cell, text in zip(cells, expected, strict=True)] == expected
    for table, number, name in (
        ("comparisons", 3, "difference"),
        ("occlusion", 4, "drop"),
        ("checks", 7, "p"),
    ):
        shown = [float(text.lstrip("< ")) for text in column(page, table, number)]
        np.testing.assert_allclose(shown, group_table(out, table)[name], atol=0.001)
    areas = sorted(column(page, "metrics", 6))
    for expected in (areas, areas[::-1]):
        page.locator("#table-metrics th button", has_text="AUC").click()
        assert column(page, "metrics", 6) == expected
    page.locator("#table-metrics th button", has_text="Pipeline").click()
    assert column(page, "metrics", 1) == ["auto", "chance", "covariates alone", PIPELINES[1]]


def test_names_are_text_on_the_page_and_in_figures(browser, data, out):
    page, events = opened(browser, out / "group/diagnosis/report.html")
    assert all(name in page.inner_text("body") for name in HOSTILE) and not events
    assert page.locator("script").count() == 1
    assert "\\<script\\>" in (out / "group/diagnosis/methods.md").read_text()
    results = bidsnet.evaluate(bidsnet.load_cohort(data, "diagnosis", n_cpus=1), explain="patterns")
    figures = bidsnet.draw(results)
    assert all(isinstance(figure, Figure) for figure in figures.values())
    for name in ("patterns", "sites"):
        with mpl.rc_context({"svg.fonttype": "none"}):
            svg = to_svg(figures[name]).decode()
        assert "&lt;script&gt;" in svg and "$x_{" in svg and "<script" not in svg
        figures[name].savefig(out / f"{name}.png")  # outside the style, as a user would


def test_every_figure_is_also_a_file(out):
    folder = out / "group/diagnosis"
    embedded = re.findall(
        r'src="data:image/svg\+xml;base64,([^"]+)"', (folder / "report.html").read_text()
    )
    assert set(map(base64.b64decode, embedded)) == {
        p.read_bytes() for p in folder.glob("figures/*.svg")
    }
    for path in folder.glob("figures/*.svg"):
        names = [name for name in (path.stem, path.stem.rpartition("-")[0]) if name]
        sidecar = next(p for p in (folder / f"{name}.json" for name in names) if p.exists())
        assert f"figures/{path.name}" in sidecar.read_text()


def test_cautions_come_from_the_data(browser, out):
    page, _ = opened(browser, out / "group/diagnosis/report.html")
    cautions = page.inner_text("#cautions")
    assert all(
        text in cautions
        for text in ("too few people", "tied to site", "tied to mean_fd", "no feature survived")
    )
    assert "tied to age" not in cautions
    assert "do not show that age can be predicted" in opened(
        browser, out / "group/age/report.html"
    )[0].inner_text(".answer")


def test_the_methods_say_what_ran_and_cite_what_they_name(out):
    text, bibliography = (
        (out / f"group/diagnosis/methods.{end}").read_text() for end in ("md", "bib")
    )
    assert all(
        words in text
        for words in ("45 people", "4 stratified folds", "Kolmogorov", "1,000 exchanges")
    )
    assert "ComBat" not in text and "elastic" not in text
    cited = set(re.findall(r"@(\w+\d{4})", text))
    assert cited == set(re.findall(r"@\w+\{(\w+),", bibliography)) >= {"qu2021", "haufe2014"}
