"""Results as people read them: the HTML page and the terminal's table."""
