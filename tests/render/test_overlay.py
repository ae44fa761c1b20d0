"""The page of a diff, and charts that are saved as SVG."""

import html
import json
import re
from xml.etree import ElementTree

import pytest
from chromium import Chromium
from cli_harness import wait_until
from page_records import HOSTILE, START_S, Record, hostile, training, write_job
from report_harness import make_page, refusal, succeed

SVG = "{http://www.w3.org/2000/svg}"


def steady(power_w, duration_s, **settings):
    record = Record(lambda _, time_s: None if time_s == 3 else power_w, duration_s, 2, **settings)
    for n in range(duration_s // 2):
        record.step(100 + n, 2 * n, 2 * n + 2)
    return record


def overlay(cli, *operands):
    page = succeed(cli, "diff", "--html", "-", *operands).stdout.decode()
    found = re.findall(r'<h3>([^<]*)</h3><script type="application/json">(.*?)</script>', page)
    return page, {title: json.loads(data) for title, data in found}


def test_the_runs_are_laid_over_each_other_from_their_starts(cli):
    steady(100, 10).write(cli.directory / "a")
    steady(300, 6, start_s=START_S + 500).write(cli.directory / "<b>")
    page, charts = overlay(cli, "a", "<b>")
    assert "<h2>&#60;b&#62; against a</h2>" in page and "<td>1800 J<td>3000 J" in page
    power, steps = charts["Power"], charts["Energy per step"]
    assert [series["name"] for series in power["series"]] == ["a", "<b>"]
    each_second = [series["mean"][5 :: round(1 / power["width_s"])] for series in power["series"]]
    assert each_second == [
        [200] * 3 + [None] + [200] * 6,
        [600] * 3 + [None, 600, 600] + [None] * 4,
    ]
    assert steps["first"] == [1, 2, 3, 4, 5]
    assert steps["series"][1]["mean"] == [1200, 600, 1200, None, None]


def test_repeats_are_drawn_by_their_median_run(cli):
    for n, power_w in enumerate((900, 200, 100)):
        record = Record(lambda *_, w=power_w: w, 2, run_id=str(n), start_s=START_S + 9 * n)
        record.write(cli.directory / "a")
    page, charts = overlay(cli, "a", "a")
    assert set(charts["Power"]["series"][0]["mean"]) == {200} and "median energy" in page


def test_the_page_comes_beside_the_table_and_spoils_no_record(cli):
    training().write(cli.directory / "a")
    done = succeed(cli, "diff", "--html", "out/page.html", "a", "a")
    assert done.stdout == succeed(cli, "diff", "a", "a").stdout
    assert (cli.directory / "out" / "page.html").read_text() == overlay(cli, "a", "a")[0]
    assert "is a record" in refusal(cli, "diff", "--html", "a", "a", "a", status=2)


# ---- In Chromium ----


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    started = Chromium(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


def save_charts(browser, page):
    """Presses each chart's button, and gives the files that the browser has saved."""
    folder = page.with_suffix("")
    browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
    browser.open(page)
    for i in range(browser.value("charts.length")):
        browser.value(f"charts[{i}].figure.querySelector('.save').click()")
        wait_until(lambda i=i: len(list(folder.glob("*.svg"))) > i)
    assert browser.complaints() == []
    return {path.stem: ElementTree.parse(path) for path in folder.glob("*.svg")}


def texts(svg):
    return [element.text for element in svg.iter(f"{SVG}text")]


@pytest.mark.browser
def test_a_saved_chart_has_its_lines_where_its_axis_says(cli, browser):
    training().write(cli.directory / "a")
    steady(300, 60).write(cli.directory / "b")
    succeed(cli, "diff", "--html", "page.html", "a", "b")
    svg = save_charts(browser, cli.directory / "page.html")["power"]
    assert texts(svg)[:3] == ["Power", "a", "b"]
    ticks = {each.text: float(each.get("y")) - 4 for each in svg.iter(f"{SVG}text")}
    watts_per_pixel = 1000 / (ticks["0 kW"] - ticks["1 kW"])
    lines = [path for path in svg.iter(f"{SVG}path") if path.get("stroke-linejoin")]
    heights = {float(y) for path in lines for y in re.findall(r" ([\d.]+)", path.get("d"))}
    levels = sorted((ticks["0 kW"] - y) * watts_per_pixel for y in heights)
    assert levels == pytest.approx([201, 600, 1001], abs=1)


@pytest.mark.browser
def test_every_kind_of_chart_is_saved_and_users_text_stays_text(cli, browser, tmp_path):
    record = hostile()
    record.window(HOSTILE, 1, 2)
    saved = save_charts(browser, make_page(cli, record.write(tmp_path / "r")))
    assert {"total-power", "power-by-device", "energy-per-step", "loss-by-step"} <= set(saved)
    succeed(
        cli, "diff", "--html", "diff.html", "r", record.write(tmp_path / "<img src=x>\x01").name
    )
    assert "<img src=x>\ufffd" in texts(save_charts(browser, tmp_path / "diff.html")["power"])
    job = make_page(cli, write_job(tmp_path / "job", 40)).rename(tmp_path / "map.html")
    heat_map = save_charts(browser, job)["power-by-node"]
    assert "n000" in texts(heat_map) and len(list(heat_map.iter(f"{SVG}rect"))) > 40 * 60


@pytest.mark.browser
def test_a_notebooks_frame_draws_the_page_and_cannot_reach_the_notebook(browser, tmp_path):
    import joules  # Not at the top, since the sanitizers' suites collect this file.

    frame = joules.report(hostile().write(tmp_path / "r"))._repr_html_()
    probe = """<script>
        let reached = true;
        try { parent.document.title; } catch { reached = false; }
        parent.postMessage([charts.length, reached, document.images.length], "*");
    </script></body>"""
    frame = frame.replace(html.escape("</body>"), html.escape(probe))
    page = tmp_path / "notebook.html"
    page.write_text(f"<script>onmessage = (event) => (window.told = event.data)</script>{frame}")
    browser.open(page)
    chart_count, *rest = browser.wait_for("window.told")
    assert chart_count >= 4 and rest == [False, 0]
