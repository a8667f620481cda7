"""Showing results: in the terminal, as Markdown, JUnit or a page."""
