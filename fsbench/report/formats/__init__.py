"""A report as Markdown, LaTeX, CSV and HTML. Every name and note is the user's text, and stays text."""
