import shutil

import pytest

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
PHONE = {"width": 360, "height": 640}


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def open_page(browser):
    """Open an HTML file offline. An error, a dialog or a request for any other file fails."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 900})
    context.set_default_timeout(15_000)
    faults = []

    def open_page(path, *, phone=False, first_script=""):
        page, address = context.new_page(), path.resolve().as_uri()
        page.add_init_script(first_script)
        if phone:
            page.set_viewport_size(PHONE)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert not faults
