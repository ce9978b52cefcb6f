"""The page of each participant."""

import base64
import io
import re
import shutil

import numpy as np
import pytest
from helpers import edit_table, read_table
from PIL import Image
from runs import Run

import bidsnet

HOSTILE = "<script>$x_{"


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path)
    spike = np.where(np.arange(150) == 40, 2, 0.1)
    edit_table(run.confounds, lambda table: table.assign(framewise_displacement=spike))
    table = tmp_path / "atlas-Blocks_dseg.tsv"
    edit_table(table, lambda t: t.replace("tiny", HOSTILE).assign(network=[HOSTILE, *"aaaa"]))
    run.page = run.out / "sub-01/sub-01.html"
    return run


def pictures(page):
    found = re.findall(r"image/png;base64,([^\"]+)", page.read_text())
    return [np.array(Image.open(io.BytesIO(base64.b64decode(text)))) for text in found]


def test_the_page_shows_the_tables(cli, run):
    cli(*run.command("--denoise=scrubbing"))
    text = run.page.read_text()
    series, sidecar = run.series()
    numbers = f"{sidecar['MeanFramewiseDisplacement']:.3f} mm", "149 of 150", ">115<", "75.0%"
    assert all(number in text for number in numbers)
    assert "<script>" not in text and "Missing: &lt;script&gt;$x_{" in text

    carpet, matrix, hyper = pictures(run.page)
    is_pink = carpet == 63
    assert carpet.shape == (4, 150) and is_pink[3].all()
    assert np.flatnonzero(is_pink[0]).tolist() == [40]
    expected = read_table(next(run.out.rglob("*relmat.tsv")), index_col=0).to_numpy()[:3, :3]
    np.testing.assert_allclose(matrix[:3, :3] / 31 - 1, expected, atol=1 / 62)
    weights = bidsnet.build_network(series, "enet").weights.toarray()
    np.testing.assert_array_equal(hyper[:3, :3] > 0, weights.any(axis=1)[:3, :3])


def test_pages_can_be_switched_off_added_later_and_keep_other_jobs_scans(cli, run, tmp_path):
    cli(*run.command("--no-scan-reports"))
    assert not list(run.out.rglob("*.html"))
    cli(*run.command())
    later = run.page.read_bytes(), run.page.stat().st_mtime_ns
    cli(*run.command())
    assert (run.page.read_bytes(), run.page.stat().st_mtime_ns) == later
    shutil.rmtree(run.out)
    cli(*run.command())
    assert run.page.read_bytes() == later[0]
    run.copy("task-rest", "task-nback")
    cli(*run.command("--task=nback"))
    assert re.findall(r"<h2>(\S+)", run.page.read_text()) == ["task-nback", "task-rest"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_opens_offline_and_fits_a_phone(cli, run):
    from playwright.sync_api import sync_playwright

    cli(*run.command("--denoise=scrubbing"))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        events = []
        page.on("console", lambda message: events.append(message.text))
        page.on("request", lambda request: events.append(request.url))
        page.goto(run.page.as_uri())
        for width in (1280, 400):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert events == [run.page.as_uri()] and HOSTILE in page.inner_text("body")
