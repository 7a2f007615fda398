"""Drives Debian's headless Chromium as a reader of flame graphs would."""

import json
import shutil

from harness import wait_until
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

ROW_PIXELS = 20


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in (
            "--headless",
            "--no-sandbox",  # Chromium refuses to run as root without it.
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,900",
        ):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        self.run = self.driver.execute_script
        self.prefer("light")

    def prefer(self, scheme):
        features = {"prefers-color-scheme": scheme, "prefers-reduced-motion": "reduce"}
        features = [{"name": name, "value": value} for name, value in features.items()]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)
        self.settle()

    def settle(self):
        ready = "return !!document.querySelector('main') && !document.querySelector('[aria-busy]')"
        wait_until(lambda: self.run(ready), "the page")

    def complaints(self):
        """What the console has said since the last call: exceptions, and breaches of the page's policy."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def requests(self):
        """The URLs that were asked for since the last call."""
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        sent = (event["params"] for event in events if event["method"] == "Network.requestWillBeSent")
        return [
            request["request"]["url"] for request in sent if request["documentURL"][:4] in ("file", "http")
        ]

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return " ".join(self.run("return document.querySelector(arguments[0]).innerText", selector).split())

    def view(self):
        return self.run("return Object.fromEntries(new URLSearchParams(location.hash.slice(1)))")

    def box(self, selector):
        return self.run(
            "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector
        )

    def mouse(self, kind, x, y, **more):
        self.driver.execute_cdp_cmd(
            "Input.dispatchMouseEvent", {"type": f"mouse{kind}", "x": x, "y": y, **more}
        )

    def place(self, row, across):
        """A point in the graph. Rows count from the top, or if negative from the bottom."""
        box = self.box(".sheet")
        return box["x"] + across * box["width"], box["top" if row >= 0 else "bottom"] + (
            row + 0.5
        ) * ROW_PIXELS

    def hover(self, row, across):
        self.mouse("Moved", *self.place(row, across))
        return (
            self.text(".tooltip") if self.run("return !document.querySelector('.tooltip').hidden") else None
        )

    def click_at(self, x, y, times=1):
        for count in range(1, times + 1):
            for kind in ("Pressed", "Released"):
                self.mouse(kind, x, y, button="left", clickCount=count)
        self.settle()

    def click(self, row, across, times=1):
        self.click_at(*self.place(row, across), times)

    def push(self, label):
        script = "return [...document.querySelectorAll('button')].find((b) => b.textContent === arguments[0])"
        self.run(script, label).click()
        self.settle()

    def choose(self, selector, value):
        Select(self.find(selector)).select_by_value(value)
        self.settle()

    def drag(self, selector, start, end):
        """Across an element, between two shares of its width."""
        box = self.box(selector)
        for kind, across in (("Pressed", start), ("Moved", end), ("Released", end)):
            x, y = box["x"] + across * box["width"], box["y"] + box["height"] / 2
            self.mouse(kind, x, y, button="left", clickCount=1)
        self.settle()

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)
        self.settle()

    def colour(self, row, across):
        """The canvas's colour at the top of a frame, where no text is, as #rrggbb and an opacity."""
        x, y = self.place(row, across)
        box = self.box(".sheet canvas")
        script = """
            const copy = new OffscreenCanvas(1, 1).getContext("2d");
            copy.drawImage(document.querySelector(".sheet canvas"), -arguments[0], -arguments[1]);
            return [...copy.getImageData(0, 0, 1, 1).data];"""
        *colour, opacity = self.run(script, int(x - box["x"]), int(y - box["y"] - ROW_PIXELS / 2) + 2)
        return "#" + bytes(colour).hex(), opacity / 255
