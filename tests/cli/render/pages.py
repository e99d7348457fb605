"""Reading a call's page: as a file, and in a browser."""

import json
import re

from tests.cli.timed import flat


def data_of(path):
    return json.loads(re.search('id="call">(.*?)</script>', path.read_text())[1])


def chosen(page):
    return flat(page.inner_text("#events .chosen"))


def chosen_turn(page):
    """The list and the details must agree."""
    number = int(page.inner_text("#turns .chosen").split()[0])
    assert f"Turn {number}" in page.locator("#details h2").all_text_contents()
    return number


def shown_range(page):
    times = re.findall(r"(\d+):([\d.]+)", page.get_attribute("#timeline", "aria-label"))
    return tuple(60 * int(minutes) + float(seconds) for minutes, seconds in times)


def search(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")


def point(page, lane, t):
    """Where on the timeline a time in microseconds is, in the lane with this name."""
    start, end = shown_range(page)
    left, room = 76, page.locator("#timeline").bounding_box()["width"] - 88
    y = page.evaluate("lane => written[lane].y", lane)
    return {"x": left + room * (t / 1e6 - start) / (end - start), "y": y}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
