import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def open_browser():
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)) as browser,
    ):
        yield browser
