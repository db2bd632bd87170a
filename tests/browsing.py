"""Steps that the browser tests share."""


def follow(control):
    """Clicks a link or a submit button, and waits until the page that it leads to has loaded.

    A bare click returns sooner, when that page may be half parsed and its scripts have not run.
    """
    page = control.page
    page.wait_for_load_state()  # or this page's `load` could pass for the next one's
    with page.expect_event("load"):
        control.click()
