"""The page in headless Chromium. As a package, these tests share one browser, and end it before
other tests need an event loop of their own."""
