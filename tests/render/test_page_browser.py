"""The page in Chromium."""

import re

import pytest
from chromium import Chromium
from page_records import HOSTILE, START_S, Record, hostile, stalling, training, write_job
from report_harness import make_page

pytestmark = pytest.mark.browser

FIGURES = "document.querySelectorAll('figure')"
COLORS = """[...document.querySelectorAll('canvas')].map((canvas) => {
    const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, i) => i % 4 == 0 && Math.abs(red - data[i + 2]) > 100).length;
})"""


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    started = Chromium(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.complaints() == []
    assert chromium.requests() == [chromium.value("location.href")]


def spot(browser, chart, share, down=0.5):
    """A point of a chart's plot, scrolled into view."""
    return browser.value(f"""(() => {{
        const {{canvas, left, right}} = charts[{chart}];
        canvas.scrollIntoView({{block: "center"}});
        const box = canvas.getBoundingClientRect();
        return [box.x + left + {share} * (right - left), box.y + {down} * box.height];
    }})()""")


def shown(browser, chart):
    return browser.value(f"[+{FIGURES}[{chart}].dataset.from, +{FIGURES}[{chart}].dataset.to]")


def hover(browser, chart, share, down=0.5):
    browser.mouse("Moved", *spot(browser, chart, share, down))
    tip = browser.wait_for(f"{FIGURES}[{chart}].querySelector('.tip:not([hidden])')?.innerText")
    return " ".join(tip.split())


def click(browser, element):
    x, y = browser.value(f"""(() => {{
        {element}.scrollIntoView({{block: "center"}});
        const box = {element}.getBoundingClientRect();
        return [box.x + box.width / 2, box.y + box.height / 2];
    }})()""")
    browser.mouse("Pressed", x, y)
    browser.mouse("Released", x, y)


def several(directory):
    for n in range(3):
        training(run_id=f"try{n}", start_s=START_S + 200 * n).write(directory / "r")


def epochs(directory):
    record = Record(lambda *_: 200, 10)
    for n in range(10):
        record.step(n % 4, n, n + 1, loss=-1.0)
    record.write(directory / "r")


RUNS = {
    "short": (lambda directory: Record(lambda *_: 90, 0.5, 1, 0.5).write(directory / "r"), 1),
    "eight": (lambda directory: training(8).write(directory / "r"), 5),
    "killed": (lambda directory: training().write(directory / "r", killed=True), 5),
    "epochs": (epochs, 4),
    "several": (several, 15),
    "job": (lambda directory: write_job(directory / "r", 40), 2),
}


@pytest.mark.parametrize(("width", "scheme"), [(1140, "light"), (360, "dark")])
@pytest.mark.parametrize("name", RUNS)
def test_every_chart_is_drawn_and_the_page_fits(cli, browser, tmp_path, name, width, scheme):
    write, chart_count = RUNS[name]
    write(tmp_path)
    browser.open(make_page(cli, "r"), width, scheme)
    colored_pixels = browser.value(COLORS)
    assert len(colored_pixels) == chart_count and min(colored_pixels) > 100
    assert browser.value("document.documentElement.scrollWidth") == width
    background = browser.value("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(background) < 128) == (scheme == "dark")


def test_hover_zoom_and_legend(cli, browser, tmp_path):
    browser.open(make_page(cli, training().write(tmp_path / "r")))
    assert hover(browser, 1, 0.255) == (
        "25s to 26s gpu0 100 W peak 100 W gpu1 101 W peak 101 W step 6"
    )
    assert hover(browser, 2, 0.725) == "Step 15 energy 5.005 kJ"
    assert hover(browser, 3, 0.725) == "Step 15 loss 2.6"
    assert hover(browser, 4, 0.5) == "After 30.07 kJ loss 2.7"

    browser.mouse("Pressed", *spot(browser, 0, 0.6))
    browser.mouse("Moved", *spot(browser, 0, 0.8))
    browser.mouse("Released", *spot(browser, 0, 0.8))
    assert shown(browser, 0) == shown(browser, 1) == pytest.approx([60, 80], abs=0.3)
    assert hover(browser, 0, 0.275) == "1m 5s to 1m 6s total 1.001 kW step 14"
    browser.call("Input.dispatchKeyEvent", type="keyDown", key="ArrowRight")
    browser.call("Input.dispatchKeyEvent", type="keyDown", key="+")
    assert shown(browser, 1) == pytest.approx([69, 79], abs=0.3)
    click(browser, f"{FIGURES}[1].querySelector('button.zoom')")
    assert shown(browser, 0) == [0, 100]

    click(browser, f"{FIGURES}[1].querySelector('.legend button')")
    assert hover(browser, 1, 0.755) == "1m 15s to 1m 16s gpu1 501 W peak 501 W step 16"


def test_a_long_run_zooms_to_single_readings(cli, browser, tmp_path):
    browser.open(make_page(cli, stalling(tmp_path / "r", gpus=8, steps=500)))
    assert hover(browser, 0, 0.502).startswith("1m 41s to 1m 42s total")
    click(browser, f"{FIGURES}[0].querySelector('.legend button')")
    assert shown(browser, 0) == pytest.approx([0, 150], abs=0.1)
    browser.value("charts[0].view.show(10, 10.4)")
    assert re.fullmatch(r"10\.1\d*s to 10\.1\d*s total 5\d\d(\.\d)? W data", hover(browser, 0, 0.4))
    assert re.fullmatch(r"\S+ to \S+ total 4\.[78]\d* kW step \d+", hover(browser, 0, 0.9))


def test_a_finger_zooms(cli, browser, tmp_path):
    browser.open(make_page(cli, training().write(tmp_path / "r")), 360)
    for kind, share in [("touchStart", 0.2), ("touchMove", 0.4), ("touchMove", 0.7)]:
        x, y = spot(browser, 0, share)
        browser.call("Input.dispatchTouchEvent", type=kind, touchPoints=[{"x": x, "y": y}])
    browser.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
    browser.wait_for(f"{FIGURES}[0].dataset.from > 0")
    assert shown(browser, 0) == pytest.approx([20, 70], abs=1)


def test_a_heat_map_names_the_node(cli, browser, tmp_path):
    browser.open(make_page(cli, write_job(tmp_path / "job", 40)))
    assert hover(browser, 1, 0.005, down=0.025) == "0s to 1s n000 1.2 kW"


def test_users_text_stays_text(cli, browser, tmp_path):
    browser.open(make_page(cli, hostile().write(tmp_path / "r")))
    assert HOSTILE in hover(browser, 3, 0.5)
    assert browser.value("document.querySelector('.details dd').textContent") == f"'{HOSTILE}'"
    assert browser.value("document.images.length") == 0
