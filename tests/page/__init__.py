"""The console in a real browser, which these tests share."""
