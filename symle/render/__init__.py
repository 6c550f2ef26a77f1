"""Steps and tables as LaTeX, Markdown and terminal text."""
