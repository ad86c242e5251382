"""`-emit=report`, in headless Chromium."""

import re
import shutil

import pytest
from layered_graphs import random_graph
from odd_names import ODD_NAMES, write_oddly_named_model
from playwright.sync_api import expect, sync_playwright

from support.needs import need

HOSTILE = "</script><img src=x onerror=alert(1)>&amp;$x"
MODEL = f"""func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {{
  %product = hexir.linear %x, %x : tensor<64x64xf32>
  %squash = hexir.tanh %product {{device = "cuda"}} : tensor<64x64xf32>
  %odd = hexir.softmax %squash : tensor<64x64xf32> loc("{HOSTILE}")
  return %odd : tensor<64x64xf32>
}}"""
FLAGS = ["-", "-placement=hexir.linear=cuda", "-cpu=native"]


@pytest.fixture(scope="module")
def browser():
    found = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    need(found, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def open_report(browser, hexir_main, tmp_path):
    """Also checks that the page loads nothing else, and has no errors."""
    page, trouble = browser.new_page(offline=True), []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda sent: sent.url.endswith("report.html") or trouble.append(sent))

    def show(*flags, input):
        hexir_main(*flags, "-emit=report", "-o=report.html", input=input)
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    page.close()
    assert trouble == []


def test_the_graph_is_coloured_by_device_and_leads_to_the_code(open_report):
    page = open_report(*FLAGS, input=MODEL)
    fill = "box => getComputedStyle(box).fill"
    on_cpu, on_cuda = (page.locator(f".kernel.{device} > rect") for device in ("cpu", "cuda"))
    assert on_cpu.evaluate(fill) != on_cuda.evaluate(fill)
    expect(page.locator(".step.transfer")).to_contain_text(["16.0 KiB", "16.0 KiB"])
    expect(page.locator("#memory figure")).to_contain_text(["peak 16.0 KiB", "peak 32.0 KiB"])
    expect(page.locator("#memory svg")).to_have_count(2)

    page.click(".kernel.cpu")
    expect(page.locator("#nodes td")).to_have_text([HOSTILE, "hexir.softmax", "default"])
    expect(page.locator("#forms button")).to_have_text(["IR"])
    expect(page.locator("img")).to_have_count(0)

    page.fill("#search", "squash tanh")
    page.click("#matches button")
    expect(page.locator("#nodes tr")).to_contain_text(
        ["rule hexir.linear=cuda", "device attribute"]
    )
    expect(page.locator("#code")).to_contain_text("linalg.matmul")
    page.click("#forms button:text('PTX')")
    expect(page.locator("#code")).to_contain_text(".entry linear_")


def test_a_trace_adds_times(open_report, hexir_main, hexir_run):
    hexir_main(*FLAGS, "-emit=hxb", input=MODEL)
    hexir_run("out.hxb", "--device=cpu", "--trace=trace.json")
    page = open_report(*FLAGS, "--trace=trace.json", input=MODEL)
    expect(page.locator(".kernel .time")).to_have_count(2)
    assert page.locator("#summary").inner_text().endswith((" us", " ms"))
    other = hexir_main("-emit=report", "-trace=trace.json", status=1)
    assert "a trace of another module" in other.stderr


@pytest.mark.parametrize("duration", ["null", '"long"', "1" + "0" * 400, "NaN", "-5"], ids=len)
def test_a_malformed_trace_is_refused(duration, hexir_main, tmp_path):
    event = f'{{"cat": "kernel", "args": {{"nodes": "product"}}, "dur": {duration}}}'
    (tmp_path / "trace.json").write_text(f'{{"traceEvents": [{event}]}}')
    assert "is not a trace" in hexir_main("-emit=report", "-trace=trace.json", status=1).stderr


def test_a_trace_may_begin_with_a_byte_order_mark(hexir_main, tmp_path):
    event = '{"cat": "kernel", "args": {"nodes": "y"}, "dur": 42.5}'
    (tmp_path / "trace.json").write_text(f'{{"traceEvents": [{event}]}}', "utf-8-sig")
    source = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %y = hexir.relu %x : tensor<2xf32>
      return %y : tensor<2xf32>
    }"""
    assert "42.5 us" in hexir_main("-", "-emit=report", "-trace=trace.json", input=source).stdout


def test_every_kind_of_name_stays_text(open_report, tmp_path):
    model = tmp_path / "<i>&amp; $style é.onnx"
    write_oddly_named_model(model)
    page = open_report(model, "-placement=hexir.softmax=cuda", input=None)
    expect(page.locator("h1")).to_have_text(model.stem)
    expect(page.locator("i, img, a")).to_have_count(0)
    expect(page.locator("script")).to_have_count(2)
    for name in ODD_NAMES:
        for text in (f"node {name}", f"in {name}", f"out {name}"):
            assert text in page.locator("#graph text").all_text_contents()
        page.fill("#search", f"node {name}")
        page.locator("#matches button").first.click()
        assert page.locator("#nodes td").first.text_content() == f"node {name}"


def test_search_finds_a_node_among_1000(open_report):
    page = open_report("-", input=random_graph(0, 1000, 4, [4]).text)
    page.keyboard.press("/")
    page.keyboard.type("v987")
    page.keyboard.press("Enter")
    expect(page.locator("#nodes")).to_contain_text("v987")
    expect(page.locator(".step.selected")).to_be_in_viewport()
    expect(page.locator(".step:not(.unmatched)")).to_have_count(1)


def test_it_shows_each_weights_choice_and_the_estimated_time(open_report):
    text = random_graph(3, 4, 8, [128], distinct_weights=True).text
    first = re.search(r".*= hexir.linear.*", text)[0]
    text = text.replace(first, f'{first} loc("{HOSTILE}")')
    page = open_report("-", "-placement=*=cuda", "-weights=*=streamed", input=text)
    expect(page.locator("#placement th")).to_contain_text(["layers", "estimated time"])
    cells = page.locator("#placement details tr:nth-child(2) td")
    expect(cells).to_have_text([HOSTILE, "64.0 KiB", "cuda streamed", "rule *=streamed"])
    expect(page.locator("#memory .cuda")).to_contain_text("ring")
