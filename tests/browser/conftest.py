import pytest


@pytest.fixture(scope="session")
def browser():
    from browser.reader import chromium

    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def reader(browser):
    """One page for many checks. At the end it must have asked for nothing but itself, and raised no error."""
    from browser.reader import PAGE, Reader

    reading = Reader(browser)
    yield reading
    assert [url for url in reading.requests if not url.startswith("blob:")] == [PAGE.as_uri()]
    assert not reading.errors
    reading.page.context.close()
